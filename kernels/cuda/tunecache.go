package cuda

import (
	"crypto/sha256"
	"encoding/json"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"

	"github.com/quell/quell/internal/cachedir"
)

// tuning remembers, on disk too, the variants that passed the self-check and
// their times. Losing it costs only the time to measure again.
type tuning struct {
	path    string
	changed bool
	table   struct {
		Card         string                        `json:"card"`
		Microseconds map[string]map[string]float64 `json:"microseconds"` // by op, then by variant
	}
}

// of returns the times known for an op, to which the caller may add.
func (t *tuning) of(d *Device, op string) map[string]float64 {
	if t.table.Microseconds == nil {
		t.load(d.card)
	}
	if t.table.Microseconds[op] == nil {
		t.table.Microseconds[op] = map[string]float64{}
	}
	return t.table.Microseconds[op]
}

// load reads the table for this card, driver and set of kernels, if there is one.
func (t *tuning) load(card Card) {
	identity := sha256.New()
	_, _ = fmt.Fprintln(identity, card.Name, card.multiprocessors, card.cuda)
	names, _ := fs.Glob(fatbins, "fatbin/*")
	for _, name := range names {
		image, _ := fatbins.ReadFile(name)
		identity.Write(image)
	}
	if dir, err := cachedir.Make("tuning"); err == nil {
		t.path = filepath.Join(dir, fmt.Sprintf("sm_%d%d-%x.json", card.Major, card.Minor, identity.Sum(nil)[:8]))
	}
	if text, err := os.ReadFile(t.path); err != nil || json.Unmarshal(text, &t.table) != nil || t.table.Microseconds == nil {
		t.table.Microseconds = map[string]map[string]float64{}
	}
	t.table.Card = card.Name
}

func (d *Device) saveTuning() {
	t := &d.tuning
	if !t.changed || t.path == "" {
		return
	}
	t.changed = false
	text, err := json.MarshalIndent(t.table, "", " ")
	if err == nil {
		err = os.WriteFile(t.path, text, 0o600)
	}
	if err != nil {
		d.log(fmt.Sprintf("kernels will be tuned again next time: %v", err))
		t.path = ""
	}
}
