package tabular

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/data/table"
)

// dataset is a table as numbers, in the table's units.
type dataset struct {
	inputs  []Input
	targets []string
	classes []string   // nil for regression
	x       *mat.Dense // [rows, features]
	y       *mat.Dense // [rows, targets]; a classifier's are indices of classes, or unlabelled
	prints  []uint64   // a fingerprint of each row of x
	groups  []int      // rows of one group are never on both sides of a split
}

func (d *dataset) rows() int { return d.y.RawMatrix().Rows }

func (d *dataset) class(row int) int { return int(d.y.At(row, 0)) }

func (d *dataset) labels(rows []int) []int {
	labels := make([]int, len(rows))
	for i, row := range rows {
		labels[i] = d.class(row)
	}
	return labels
}

func load(t *table.Table, o Options) (*dataset, error) {
	if len(o.Targets) == 0 {
		if t.Format != table.LIBSVM {
			return nil, fmt.Errorf("give --target, the column to predict: %s has %s", t.Path, table.List(t.Names))
		}
		o.Targets = t.Names[:1]
	}
	taken, err := t.Columns(o.Targets...)
	if err != nil {
		return nil, fmt.Errorf("--target: %w", err)
	}
	if t.Rows() < 2 {
		return nil, fmt.Errorf("%s has too few rows to learn from: %d", t.Path, t.Rows())
	}
	d := &dataset{}
	for i, column := range taken {
		if slices.Index(taken, column) < i || column == len(t.Names) {
			return nil, fmt.Errorf("--target names %q twice, or no row has it", o.Targets[i])
		}
		d.targets = append(d.targets, t.Names[column])
	}
	if o.Method == SVR {
		d.y, err = quantities(t, taken)
	} else {
		err = d.readClasses(t, taken[0], o)
	}
	if err != nil {
		return nil, err
	}
	if o.Group != "" {
		column, err := t.Column(o.Group)
		if err != nil {
			return nil, fmt.Errorf("--group: %w", err)
		}
		if d.groups, err = readGroups(t, column); err != nil {
			return nil, err
		}
		taken = append(taken, column)
	}
	if d.inputs, err = chooseInputs(t, taken, o); err != nil {
		return nil, err
	}
	if len(d.inputs) > 0 {
		if d.x, err = features(t, d.inputs); err != nil {
			return nil, err
		}
		d.dropConstants(o.Monitor)
	}
	if len(d.inputs) == 0 {
		return nil, fmt.Errorf("%s has no input that varies, so there is nothing to predict from: its columns are %s", t.Path, table.List(t.Names))
	}
	d.prints = fingerprints(d.x)
	return d, nil
}

func quantities(t *table.Table, columns []int) (*mat.Dense, error) {
	values, err := numbers(t, columns)
	if err != nil {
		return nil, err
	}
	return mat.NewDense(t.Rows(), len(columns), values), nil
}

func compareLabels(a, b string) int {
	value := func(name string) float64 {
		if v, err := strconv.ParseFloat(name, 64); err == nil {
			return v
		}
		return math.Inf(1)
	}
	return cmp.Or(cmp.Compare(value(a), value(b)), strings.Compare(a, b))
}

func (d *dataset) readClasses(t *table.Table, column int, o Options) (err error) {
	if d.classes, err = categories(t, column); err != nil {
		return err
	}
	codes, err := encode(t, column, d.classes, func(row int, _ string) (int, error) {
		if o.Method == Semisup {
			return unlabelled, nil
		}
		return 0, t.Errorf(row, column, "the label is missing: fill the cell, or learn from unlabelled rows too with quell fit semisup")
	})
	const tooFewToTell = 20
	switch {
	case err != nil:
		return err
	case len(d.classes) == 1:
		return fmt.Errorf("%s: column %q has only one class, %q: label rows of at least two classes", t.Path, d.targets[0], d.classes[0])
	case t.Rows() > tooFewToTell && 2*len(d.classes) > t.Rows():
		return fmt.Errorf("%s: column %q has %d different values in %d rows, so they are hardly classes: to predict a quantity, use quell fit svr",
			t.Path, d.targets[0], len(d.classes), t.Rows())
	}
	spelt := map[string]string{}
	for _, class := range d.classes {
		key := strings.ToLower(strings.TrimSuffix(class, "."))
		if other, ok := spelt[key]; ok && len(key) > 1 {
			o.Monitor.Warn(fmt.Sprintf("%q and %q are taken as two classes: spell them alike if they are one", other, class))
		}
		spelt[key] = class
	}
	d.y = codeColumn(codes)
	return nil
}

