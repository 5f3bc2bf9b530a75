package train

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"time"

	"github.com/pelletier/go-toml/v2"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"

	"github.com/quell/quell/kernels/collective"
)

// DefaultCheckpointEvery is the time between checkpoints, unless one is given.
const DefaultCheckpointEvery = 5 * time.Minute

// Options governs one session, and has no effect on the run's result.
type Options struct {
	// MaxSteps, unless zero, pauses when the run has taken that many steps in all.
	MaxSteps int `toml:"max_steps"`
	// MaxTime, unless zero, pauses that long after the session began.
	MaxTime         Duration `toml:"max_time"`
	CheckpointEvery Duration `toml:"checkpoint_every"` // zero means [DefaultCheckpointEvery]
	Monitor         Monitor  `toml:"-"`                // optional
	// World, if it has several ranks, shares each batch among them. All make the
	// same call, and all succeed or all fail. Only the leader writes the run.
	World *collective.World `toml:"-"`
}

func (o Options) check() error {
	if o.MaxSteps < 0 || o.MaxTime.Duration < 0 || o.CheckpointEvery.Duration < 0 {
		return errors.New("--max-steps, --max-time and --checkpoint-every cannot be negative")
	}
	return nil
}

// Duration is a [time.Duration] that is written with its unit, as in "1h30m".
type Duration struct{ time.Duration }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (d *Duration) UnmarshalText(text []byte) error {
	parsed, err := time.ParseDuration(string(text))
	if err != nil {
		return fmt.Errorf("%q is not a time: give a number with its unit, such as 90s, 5m or 1h30m", text)
	}
	d.Duration = parsed
	return nil
}

// Settings is what a configuration file can hold.
type Settings struct {
	Config
	Options
}

// LoadSettings returns a preset with the TOML file at path laid over it. The
// preset is the one named here, else the file's, else [Small]; with weights
// to start from, named here or in the file, it is [FineTuning]. An empty path stands for an empty file. An unknown key is an error.
func LoadSettings(path, preset, weights string) (Settings, error) {
	var text []byte
	if path != "" {
		var err error
		if text, err = readText(path); err != nil {
			return Settings{}, fmt.Errorf("--config: %w", err)
		}
	}
	var file Settings
	if err := decodeTOML(path, text, &file); err != nil {
		return Settings{}, err
	}
	config, err := Preset(cmp.Or(preset, file.Preset, Small))
	config.AnyPreset = cmp.Or(preset, file.Preset) == ""
	if weights = cmp.Or(weights, file.Init); weights != "" {
		config, err = FineTuning(weights, cmp.Or(preset, file.Preset))
	}
	if err != nil {
		return Settings{}, err
	}
	settings := Settings{Config: config}
	err = decodeTOML(path, text, &settings)
	settings.Preset, settings.Init = config.Preset, config.Init
	return settings, err
}

// maxConfigBytes is the largest configuration file.
const maxConfigBytes = 1 << 20

// readText takes UTF-8, and with a byte-order mark UTF-16 too, as Windows saves them.
func readText(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read
	text, err := io.ReadAll(io.LimitReader(transform.NewReader(file, unicode.BOMOverride(transform.Nop)), maxConfigBytes+1))
	if len(text) > maxConfigBytes {
		return nil, fmt.Errorf("%s is past the limit of 1 MiB: give a TOML file of settings", path)
	}
	return text, err
}

func decodeTOML(path string, text []byte, into *Settings) error {
	err := toml.NewDecoder(bytes.NewReader(text)).DisallowUnknownFields().Decode(into)
	if unknown, ok := errors.AsType[*toml.StrictMissingError](err); ok {
		line, _ := unknown.Errors[0].Position()
		return fmt.Errorf("%s:%d: unknown key %q: keys are spelt like flags, with _ for -, and docs/training.md lists them",
			path, line, strings.Join(unknown.Errors[0].Key(), "."))
	}
	if malformed, ok := errors.AsType[*toml.DecodeError](err); ok {
		return fmt.Errorf("%s: %w\n%s", path, err, malformed.String())
	}
	if err != nil {
		return fmt.Errorf("%s: %w", path, err)
	}
	return nil
}
