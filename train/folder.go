package train

import (
	"bytes"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"strings"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/nn"
)

// The files in a run folder that are meant for users.
const (
	ModelFile   = "model.safetensors"
	MetricsFile = "metrics.csv"
	RunFile     = "run.json"
)

// The blocks of a checkpoint.
const (
	trainerBlock = "trainer" // the latest weights with the optimizer's moments
	bestBlock    = "best"    // a model file; absent before any validation
)

// folder is the path of a run.
type folder string

func (f folder) path(name string) string  { return filepath.Join(string(f), name) }
func (f folder) store() checkpoints.Store { return checkpoints.Store{Dir: f.path("checkpoints")} }
func (f folder) manifestPath() string     { return filepath.Join(f.store().Dir, "images.json") }

// occupied reports whether starting a run here would overwrite anything.
func (f folder) occupied() bool {
	steps, _ := f.store().Steps() // a folder that cannot be read cannot be locked either
	return len(steps) > 0 || exists(f.path(ModelFile)) || exists(f.path(MetricsFile)) || exists(f.path(RunFile))
}

func (f folder) checkVacant() error {
	if f.occupied() {
		return fmt.Errorf("%s already holds a run, which train never overwrites: go on with `quell resume %[1]s`, or give another --out", f)
	}
	return nil
}

func exists(path string) bool {
	_, err := os.Stat(path)
	return err == nil
}

// CheckOutside refuses a folder for output that would become a class of the data set at root.
func CheckOutside(dir, root string, set *data.Training) error {
	_, err := folder(dir).source(root, set)
	return err
}

// source describes where the data set at root lies.
func (f folder) source(root string, set *data.Training) (Source, error) {
	path, errData := filepath.Abs(root)
	run, errRun := filepath.Abs(string(f))
	if err := errors.Join(errData, errRun); err != nil {
		return Source{}, err
	}
	first := set.Manifest.Train[0]
	if within, err := filepath.Rel(path, run); err == nil && filepath.IsLocal(within) &&
		strings.HasPrefix(first.Path, first.Class+"/") {
		return Source{}, fmt.Errorf("%s lies among the class folders of %s and would be taken for one: keep the run outside", f, root)
	}
	relative, _ := filepath.Rel(run, path) // there is none from one drive to another
	return Source{Path: path, Relative: filepath.ToSlash(relative), Fingerprint: set.Manifest.Fingerprint(), Images: set.Train.Len()}, nil
}

// findData returns the root of the run's data set.
func (f folder) findData(s Source) (string, error) {
	for _, root := range []string{s.Path, f.path(s.Relative)} {
		if exists(table.File(root)) {
			return root, nil
		}
	}
	return "", fmt.Errorf("the run's data is no longer at %s: say where it is with --data", s.Path)
}

func (f folder) readManifest() (*data.Manifest, error) {
	text, err := os.ReadFile(f.manifestPath())
	if err != nil {
		return nil, err
	}
	manifest := new(data.Manifest)
	if err := json.Unmarshal(text, manifest); err != nil {
		return nil, fmt.Errorf("%s: %w", f.manifestPath(), err)
	}
	return manifest, nil
}

func writeJSON(path string, value any) error {
	return checkpoints.WriteFile(path, func(w io.Writer) error {
		encoder := json.NewEncoder(w)
		encoder.SetIndent("", "  ")
		return encoder.Encode(value)
	})
}

// snapshot is a checkpoint in memory. Nothing changes it once it is made.
type snapshot struct {
	state
	latest *nn.Model // with the optimizer's moments
	best   *nn.Model // nil before any validation
}

// model returns the weights for use.
func (s *snapshot) model() *nn.Model {
	if s.best != nil {
		return s.best
	}
	return s.latest
}

func (f folder) save(s *snapshot) error {
	blocks := map[string]func(io.Writer) error{trainerBlock: s.latest.WriteState}
	if s.best != nil {
		blocks[bestBlock] = s.best.Write
	}
	if err := f.store().Save(s.Step, checkpoints.Draft{State: s.state, Blocks: blocks}); err != nil {
		return err
	}
	return writeJSON(f.path(RunFile), s.Run)
}

// load reads the newest checkpoint that is intact.
func (f folder) load(monitor Monitor) (*snapshot, error) {
	c, skipped, err := f.store().Latest()
	switch {
	case errors.Is(err, checkpoints.ErrNone):
		return nil, fmt.Errorf("%w, so the run cannot go on: restore that folder from a copy, or train again with another --out", err)
	case errors.Is(err, checkpoints.ErrDamaged):
		return nil, fmt.Errorf("%w\nno checkpoint is intact: restore one from a copy, or train again with another --out; "+
			"%s does not depend on them", err, ModelFile)
	case err != nil:
		return nil, err
	}
	s := new(snapshot)
	err = json.Unmarshal(c.State, &s.state)
	if s.Version > Version {
		return nil, fmt.Errorf("%s has format %d and this release reads up to %d: upgrade Quell", f, s.Version, Version)
	}
	if err == nil {
		s.latest, err = nn.ReadModel(c.Blocks[trainerBlock])
	}
	if block, ok := c.Blocks[bestBlock]; ok && err == nil {
		// A copy, so that the much larger file can be released.
		s.best, err = nn.ReadModel(bytes.Clone(block))
	}
	if err != nil {
		return nil, fmt.Errorf("the checkpoint in %s: %w", f, err)
	}
	for _, damage := range skipped {
		monitor.Warn(fmt.Sprintf("%v; falling back to the checkpoint before it, of step %d", damage, s.Step))
	}
	return s, nil
}

// LoadModel reads a model file, or the one in a run folder.
func LoadModel(path string) (*nn.Model, error) {
	info, err := os.Stat(path)
	if errors.Is(err, fs.ErrNotExist) {
		return nil, fmt.Errorf("there is no %s: give a run folder or a model file", path)
	}
	if err == nil && info.IsDir() {
		dir := path
		if path = folder(dir).path(ModelFile); !exists(path) {
			return nil, fmt.Errorf("%s has no %s: give the folder of a run that has validated or paused at least once", dir, ModelFile)
		}
	}
	content, err := readImageModel(path)
	if err != nil {
		return nil, err
	}
	model, err := nn.ReadModel(content)
	if dir := folder(filepath.Dir(path)); err != nil && filepath.Base(path) == ModelFile && exists(dir.store().Dir) {
		return nil, fmt.Errorf("%s: %w\nif it is damaged, `quell resume %s` writes it again from the run's checkpoint", path, err, dir)
	} else if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return model, nil
}
