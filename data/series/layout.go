package series

import (
	"cmp"
	"errors"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quell/quell/data/table"
)

// Layout is how a table holds its series.
type Layout string

// The layouts.
const (
	// Auto is Channels for a table that looks like a log: it has a time column, or
	// many rows and few columns. Otherwise it is Rows.
	Auto Layout = "auto"
	// Rows has a recording in each row. Numbered runs of columns, such as x1…x100
	// and y1…y100, are its channels; without any, the numeric columns are one.
	Rows Layout = "rows"
	// Columns has a series in each numeric column, described on its own.
	Columns Layout = "columns"
	// Channels has a moment in each row and a channel in each numeric column.
	Channels Layout = "channels"
)

// Columns with these names are never samples, even if they hold numbers.
var (
	labelNames = []string{"label", "class", "target", "activity", "category"}
	idNames    = []string{"id", "series", "series_id", "recording", "subject"}
	timeNames  = []string{"time", "timestamp", "date", "datetime", "t"}
)

// Bookkeeping returns the columns of a table from [Extract] that say where a row
// came from, or what it is, and so are nothing to learn from: of those after the
// statistics, all from "source" on, or else those named like a label, an id or a time.
func Bookkeeping(t *table.Table) (columns []int) {
	for first := len(t.Names) - 1; first > 1; first-- {
		if channel, ok := strings.CutSuffix(t.Names[first-1], "trimmed_mean"); !ok || t.Names[first-2] != channel+"entropy" {
			continue
		}
		if t.Names[first] != sourceName {
			return slices.DeleteFunc(named(t, slices.Concat(labelNames, idNames, timeNames)), func(column int) bool { return column < first })
		}
		for column := first; column < len(t.Names); column++ {
			columns = append(columns, column)
		}
		break
	}
	return columns
}

// sourceName is the column that says which samples a row describes.
const sourceName = "source"

// shortRun is the fewest numbered columns that are surely a series.
const shortRun = 8

// channel is the columns of one channel: one, except in the layout Rows.
type channel struct {
	name    string
	columns []int
}

// plan is the part that each column of a table plays.
type plan struct {
	layout   Layout
	channels []channel
	carried  []int // copied to the output
	by       []int // carried columns that tell recordings apart
	times    []int // carried columns of which a window takes its first value
}

// named returns the columns that have one of the names.
func named(t *table.Table, names []string) (columns []int) {
	for column, own := range t.Names {
		if slices.ContainsFunc(names, func(name string) bool { return table.SameName(name, own) }) {
			columns = append(columns, column)
		}
	}
	return columns
}

func newPlan(t *table.Table, o Options) (*plan, error) {
	keep, err := t.Columns(o.Keep...)
	if err != nil {
		return nil, err
	}
	ignore, err := t.Columns(o.Ignore...)
	if err != nil {
		return nil, err
	}
	p := &plan{layout: o.Layout, times: named(t, timeNames)}
	if p.by, err = t.Columns(o.By...); err != nil {
		return nil, err
	}
	ignored := func(column int) bool { return slices.Contains(ignore, column) }
	if len(p.by) == 0 {
		p.by = slices.DeleteFunc(named(t, idNames), ignored)
	}
	keep = slices.Concat(keep, p.by, p.times, named(t, labelNames), named(t, idNames))

	var candidates, numeric []int
	for column, isNumeric := range t.Numeric() {
		if !ignored(column) && !slices.Contains(keep, column) {
			candidates = append(candidates, column)
			if isNumeric {
				numeric = append(numeric, column)
			}
		}
	}
	runs := numberedRuns(t, candidates, numeric)
	long := slices.ContainsFunc(runs, func(c channel) bool { return len(c.columns) >= shortRun })
	if p.layout == Auto {
		p.layout = Rows
		timed := slices.ContainsFunc(runs, func(c channel) bool { return slices.Contains(timeNames, strings.ToLower(c.name)) })
		tall := len(numeric) < shortRun && t.Rows() >= 4*shortRun || len(numeric) == 1
		logged := len(p.times) > 0 && (!long || t.Rows() > 8*len(numeric))
		if len(o.By) > 0 || !timed && (logged || tall) {
			p.layout = Channels
		}
	}

	inRuns := 0
	for _, run := range runs {
		inRuns += len(run.columns)
	}
	switch {
	case len(numeric) == 0:
		err := fmt.Errorf("%s has no column of samples among %s: a series needs columns of numbers", t.Path, table.List(t.Names))
		_, cell := t.MatrixOrNaN(candidates)
		return nil, errors.Join(err, cell)
	case p.layout != Channels && len(o.By) > 0:
		return nil, fmt.Errorf("rows are grouped only in the layout %s, and this is %s", Channels, p.layout)
	case p.layout != Rows:
		for _, column := range numeric {
			p.channels = append(p.channels, channel{t.Names[column], []int{column}})
		}
	case 2*inRuns > len(numeric):
		p.channels = runs
	default:
		p.channels = []channel{{columns: numeric}}
	}

	used := make([]bool, len(t.Names))
	for _, c := range p.channels {
		for _, column := range c.columns {
			used[column] = true
		}
	}
	for column := range t.Names {
		if !used[column] && !ignored(column) {
			p.carried = append(p.carried, column)
		}
	}
	if p.layout == Rows && 2*inRuns > len(numeric) {
		return p, nil // beside the runs, numbers are carried too
	}
	return p, checkText(t, slices.DeleteFunc(candidates, func(column int) bool { return used[column] }))
}

