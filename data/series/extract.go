package series

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"io"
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
	name    string      // for people
	samples [][]float64 // [channels][time]
	rows    []int       // the table's row for each time, or the one row for all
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
	f := &Features{Notes: append(slices.Clone(t.Notes), p.note(t, len(recordings)))}
	e := extractor{Features: f, Options: o, plan: p, table: t}
	e.header()
	short, longest := 0, 0
	for _, r := range recordings {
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

// recordings reads the table's samples.
func (p *plan) recordings(t *table.Table) ([]recording, error) {
	var columns []int
	for _, c := range p.channels {
		columns = append(columns, c.columns...)
	}
	values, err := t.MatrixOrNaN(columns)
	if err != nil {
		return nil, err
	}
	var all []recording
	if p.layout == Rows {
		for row := range t.Rows() {
			r := recording{name: "row " + strconv.Itoa(row+1), rows: []int{row}}
			for _, c := range p.channels {
				r.samples, values = append(r.samples, values[:len(c.columns)]), values[len(c.columns):]
			}
			all = append(all, r)
		}
		return all, nil
	}

	for _, rows := range p.groups(t) {
		whole := recording{name: "the series from row " + strconv.Itoa(rows[0]+1), rows: rows}
		for c, channel := range p.channels {
			samples := make([]float64, len(rows))
			for i, row := range rows {
				samples[i] = values[row*len(columns)+c]
			}
			if whole.samples = append(whole.samples, samples); p.layout == Columns {
				all = append(all, recording{channel.name, [][]float64{samples}, rows})
			}
		}
		if p.layout == Channels {
			all = append(all, whole)
		}
	}
	return all, nil
}

// groups returns the rows of each recording, in the order of their first rows.
func (p *plan) groups(t *table.Table) (groups [][]int) {
	index := map[string]int{}
	key := make([]string, len(p.by))
	for row := range t.Rows() {
		for i, column := range p.by {
			key[i] = t.Text(row, column)
		}
		joined := strings.Join(key, "\x00")
		if _, seen := index[joined]; !seen {
			index[joined], groups = len(groups), append(groups, nil)
		}
		groups[index[joined]] = append(groups[index[joined]], row)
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
	empty int // windows left out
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
		e.Carried = append(e.Carried, "source")
	}
	for _, column := range e.plan.carried {
		name := e.table.Names[column]
		for slices.ContainsFunc(slices.Concat(e.Carried, e.Statistics), func(other string) bool { return table.SameName(name, other) }) {
			name = "input_" + name
		}
		e.Carried = append(e.Carried, name)
	}
}

// add describes samples [from, to) of r.
func (e *extractor) add(r recording, from, to int) error {
	row, outliers := Row{Carried: []string{}}, 0
	for c, samples := range r.samples {
		s, err := e.describe(samples[min(from, len(samples)):min(to, len(samples))], e.Fence)
		if err != nil && e.Window > 0 && len(e.sorted) < MinSamples {
			e.empty++
			return nil
		}
		if err != nil {
			where := r.name
			if len(r.samples) > 1 {
				where += fmt.Sprintf(", channel %q", e.plan.channels[c].name)
			}
			return fmt.Errorf("%s, %s (layout %s): %w", e.table.Path, where, e.plan.layout, err)
		}
		row.Statistics, outliers = append(row.Statistics, s.values()...), outliers+s.Outliers
	}

	rows, source := r.rows, r.name
	if e.plan.layout != Rows {
		rows = rows[from:to]
	}
	if e.plan.layout == Channels {
		source = fmt.Sprintf("rows %d to %d", rows[0]+1, rows[len(rows)-1]+1)
	} else if e.Window > 0 {
		source += fmt.Sprintf(" samples %d to %d", from+1, to)
	}
	if e.hasSource() {
		row.Carried = append(row.Carried, source)
	}
	for _, column := range e.plan.carried {
		row.Carried = append(row.Carried, e.carry(column, rows))
	}
	e.Rows, e.Outliers = append(e.Rows, row), e.Outliers+outliers
	return nil
}

// carry returns the value that rows agree on in a column.
func (e *extractor) carry(column int, rows []int) (value string) {
	if slices.Contains(e.plan.times, column) {
		rows = rows[:1]
	}
	for _, row := range rows {
		switch cell := e.table.Text(row, column); {
		case value == "":
			value = cell
		case cell != "" && cell != value:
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
