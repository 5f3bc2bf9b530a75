package series

import (
	"cmp"
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"iter"
	"math"
	"slices"
	"strconv"
	"strings"

	"github.com/quell/quell/data/table"
)

// Options are the settings of [Extract]. Zero values stand for the defaults.
type Options struct {
	Layout Layout // default [Auto]
	// Keep names columns to carry to the output although they hold numbers. Text
	// columns are carried anyway, and so are those named like a label, an id or a time.
	Keep []string
	// Ignore names columns to leave out.
	Ignore []string
	// By names the columns that tell recordings apart in the layout [Channels].
	// By default they are those named like an id.
	By []string
	// Window is the length in samples of the windows that are described. By default
	// a series is described whole. Samples after the last whole window are dropped.
	Window int
	// Step is the distance between the starts of windows (default Window).
	Step int
	// Fence is the limit for outliers; see [Describe] (default [DefaultFence]).
	Fence float64
}

// Features is a table with a row for each series or window.
type Features struct {
	// Carried names the columns of text, and Statistics those of numbers: five for
	// each channel.
	Carried    []string `json:"carried"`
	Statistics []string `json:"statistics"`
	Rows       []Row    `json:"rows"`
	Outliers   int      `json:"outliers"` // samples removed, counted once for each window
	// Notes are what the user should be told.
	Notes []string `json:"notes"`
}

// Row is one series or window of [Features].
type Row struct {
	Carried    []string  `json:"carried"`
	Statistics []float64 `json:"statistics"`
}

// recording is the channels that are described together.
type recording struct {
	column  string      // its name, in the layout Columns
	samples [][]float64 // [channels][time]
	rows    []int       // the table's row for each time, or the one row for all
}

// name says which recording r is, for people.
func (r recording) name(layout Layout) string {
	switch layout {
	case Rows:
		return "row " + strconv.Itoa(r.rows[0]+1)
	case Columns:
		return r.column
	}
	return "the series from row " + strconv.Itoa(r.rows[0]+1)
}

// length returns the number of samples, less the missing ones at the end.
func (r recording) length() (n int) {
	for _, samples := range r.samples {
		end := len(samples)
		for end > 0 && math.IsNaN(samples[end-1]) {
			end--
		}
		n = max(n, end)
	}
	return n
}

// Extract describes every series of t, or every window of each. Empty cells are
// missing samples, so series may differ in length.
//
// A window that covers several rows takes a carried column's value if those rows
// that have one agree, and is left empty otherwise: a window across a change of
// label is unlabelled.
func Extract(ctx context.Context, t *table.Table, o Options) (*Features, error) {
	o.Layout, o.Fence, o.Step = cmp.Or(o.Layout, Auto), cmp.Or(o.Fence, DefaultFence), cmp.Or(o.Step, o.Window)
	if err := o.check(); err != nil {
		return nil, err
	}
	if t.Rows() == 0 {
		return nil, fmt.Errorf("%s has no rows under its header", t.Path)
	}
	p, err := newPlan(t, o)
	if err != nil {
		return nil, err
	}
	recordings, err := p.recordings(t)
	if err != nil {
		return nil, err
	}
	f := &Features{}
	if p.layout == Rows && o.Window == 0 {
		f.Rows = make([]Row, 0, t.Rows())
	}
	e := extractor{Features: f, Options: o, plan: p, table: t, texts: t.TextColumns(p.carried)}
	e.header()
	count, short, longest := 0, 0, 0
	for r := range recordings {
		count++
		n := r.length()
		if longest = max(longest, n); n < o.Window {
			short++
			continue
		}
		size := cmp.Or(o.Window, n)
		for from := 0; from+size <= n; from += max(min(cmp.Or(o.Step, n), n), 1) {
			if err := cmp.Or(ctx.Err(), e.add(r, from, from+size)); err != nil {
				return nil, err
			}
		}
	}
	if len(f.Rows) == 0 {
		return nil, fmt.Errorf("%s: no window of %d holds enough samples, and the longest series has %d: choose another length", t.Path, o.Window, longest)
	}
	f.Notes = append(slices.Clone(t.Notes), p.note(t, count))
	e.note(short, "left out %d series shorter than the window")
	e.note(e.empty, "left out %d windows with too few samples")
	e.note(f.Outliers, "removed %d outliers")
	return f, nil
}