// checkText refuses a column that is carried as text although many of its cells are
// numbers: it may be a channel whose sensor mostly wrote an error, or its unit.
func checkText(t *table.Table, columns []int) error {
	const fewest = 0.1
	shares := t.NumberShares()
	for _, column := range columns {
		if shares[column] < fewest || shares[column] > 0.5 {
			continue
		}
		if _, err := t.FloatsOrNaN(column); err != nil {
			return fmt.Errorf("%w; or, if the column holds no samples, give --keep %q or --ignore %[2]q", err, t.Names[column])
		}
	}
	return nil
}

// numberedRuns groups the candidates whose names differ only in a final number.
// A run may hold columns that are not numeric, such as those that only the
// longest series reaches, so that a bad cell in them is named and not passed over.
func numberedRuns(t *table.Table, candidates, numeric []int) (runs []channel) {
	const digits = "0123456789"
	index := map[string]int{}
	for _, column := range candidates {
		name := t.Names[column]
		stem := strings.TrimRight(name, digits)
		if stem == name {
			continue
		}
		// Names that are numbers, such as 0.5 or 2024-01-31, all belong together.
		if strings.Trim(stem, digits+".,:/+- ") == "" {
			stem = ""
		}
		if _, seen := index[stem]; !seen {
			index[stem] = len(runs)
			runs = append(runs, channel{name: strings.TrimRight(stem, "_-. ")})
		}
		run := &runs[index[stem]]
		run.columns = append(run.columns, column)
	}
	isNumeric := func(column int) bool {
		_, found := slices.BinarySearch(numeric, column)
		return found
	}
	runs = slices.DeleteFunc(runs, func(c channel) bool { return len(c.columns) < MinSamples || !slices.ContainsFunc(c.columns, isNumeric) })
	// The number is the sample's place in time, whatever the order of the columns.
	number := func(column int) float64 {
		name := t.Names[column]
		n, _ := strconv.ParseFloat(name[len(strings.TrimRight(name, digits)):], 64) // digits always parse
		return n
	}
	for _, run := range runs {
		if run.name != "" {
			slices.SortStableFunc(run.columns, func(a, b int) int { return cmp.Compare(number(a), number(b)) })
		}
	}
	// Beside a series, a few columns such as fault1 and fault2 are something else.
	if slices.ContainsFunc(runs, func(c channel) bool { return len(c.columns) >= shortRun }) {
		runs = slices.DeleteFunc(runs, func(c channel) bool { return len(c.columns) < shortRun })
	}
	return runs
}

// note tells the user how the table was read.
func (p *plan) note(t *table.Table, recordings int) string {
	var parts []string
	for _, c := range p.channels {
		part := t.Names[c.columns[0]]
		if len(c.columns) > 1 {
			part += " to " + t.Names[c.columns[len(c.columns)-1]]
		}
		parts = append(parts, part)
	}
	note := fmt.Sprintf("layout %s: %d series, with samples in %s", p.layout, recordings, table.List(parts))
	if len(p.carried) == 0 {
		return note
	}
	names := make([]string, len(p.carried))
	for i, column := range p.carried {
		names[i] = t.Names[column]
	}
	return note + "; carried through: " + table.List(names)
}
