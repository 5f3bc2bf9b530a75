package table

import (
	"fmt"
	"math"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/text/unicode/norm"
)

// Limits of a table. What is past them is refused.
const (
	MaxBytes   = 1<<31 - 1 // of text, after decompression
	MaxColumns = 100_000
	MaxCells   = 1 << 29 // in one matrix: 4 GiB
)

// Format is the kind of file that a table came from.
type Format int

// The formats that [Read] takes.
const (
	Delimited Format = iota // CSV, TSV and the like
	Workbook                // xlsx
	LIBSVM
)

// Table is rows of cells under named columns. It is safe for concurrent use.
type Table struct {
	Path   string
	Format Format
	// Names are the columns' names. Without a header they are x1, x2 and so on;
	// a LIBSVM file has "label" before those. A column that the header leaves
	// unnamed is "unnamed N".
	Names []string
	// Notes say what was passed over or assumed, such as a title or a footer.
	// Show them to the user.
	Notes []string

	text      string
	rows      []record
	separator byte
	fields    []int  // for each column, its position among a row's cells
	marks     []byte // for each cell of a row, the decimal mark, or 0 if unknown
	width     int    // cells in a row
	first     int    // the index of a LIBSVM file's first feature
	byName    map[string][]int
}

// record is a row's place in the text.
type record struct{ start, end, line int32 }

// Rows returns the number of rows under the header, which may be 0.
func (t *Table) Rows() int { return len(t.rows) }

// SameName reports whether two names differ only in case, in spacing, where an
// underscore counts as a space, and in how their accents are encoded.
func SameName(a, b string) bool { return Fold(a) == Fold(b) }

// Fold returns what is the same in all names that are the [SameName].
func Fold(name string) string {
	return strings.ToLower(tidy(strings.ReplaceAll(norm.NFC.String(name), "_", " ")))
}

func tidy(name string) string { return strings.Join(strings.Fields(name), " ") }

func (t *Table) setNames(names []string) {
	t.Names, t.byName = names, make(map[string][]int, len(names))
	for column, name := range names {
		t.byName[Fold(name)] = append(t.byName[Fold(name)], column)
	}
}

// Has reports whether the table has a column of that name.
func (t *Table) Has(name string) bool { return len(t.matches(name)) > 0 }

func (t *Table) matches(name string) []int {
	found := t.byName[Fold(name)]
	if len(found) == 0 && t.Format == LIBSVM {
		return t.impliedColumn(Fold(name))
	}
	if len(found) > 1 {
		exact := slices.DeleteFunc(slices.Clone(found), func(c int) bool { return t.Names[c] != tidy(name) })
		if len(exact) > 0 {
			return exact
		}
	}
	return found
}

// Column finds a column regardless of case and stray spaces. In a LIBSVM file,
// a feature that no row mentions is found too: it is a column of zeros, whose
// index is len(t.Names).
func (t *Table) Column(name string) (int, error) {
	switch found := t.matches(name); len(found) {
	case 0:
		return 0, fmt.Errorf("%s has no column %q: its columns are %s", t.Path, name, List(t.Names))
	case 1:
		return found[0], nil
	default:
		return 0, fmt.Errorf("%s: columns %d and %d are both named %q: rename or remove one", t.Path, t.fields[found[0]]+1, t.fields[found[1]]+1, name)
	}
}

// Columns is [Table.Column] for several names.
func (t *Table) Columns(names ...string) ([]int, error) {
	columns := make([]int, len(names))
	for i, name := range names {
		var err error
		if columns[i], err = t.Column(name); err != nil {
			return nil, err
		}
	}
	return columns, nil
}

// List joins names for a message, leaving out the middle of a long list.
func List(names []string) string {
	const ends = 8
	if len(names) <= 3*ends {
		return strings.Join(names, ", ")
	}
	return fmt.Sprintf("%s, (%d more), %s", List(names[:ends]), len(names)-2*ends, List(names[len(names)-ends:]))
}

// Errorf returns an error about a cell, led by its file, row, line and column.
// A negative column stands for the whole row.
func (t *Table) Errorf(row, column int, format string, args ...any) error {
	where := fmt.Sprintf("%s: row %d (%s)", t.Path, row+1, t.place(t.rows[row]))
	if column >= 0 && column < len(t.Names) {
		where += fmt.Sprintf(", column %q", t.Names[column])
	}
	return fmt.Errorf("%s: %w", where, fmt.Errorf(format, args...))
}

func (t *Table) place(r record) string {
	if t.Format == Workbook {
		return fmt.Sprintf("sheet row %d", r.line)
	}
	return fmt.Sprintf("line %d", r.line)
}

// cells splits a record into buffer, and pads it to the table's width.
func (t *Table) cells(r record, buffer []string) []string {
	if t.Format == LIBSVM {
		return t.sparseCells(t.text[r.start:r.end], buffer)
	}
	buffer = split(t.text[r.start:r.end], t.separator, buffer)
	for len(buffer) < t.width {
		buffer = append(buffer, "")
	}
	return buffer
}