func (o Options) check() error {
	switch {
	case !slices.Contains([]Layout{Auto, Rows, Columns, Channels}, o.Layout):
		return fmt.Errorf("unknown layout %q: choose %s, %s, %s or %s", o.Layout, Auto, Rows, Columns, Channels)
	case o.Window != 0 && o.Window < MinSamples:
		return fmt.Errorf("the window is %d samples: give %d or more", o.Window, MinSamples)
	case o.Window == 0 && o.Step != 0:
		return errors.New("a step needs a window: give the window's length too")
	case o.Step < 0:
		return fmt.Errorf("the step is %d samples: give 1 or more", o.Step)
	}
	return checkFence(o.Fence)
}

// recordings reads the table's samples. Each recording is valid until the next.
func (p *plan) recordings(t *table.Table) (iter.Seq[recording], error) {
	var columns []int
	for _, c := range p.channels {
		columns = append(columns, c.columns...)
	}
	values, err := t.MatrixOrNaN(columns)
	if err != nil {
		return nil, err
	}
	r := recording{samples: make([][]float64, len(p.channels))}
	if p.layout == Rows {
		return func(yield func(recording) bool) {
			for row := range t.Rows() {
				rest := values[row*len(columns):]
				for i, c := range p.channels {
					r.samples[i], rest = rest[:len(c.columns)], rest[len(c.columns):]
				}
				if r.rows = append(r.rows[:0], row); !yield(r) {
					return
				}
			}
		}, nil
	}
	return func(yield func(recording) bool) {
		for _, r.rows = range p.groups(t) {
			for c, channel := range p.channels {
				r.samples[c] = slices.Grow(r.samples[c][:0], len(r.rows))
				for _, row := range r.rows {
					r.samples[c] = append(r.samples[c], values[row*len(columns)+c])
				}
				if p.layout == Columns && !yield(recording{channel.name, r.samples[c : c+1], r.rows}) {
					return
				}
			}
			if p.layout == Channels && !yield(r) {
				return
			}
		}
	}, nil
}

// groups returns the rows of each recording, in the order of their first rows.
func (p *plan) groups(t *table.Table) (groups [][]int) {
	index, by := map[string]int{}, t.TextColumns(p.by)
	key := make([]string, len(by))
	for row := range t.Rows() {
		for i, texts := range by {
			key[i] = texts[row]
		}
		joined := strings.Join(key, "\x00")
		group, seen := index[joined]
		if !seen {
			group = len(groups)
			index[joined], groups = group, append(groups, nil)
		}
		groups[group] = append(groups[group], row)
	}
	return groups
}

// extractor adds rows to Features.
type extractor struct {
	*Features
	Options
	describer
	plan  *plan
	table *table.Table
	texts [][]string // of the carried columns
	empty int        // windows left out
}

func (e *extractor) note(count int, format string) {
	if count > 0 {
		e.Notes = append(e.Notes, fmt.Sprintf(format, count))
	}
}

// hasSource reports whether rows say where they came from. That column holds text,
// so that no fit takes it for a measurement.
func (e *extractor) hasSource() bool { return e.Window > 0 || e.plan.layout == Columns }

