package tabular

import (
	"fmt"
	"maps"
	"math"
	"regexp"
	"slices"
	"strings"
	"sync"
	"unicode"

	"golang.org/x/text/unicode/norm"
	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/data/series"
	"github.com/quell/quell/data/table"
)

// MaxCategories is the most classes of a target, and values of a categorical input.
const MaxCategories = 1000

// Input is a column that a model reads.
type Input struct {
	Name       string   `json:"name"`
	Categories []string `json:"categories,omitempty"` // if it is categorical
}

func (in Input) width() int { return max(1, len(in.Categories)) }

// width returns the number of features that inputs make.
func width(inputs []Input) (features int) {
	for _, in := range inputs {
		features += in.width()
	}
	return features
}

// idName matches the names of columns that number or name the rows.
var idName = sync.OnceValue(func() *regexp.Regexp {
	return regexp.MustCompile(`^(?i:(.*[ _.-])?(id|no\.?|nr\.?)|index|idx|row|#|unnamed:? [01])$|[a-z](ID|Id)$`)
})

// chooseInputs returns the columns to learn from, given those that have another use.
func chooseInputs(t *table.Table, taken []int, o Options) ([]Input, error) {
	columns, err := t.Columns(o.Inputs...)
	if err != nil {
		return nil, fmt.Errorf("--inputs: %w", err)
	}
	ignored, err := t.Columns(o.Ignore...)
	if err != nil {
		return nil, fmt.Errorf("--ignore: %w", err)
	}
	categorical, err := t.Columns(o.Categorical...)
	if err != nil {
		return nil, fmt.Errorf("--categorical: %w", err)
	}
	named := len(columns) > 0
	if named {
		for _, column := range columns {
			if slices.Contains(taken[:len(o.Targets)], column) {
				return nil, fmt.Errorf("%q is a target, so it cannot be among --inputs", t.Names[column])
			}
		}
	} else if columns, err = t.Columns(t.Names...); err != nil { // two of one name
		return nil, err
	} else {
		ignored = append(ignored, taken...)
	}
	columns = slices.Compact(slices.Sorted(slices.Values(columns)))

	var inputs []Input
	var ids []string
	numeric, carried := t.Numeric(), series.Bookkeeping(t)
	for _, column := range columns {
		if slices.Contains(ignored, column) || column == len(t.Names) {
			continue
		}
		in := Input{Name: t.Names[column]}
		switch {
		case slices.Contains(categorical, column):
			if in.Categories, err = categories(t, column); err != nil {
				return nil, err
			}
		case !named && (slices.Contains(carried, column) || isID(t, column, numeric[column])):
			ids = append(ids, in.Name)
			continue
		case !numeric[column]:
			if _, err := t.Floats(column); err != nil {
				return nil, fmt.Errorf("%w; or give --ignore %q to leave the column out, or --categorical %[2]q if it holds categories", err, in.Name)
			}
		}
		inputs = append(inputs, in)
	}
	if len(ids) > 0 {
		o.Monitor.Note(fmt.Sprintf("left out, as ids of the rows: %s (--inputs or --categorical takes one in)", table.List(ids)))
	}
	return inputs, nil
}

// isID reports whether a column only tells rows apart: it holds words that
// never repeat, or is named like an id and holds whole numbers or words.
func isID(t *table.Table, column int, numeric bool) bool {
	named := idName().MatchString(t.Names[column])
	if numeric && !named {
		return false
	}
	distinct := map[string]bool{}
	for _, text := range t.Texts(column) {
		measured := text == "" || !unicode.IsLetter([]rune(text)[0]) // such as "23 cm"
		if numeric && strings.ContainsAny(strings.TrimSuffix(text, ".0"), ".,") || !named && measured {
			return false
		}
		distinct[text] = true
	}
	// A "NO" or an "index" that repeats may be a quantity. An id is none.
	name := strings.ToLower(t.Names[column])
	return len(distinct) == t.Rows() || named && (strings.HasSuffix(name, "id") || strings.HasPrefix(name, "unnamed"))
}

// label returns the name under which a cell is a class or a category, or "" if
// it has none. Programs write one whole number as 1, +1 and 1.0, and an accent
// as part of its letter or after it.
func label(text string) string {
	if text = strings.TrimSpace(text); table.NoLabel(text) {
		return ""
	}
	whole := strings.TrimPrefix(text, "+")
	if at := strings.IndexAny(whole, ".,"); at > 0 && strings.Trim(whole[at+1:], "0") == "" && whole[at:] != ",000" {
		whole = whole[:at]
	}
	if digits := strings.TrimPrefix(whole, "-"); digits != "" && strings.Trim(digits, "0123456789") == "" {
		return whole
	}
	return norm.NFC.String(text)
}

