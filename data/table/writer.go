package table

import (
	"bufio"
	"io"
	"math"
	"strconv"
	"strings"
)

// Writer writes CSV cell by cell. A failure to write is kept for [Writer.Flush].
type Writer struct {
	out   *bufio.Writer
	row   []byte
	cells int
}

// NewWriter returns a writer that has written the header, if there is one.
func NewWriter(w io.Writer, header ...string) *Writer {
	writer := &Writer{out: bufio.NewWriterSize(w, readBuffer)}
	if len(header) > 0 {
		writer.Text(header...)
		writer.EndRow()
	}
	return writer
}

func (w *Writer) next() {
	if w.cells++; w.cells > 1 {
		w.row = append(w.row, ',')
	}
}

// Text adds cells of text. What a spreadsheet would run as a formula gets an
// apostrophe in front, which [Table.Text] takes off again; -1 and +1 do not.
func (w *Writer) Text(cells ...string) {
	for _, cell := range cells {
		w.next()
		if needsGuard(cell) {
			cell = "'" + cell
		}
		// Other locales split at the other separators, which would bare a formula.
		w.row = appendCell(w.row, cell, strings.ContainsAny(cell, "\",;|#\t\r\n") || cell != strings.TrimSpace(cell))
	}
}

// Float adds numbers, with the fewest digits that read back exactly. NaN is an empty cell.
func (w *Writer) Float(values ...float64) {
	for _, value := range values {
		w.next()
		switch size := math.Abs(value); {
		case size == 0 || size >= 1e-5 && size < 1e15:
			w.row = strconv.AppendFloat(w.row, value, 'f', -1, 64)
		case !math.IsNaN(value):
			w.row = strconv.AppendFloat(w.row, value, 'e', -1, 64)
		}
	}
}

// Int adds whole numbers.
func (w *Writer) Int(values ...int) {
	for _, value := range values {
		w.next()
		w.row = strconv.AppendInt(w.row, int64(value), 10)
	}
}

// EndRow ends the row.
func (w *Writer) EndRow() {
	if len(w.row) == 0 {
		w.row = append(w.row, `""`...) // an empty line would be no row
	}
	w.row = append(w.row, '\n')
	_, _ = w.out.Write(w.row) // bufio keeps the error
	w.row, w.cells = w.row[:0], 0
}

// Flush writes the rows that were ended, and returns the first error.
func (w *Writer) Flush() error { return w.out.Flush() }

func appendCell(row []byte, cell string, quoted bool) []byte {
	if !quoted {
		return append(row, cell...)
	}
	return append(append(append(row, '"'), strings.ReplaceAll(cell, `"`, `""`)...), '"')
}

// needsGuard reports whether text is a formula, after any apostrophes and blanks.
// Apostrophes count, so that taking one off on reading is always right.
func needsGuard(text string) bool {
	bare := strings.TrimLeft(text, "' \t\r\n")
	if bare == "" || !strings.Contains("=+-@", bare[:1]) {
		return false
	}
	_, err := strconv.ParseFloat(bare, 64)
	return err != nil || strings.Trim(bare, "+-.0123456789eE") != ""
}

func unguard(cell string) string {
	if cell != "" && cell[0] == '\'' && needsGuard(cell) {
		return cell[1:]
	}
	return cell
}