func (e *extractor) header() {
	for _, c := range e.plan.channels {
		if len(e.plan.channels) == 1 || e.plan.layout == Columns {
			e.Statistics = slices.Clone(statNames)
			break
		}
		for _, name := range statNames {
			e.Statistics = append(e.Statistics, strings.TrimPrefix(c.name+"_"+name, "_"))
		}
	}
	e.Carried = []string{}
	if e.hasSource() {
		e.Carried = append(e.Carried, sourceName)
	}
	taken := map[string]bool{}
	for _, name := range slices.Concat(e.Carried, e.Statistics) {
		taken[table.Fold(name)] = true
	}
	for _, column := range e.plan.carried {
		name := e.table.Names[column]
		for taken[table.Fold(name)] {
			name = "input_" + name
		}
		e.Carried, taken[table.Fold(name)] = append(e.Carried, name), true
	}
}

// add describes samples [from, to) of r.
func (e *extractor) add(r recording, from, to int) error {
	row, outliers := Row{make([]string, 0, len(e.Carried)), make([]float64, 0, len(e.Statistics))}, 0
	for c, samples := range r.samples {
		s, err := e.describe(samples[min(from, len(samples)):min(to, len(samples))], e.Fence)
		if err != nil && e.Window > 0 && len(e.sorted) < MinSamples {
			e.empty++
			return nil
		}
		if err != nil {
			where := r.name(e.plan.layout)
			if len(r.samples) > 1 {
				where += fmt.Sprintf(", channel %q", e.plan.channels[c].name)
			}
			return fmt.Errorf("%s, %s (layout %s): %w", e.table.Path, where, e.plan.layout, err)
		}
		row.Statistics, outliers = append(row.Statistics, s.values()...), outliers+s.Outliers
	}

	rows := r.rows
	if e.plan.layout != Rows {
		rows = rows[from:to]
	}
	switch {
	case !e.hasSource():
	case e.plan.layout == Channels:
		row.Carried = append(row.Carried, fmt.Sprintf("rows %d to %d", rows[0]+1, rows[len(rows)-1]+1))
	case e.Window > 0:
		row.Carried = append(row.Carried, fmt.Sprintf("%s samples %d to %d", r.name(e.plan.layout), from+1, to))
	default:
		row.Carried = append(row.Carried, r.name(e.plan.layout))
	}
	for i := range e.texts {
		row.Carried = append(row.Carried, e.carry(i, rows))
	}
	e.Rows, e.Outliers = append(e.Rows, row), e.Outliers+outliers
	return nil
}

// carry returns the value that rows agree on in the i-th carried column.
func (e *extractor) carry(i int, rows []int) (value string) {
	if slices.Contains(e.plan.times, e.plan.carried[i]) {
		rows = rows[:1]
	}
	for _, row := range rows {
		switch cell := e.texts[i][row]; {
		case cell == value || cell == "":
		case table.NoLabel(value):
			value = cell
		case !table.NoLabel(cell):
			return ""
		}
	}
	return value
}

// WriteCSV writes the features under a header: the statistics, then the carried columns.
func (f *Features) WriteCSV(w io.Writer) error {
	out := table.NewWriter(w, slices.Concat(f.Statistics, f.Carried)...)
	for _, row := range f.Rows {
		out.Float(row.Statistics...)
		out.Text(row.Carried...)
		out.EndRow()
	}
	return out.Flush()
}

// WriteJSON writes the value that encoding/json would, row by row.
func (f *Features) WriteJSON(w io.Writer) error {
	head, err := json.Marshal(map[string]any{"carried": f.Carried, "statistics": f.Statistics, "outliers": f.Outliers, "notes": f.Notes})
	if err != nil {
		return err
	}
	if _, err := fmt.Fprintf(w, `%s,"rows":`, head[:len(head)-1]); err != nil {
		return err
	}
	values := make([]any, 2)
	if err := table.WriteJSON(w, []string{"carried", "statistics"}, len(f.Rows), func(row int) []any {
		values[0], values[1] = &f.Rows[row].Carried, &f.Rows[row].Statistics
		return values
	}); err != nil {
		return err
	}
	_, err = io.WriteString(w, "}\n")
	return err
}