// Text returns one cell as it was written, less the spaces around it.
func (t *Table) Text(row, column int) string {
	return unguard(t.cells(t.rows[row], nil)[t.fields[column]])
}

// Texts returns [Table.Text] for every row. The strings share the table's
// memory: clone those that outlive it.
func (t *Table) Texts(column int) []string { return t.TextColumns([]int{column})[0] }

// TextColumns is [Table.Texts] for several columns in one pass.
func (t *Table) TextColumns(columns []int) [][]string {
	if len(columns) == 0 {
		return nil
	}
	texts := make([][]string, len(columns))
	for i := range texts {
		texts[i] = make([]string, len(t.rows))
	}
	_ = t.scan(func(row int, cells []string) error { // this visitor cannot fail
		for i, column := range columns {
			texts[i][row] = unguard(cells[t.fields[column]])
		}
		return nil
	})
	return texts
}

// Floats returns a column of finite numbers. The error names the first cell
// that is missing or no number.
func (t *Table) Floats(column int) ([]float64, error) { return t.matrix([]int{column}, false) }

// FloatsOrNaN is [Table.Floats] with NaN for the cells that are [Missing].
func (t *Table) FloatsOrNaN(column int) ([]float64, error) { return t.matrix([]int{column}, true) }

// Matrix is [Table.Floats] for several columns in one pass, which is much
// quicker than one by one. The result is row-major: [Rows, len(columns)].
func (t *Table) Matrix(columns []int) ([]float64, error) { return t.matrix(columns, false) }

// MatrixOrNaN is [Table.Matrix] with NaN for the cells that are [Missing].
func (t *Table) MatrixOrNaN(columns []int) ([]float64, error) { return t.matrix(columns, true) }

func (t *Table) matrix(columns []int, gaps bool) ([]float64, error) {
	if len(t.rows)*len(columns) > MaxCells {
		return nil, fmt.Errorf("%s: %d rows of %d columns are past the limit of %d numbers: use fewer of either", t.Path, len(t.rows), len(columns), MaxCells)
	}
	values := make([]float64, len(t.rows)*len(columns))
	err := t.scan(func(row int, cells []string) error {
		out := values[row*len(columns):][:len(columns)]
		for i, column := range columns {
			field := t.fields[column]
			value, err := parseNumber(cells[field], t.marks[field])
			if err != nil {
				if !gaps || !Missing(cells[field]) {
					return t.Errorf(row, column, "%w", explain(cells[field], err))
				}
				value = math.NaN()
			}
			out[i] = value
		}
		return nil
	})
	if err != nil {
		return nil, err
	}
	return values, nil
}

// NoLabel reports whether a cell names no class or category: it is [Missing],
// and not "-", which is a class beside "+".
func NoLabel(cell string) bool { return cell != "-" && Missing(cell) }

// Numeric reports, for each column, whether it holds numbers: whether most of
// the cells that are not [Missing], in up to 1000 rows spread over the table, do.
// So a column of numbers with a few bad cells is numeric, and reading it names them.
func (t *Table) Numeric() []bool {
	numeric := make([]bool, len(t.Names))
	for column, share := range t.NumberShares() {
		numeric[column] = share > 0.5
	}
	return numeric
}

// NumberShares returns, for each column, the share of numbers among the cells
// that [Table.Numeric] looks at, or 0 if there are none.
func (t *Table) NumberShares() []float64 {
	const sample = 1000
	shares, filled := make([]float64, len(t.Names)), make([]float64, len(t.Names))
	var cells []string
	for row := 0; row < len(t.rows); row += len(t.rows)/sample + 1 {
		cells = t.cells(t.rows[row], cells)
		for column := range shares {
			if cell := cells[t.fields[column]]; isNumber(cell) {
				shares[column]++
				filled[column]++
			} else if !Missing(cell) {
				filled[column]++
			}
		}
	}
	for column, n := range filled {
		shares[column] /= max(n, 1)
	}
	return shares
}

// scan visits the rows on all cores, and returns the earliest row's error.
func (t *Table) scan(visit func(row int, cells []string) error) error {
	const bytesPerWorker = 1 << 16
	errs := make([]error, min(runtime.GOMAXPROCS(0), len(t.text)/bytesPerWorker+1))
	var workers sync.WaitGroup
	for w := range errs {
		workers.Go(func() {
			var cells []string
			for row, end := w*len(t.rows)/len(errs), (w+1)*len(t.rows)/len(errs); row < end; row++ {
				cells = t.cells(t.rows[row], cells)
				if err := visit(row, cells); err != nil {
					errs[w] = err
					return
				}
			}
		})
	}
	workers.Wait()
	for _, err := range errs {
		if err != nil {
			return err
		}
	}
	return nil
}
