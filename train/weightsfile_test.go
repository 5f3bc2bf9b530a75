package train_test

import (
	"os"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/quell/quell/train"
)

func TestALargeFileThatIsNoModelIsRefusedUnread(t *testing.T) {
	const size = 256 << 20
	path := filepath.Join(t.TempDir(), "photos.zip")
	must(t, os.WriteFile(path, []byte("PK\x03\x04"), 0o600))
	must(t, os.Truncate(path, size))
	var before, after runtime.MemStats
	runtime.ReadMemStats(&before)
	_, err := train.LoadModel(path)
	runtime.ReadMemStats(&after)
	wantError(t, err, path, "not a model file")
	if taken := after.TotalAlloc - before.TotalAlloc; taken >= size {
		t.Errorf("refusing it took %d MiB", taken>>20)
	}
}