func codeColumn(codes []int) *mat.Dense {
	y := mat.NewDense(len(codes), 1, nil)
	for row, code := range codes {
		y.Set(row, 0, float64(code))
	}
	return y
}

func readGroups(t *table.Table, column int) ([]int, error) {
	names := t.Texts(column)
	for row, name := range names {
		if name == "" {
			return nil, t.Errorf(row, column, "the group is missing: fill the cell, or remove the row")
		}
		names[row] = cmp.Or(label(name), name)
	}
	groups, count := number(names)
	if count < 2 {
		return nil, fmt.Errorf("--group: %s has one group only, %q, so none can be held out", t.Path, names[0])
	}
	return groups, nil
}

// number gives equal keys one number, from 0 up.
func number[K comparable](keys []K) (numbers []int, count int) {
	seen := map[K]int{}
	numbers = make([]int, len(keys))
	for i, key := range keys {
		n, ok := seen[key]
		if !ok {
			n = len(seen)
			seen[key] = n
		}
		numbers[i] = n
	}
	return numbers, len(seen)
}

// groupDuplicates makes a group of the copies of each row, unless there are
// groups already: a copy on the other side of a split would be a test of memory.
func (d *dataset) groupDuplicates(monitor Monitor) {
	if d.groups != nil {
		return
	}
	keys := fingerprints(d.y)
	for row := range keys {
		keys[row] = mix(keys[row], d.prints[row])
	}
	const fewest = 10 // with fewer different rows, new rows will be copies too
	var count int
	if d.groups, count = number(keys); count < fewest {
		d.groups = sequence(d.rows())
	} else if count < d.rows() {
		monitor.Note(fmt.Sprintf("%d rows are duplicates of others: all are fitted, and copies are held out together", d.rows()-count))
	}
}

func (d *dataset) dropConstants(monitor Monitor) {
	spread := newScaling(d.x, sequence(d.rows())).Std
	var inputs []Input
	var kept []int
	var dropped []string
	at := 0
	for _, in := range d.inputs {
		if spread[at] == 0 {
			dropped = append(dropped, in.Name)
		} else {
			inputs = append(inputs, in)
			for i := range in.width() {
				kept = append(kept, at+i)
			}
		}
		at += in.width()
	}
	if d.inputs = inputs; len(dropped) == 0 || len(kept) == 0 {
		return
	}
	monitor.Note("left out, as constant: " + table.List(dropped))
	x := mat.NewDense(d.rows(), len(kept), nil)
	for row := range d.rows() {
		from, to := d.x.RawRowView(row), x.RawRowView(row)
		for i, feature := range kept {
			to[i] = from[feature]
		}
	}
	d.x = x
}

// fingerprints hashes each row. Model files store the result.
func fingerprints(x *mat.Dense) []uint64 {
	prints := make([]uint64, x.RawMatrix().Rows)
	for row := range prints {
		for _, value := range x.RawRowView(row) {
			prints[row] = mix(prints[row], math.Float64bits(value))
		}
	}
	return prints
}

func mix(hash, word uint64) uint64 {
	const odd = 0x9e3779b97f4a7c15
	hash = (hash ^ word ^ word>>32 + 1) * odd
	return hash ^ hash>>29
}

func sequence(n int) []int {
	all := make([]int, n)
	for i := range all {
		all[i] = i
	}
	return all
}

// byClass turns values for some classes into one for each.
func byClass(flag string, values map[string]float64, classes []string, otherwise float64) ([]float64, error) {
	all := slices.Repeat([]float64{otherwise}, len(classes))
	for name, value := range values {
		class := slices.Index(classes, label(name))
		if class < 0 {
			return nil, fmt.Errorf("%s names %q, but the classes are %s", flag, name, table.List(classes))
		}
		all[class] = value
	}
	return all, nil
}
