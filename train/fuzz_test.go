package train_test

import (
	"encoding/json"
	"os"
	"path/filepath"
	"testing"

	"github.com/quell/quell/train"
)

// FuzzSettings checks that a file is either refused, or gives settings that a run can record.
func FuzzSettings(f *testing.F) {
	for _, text := range []string{
		"preset = 'paper'\nepochs = 3\nlr = 1e-3\nsize = '64x48'\ndenoiser = false\nmax_time = '1h'\n",
		"\xef\xbb\xbfbatch = 4\r\nwidth = 4\r\nhold_out = 0.2\r\n[augmentation]\r\ngaussian = [0.1, 0.2]\r\nrotation = 5\r\n",
		"\xff\xfes\x00e\x00e\x00d\x00=\x001\x00",
		"mse_weight = nan", "lr = inf", "size = 96", "width = 9223372036854775807", "augmentation = {gaussian = [1, 2, 3]}",
	} {
		f.Add([]byte(text))
	}
	path := filepath.Join(f.TempDir(), "settings.toml")
	f.Fuzz(func(t *testing.T, text []byte) {
		must(t, os.WriteFile(path, text, 0o600))
		s, err := train.LoadSettings(path, "", "")
		if err != nil || s.CheckModel() != nil {
			return
		}
		s.HoldOut = 0 // which is checked with the data
		_, err = json.Marshal(s.Config)
		must(t, err)
	})
}