// categories returns the labels in a column, whole numbers in their order.
func categories(t *table.Table, column int) ([]string, error) {
	seen := map[string]bool{}
	for row, text := range t.Texts(column) {
		if name := label(text); name != "" && !seen[name] {
			if seen[strings.Clone(name)] = true; len(seen) > MaxCategories {
				return nil, t.Errorf(row, column, "%q is past the limit of %d different values: a quantity is no class; to predict one, use quell fit svr", name, MaxCategories)
			}
		}
	}
	if len(seen) == 0 {
		return nil, fmt.Errorf("%s: column %q is empty: fill it, or choose another", t.Path, t.Names[column])
	}
	return slices.SortedFunc(maps.Keys(seen), compareLabels), nil
}

// unlabelled is the code of a cell without a label.
const unlabelled = -1

// encode returns each cell's index in names. For a label that is not among them,
// and for none, it asks other.
func encode(t *table.Table, column int, names []string, other func(row int, name string) (int, error)) ([]int, error) {
	index := make(map[string]int, len(names))
	for code, name := range names {
		index[name] = code
	}
	codes := make([]int, t.Rows())
	for row, text := range t.Texts(column) {
		name := label(text)
		code, known := index[name]
		if !known {
			var err error
			if code, err = other(row, name); err != nil {
				return nil, err
			}
		}
		codes[row] = code
	}
	return codes, nil
}

// numbers is [table.Table.Matrix] for values whose squares can be summed.
func numbers(t *table.Table, columns []int) ([]float64, error) {
	const largest = 1e100
	values, err := t.Matrix(columns)
	if at := slices.IndexFunc(values, func(v float64) bool { return math.Abs(v) > largest }); at >= 0 {
		return nil, t.Errorf(at/len(columns), columns[at%len(columns)], "%g is past the limit of %g: correct the cell, or use larger units", values[at], largest)
	}
	return values, err
}

// inputCells is a table's inputs, with categories still as one code each.
type inputCells struct {
	inputs  []Input
	rows    int
	numbers []float64 // [rows, inputs that are not categorical]
	codes   [][]int   // for each input, if it is categorical, its rows' categories
}

func readInputs(t *table.Table, inputs []Input) (c inputCells, err error) {
	if t.Rows() == 0 {
		return c, fmt.Errorf("%s has no rows under its header", t.Path)
	}
	c = inputCells{inputs: inputs, rows: t.Rows(), codes: make([][]int, len(inputs))}
	columns := make([]int, len(inputs))
	var plain []int
	for i, in := range inputs {
		if columns[i], err = t.Column(in.Name); err != nil {
			return c, fmt.Errorf("the model needs the input %q, but %w", in.Name, err)
		}
		if in.Categories == nil {
			plain = append(plain, columns[i])
		}
	}
	if t.Rows()*len(inputs) > table.MaxCells {
		return c, fmt.Errorf("%s: %d rows of %d inputs are past the limit of %d numbers: use fewer of either", t.Path, t.Rows(), len(inputs), table.MaxCells)
	}
	if c.numbers, err = numbers(t, plain); err != nil {
		return c, err
	}
	for i, in := range inputs {
		if in.Categories == nil {
			continue
		}
		c.codes[i], err = encode(t, columns[i], in.Categories, func(row int, name string) (int, error) {
			if name == "" {
				return 0, t.Errorf(row, columns[i], "the value is missing: fill the cell, or remove the row")
			}
			return 0, t.Errorf(row, columns[i], "%q is none of the categories that the model knows: %s", name, table.List(in.Categories))
		})
		if err != nil {
			return c, err
		}
	}
	return c, nil
}

// features returns the rows [from, to) with a column for each category: [to-from, width(inputs)].
func (c inputCells) features(from, to int) *mat.Dense {
	plain := len(c.numbers) / c.rows
	numbers := c.numbers[from*plain : to*plain]
	if plain == len(c.inputs) {
		return mat.NewDense(to-from, plain, numbers)
	}
	x := mat.NewDense(to-from, width(c.inputs), nil)
	for row := from; row < to; row++ {
		out := x.RawRowView(row - from)
		for i, in := range c.inputs {
			if in.Categories == nil {
				out[0], numbers = numbers[0], numbers[1:]
			} else {
				out[c.codes[i][row]] = 1
			}
			out = out[in.width():]
		}
	}
	return x
}

// features reads all of a table's inputs at once, as a fit needs them.
func features(t *table.Table, inputs []Input) (*mat.Dense, error) {
	cells, err := readInputs(t, inputs)
	if err != nil {
		return nil, err
	}
	if t.Rows()*width(inputs) > table.MaxCells {
		return nil, fmt.Errorf("%s: with a column for each category it is past the limit of %d numbers: use fewer categorical columns", t.Path, table.MaxCells)
	}
	return cells.features(0, cells.rows), nil
}
