package compare

import (
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// Version is the format of the comparison folders that this release writes, and
// the newest that it reads.
const Version = 1

// The files of a comparison, beside its runs.
const (
	termsFile = "comparison.json"
	claimsDir = ".claims"
	JSONFile  = "results.json"
	CSVFile   = "results.csv"
	PageFile  = "results.html"
)

// folder is the path of a comparison.
type folder string

func (f folder) path(name ...string) string {
	return filepath.Join(append([]string{string(f)}, name...)...)
}

// terms is what all runs in a folder were trained under. A later session may add
// models, switches and seeds, but a run under other terms would be unfair to the rest.
type terms struct {
	Version     int                     `json:"version"`
	Fingerprint string                  `json:"fingerprint"` // of the training and validation images
	Recipes     map[string]train.Config `json:"recipes"`     // by model
}

// open locks the folder, and checks and records the terms. It sets release once there is a lock.
func (f folder) open(root string, set *data.Training, recipes []train.Config, release *func() error) error {
	if err := train.CheckOutside(string(f), root, set); err != nil {
		return err
	}
	if _, err := f.readTerms(); err != nil { // before a lock file is left in someone's folder
		return err
	}
	claim, err := checkpoints.Lock(string(f))
	if err != nil {
		return err
	}
	*release = func() error {
		if err := claim.Check(); err != nil { // the claims at this path may be another process's
			return errors.Join(fmt.Errorf("%w: repeat the command with its new place as --out", err), claim.Release())
		}
		return errors.Join(os.RemoveAll(f.path(claimsDir)), claim.Release())
	}
	t, err := f.readTerms()
	if err != nil {
		return err
	}
	if err := t.admit(set.Manifest.Fingerprint(), recipes); err != nil {
		return fmt.Errorf("%s %w (see %s): repeat the first command, or give another --out", f, err, f.path(termsFile))
	}
	if err := checkpoints.WriteFile(f.path(termsFile), func(w io.Writer) error { return report.JSON(w, t) }); err != nil {
		return err
	}
	// A session that was killed has left its claims.
	return errors.Join(os.RemoveAll(f.path(claimsDir)), os.Mkdir(f.path(claimsDir), 0o777))
}

// readTerms returns empty terms for a folder that is empty or absent.
func (f folder) readTerms() (terms, error) {
	t := terms{Version: Version, Recipes: map[string]train.Config{}}
	text, err := os.ReadFile(f.path(termsFile))
	if errors.Is(err, fs.ErrNotExist) {
		entries, _ := os.ReadDir(string(f))
		if slices.ContainsFunc(entries, func(e fs.DirEntry) bool {
			return e.Name() != checkpoints.LockFile && !checkpoints.IsTemporary(e.Name())
		}) {
			return t, fmt.Errorf("%s holds other files and no comparison: give --out a new or an empty folder", f)
		}
		return t, nil
	} else if err != nil {
		return t, err
	}
	t.Version = 0
	err = json.Unmarshal(text, &t)
	switch {
	case t.Version > Version:
		return t, fmt.Errorf("%s has format %d and this release reads up to %d: upgrade Quell", f.path(termsFile), t.Version, Version)
	case err != nil || t.Version < 1 || t.Recipes == nil:
		return t, errors.Join(fmt.Errorf("%s is damaged, or not Quell's: give another --out", f.path(termsFile)), err)
	}
	return t, nil
}

// admit adds new models to the terms.
func (t *terms) admit(fingerprint string, recipes []train.Config) error {
	if t.Fingerprint != "" && t.Fingerprint != fingerprint {
		return errors.New("was begun on other images, or with another split of them")
	}
	t.Fingerprint = fingerprint
	for _, c := range recipes {
		c.Device, c.Seed = "", 0
		if earlier, ok := t.Recipes[c.Preset]; ok && earlier != c {
			return fmt.Errorf("has trained %s with other settings", c.Preset)
		}
		t.Recipes[c.Preset] = c
	}
	return nil
}

// claim reports whether this rank is the first to ask for r. Making a folder is
// atomic on network file systems too.
func (f folder) claim(r run) (bool, error) {
	err := os.Mkdir(f.path(claimsDir, r.name()), 0o777)
	if errors.Is(err, fs.ErrExist) {
		return false, nil
	} else if err != nil {
		return false, fmt.Errorf("every rank must be able to write to the same %s: %w", f, err)
	}
	return true, nil
}

func (f folder) publish(c report.Comparison) error {
	return errors.Join(
		checkpoints.WriteFile(f.path(JSONFile), func(w io.Writer) error { return report.JSON(w, c) }),
		checkpoints.WriteFile(f.path(CSVFile), func(w io.Writer) error { return report.ComparisonCSV(w, c) }),
		report.ComparisonPage(c).Save(f.path(PageFile)),
	)
}
