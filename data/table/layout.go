package table

import (
	"errors"
	"fmt"
	"math"
	"slices"
	"strconv"
	"strings"
)

const (
	sampleRows  = 200     // from which the separator and the header are told
	sampleBytes = 1 << 22 // or fewer rows, if they are that long
	noSeparator = 0       // a table of one column
)

var errEmpty = errors.New("is empty: a table needs a row of column names, and rows under it")

// shape is what a record looks like, apart from its values.
type shape struct {
	record
	cells           []string
	filled, numbers int
	extent          int  // cells up to the last filled one
	afterGap        bool // an empty row is above it
}

func shapeOf(text string, r record, separator byte) shape {
	s := shape{record: r, cells: split(text[r.start:r.end], separator, nil)}
	for i, cell := range s.cells {
		if cell != "" {
			s.filled, s.extent = s.filled+1, i+1
		}
		if isNumber(cell) {
			s.numbers++
		}
	}
	return s
}

// sample returns the first records that are not empty.
func sample(text string, separator byte, sheet bool) []shape {
	var shapes []shape
	gap := false
	for r := range records(text, separator, sheet) {
		line := text[r.start:r.end]
		if len(shapes) == sampleRows || r.start > sampleBytes && len(shapes) > 2 {
			break
		}
		if isEmpty(line, separator) {
			gap = true
			continue
		}
		if strings.Count(line, string(separator)) >= MaxColumns && separator != ' ' {
			return []shape{{record: r, cells: make([]string, MaxColumns+1)}}
		}
		s := shapeOf(text, r, separator)
		s.afterGap, gap = gap, false
		shapes = append(shapes, s)
	}
	return shapes
}

// isEmpty reports whether a record has only empty cells. A lone "" is a cell:
// it is how a table of one column writes an empty one.
func isEmpty(line string, separator byte) bool {
	for i := range len(line) {
		if c := line[i]; c > ' ' && c != separator && (c != '"' || strings.HasPrefix(line[i:], `"""`)) {
			return false
		}
	}
	return strings.TrimSpace(line) != `""`
}

// usualWidth returns the commonest number of cells above 1, and how many records have it.
func usualWidth(shapes []shape) (width, count int) {
	counts := map[int]int{}
	width = 1
	for _, s := range shapes {
		n := len(s.cells)
		if counts[n]++; n > 1 && (counts[n] > count || counts[n] == count && n > width) {
			width, count = n, counts[n]
		}
	}
	return width, count
}

// findSeparator picks the separator that gives the most rows of one width, and
// the most cells that are numbers. The second keeps decimal commas whole.
func findSeparator(text string) byte {
	best, bestScore := byte(noSeparator), 0.0
	head := text[:min(len(text), sampleBytes)]
	for _, separator := range []byte("\t;,| ") {
		if strings.IndexByte(head, separator) < 0 {
			continue
		}
		shapes := sample(text, separator, false)
		width, count := usualWidth(shapes)
		numbers, filled, divided := 0, 1, 0
		for _, s := range shapes {
			numbers, filled = numbers+s.numbers, filled+s.filled
			if len(s.cells) > 1 {
				divided++
			}
		}
		share := float64(numbers) / float64(filled)
		switch {
		case divided <= len(shapes)/4, separator == ' ' && (best != noSeparator || share < 0.5):
			continue
		case separator == ',' && width == 2 && len(shapes[0].cells) == 1 &&
			!slices.ContainsFunc(shapes[1:], func(s shape) bool { return !isNumber(strings.TrimSpace(text[s.start:s.end])) }):
			continue // one name above numbers with decimal commas
		}
		if score := float64(count+divided) * (1 + share); score > bestScore {
			best, bestScore = separator, score
		}
	}
	return best
}

// findHeader returns the first record that is as full as the fullest row of
// words. Titles and notes above a table have fewer cells than its header.
func findHeader(shapes []shape) int {
	width, _ := usualWidth(shapes)
	size := func(s shape) int {
		switch {
		case s.extent > width && strings.HasPrefix(s.cells[0], "#"):
			return 0
		case s.filled > 0 && s.cells[0] == "" && s.cells[1] != "":
			return s.filled + 1 // pandas and R leave the row names unnamed
		}
		return s.filled
	}
	fullest, words := 0, 0
	for _, s := range shapes {
		if fullest = max(fullest, min(size(s), width)); s.numbers == 0 {
			words = max(words, min(size(s), width))
		}
	}
	need := max(words, fullest/2+1)
	at := max(0, slices.IndexFunc(shapes, func(s shape) bool { return size(s) >= need }))
	// Notes as wide as a narrow table are set apart from it, or marked as comments.
	for next := at + 1; next+1 < len(shapes) && shapes[next-1].numbers < shapes[next-1].filled; next++ {
		s := shapes[next]
		apart := s.afterGap || strings.HasPrefix(shapes[next-1].cells[0], "#")
		if apart && s.numbers == 0 && size(s) >= need && shapes[next+1].numbers > shapes[at].numbers {
			return next
		}
	}
	return at
}

// isData reports whether the record in the header's place is a row like the
// others: numbers, and perhaps a label that occurs again below.
func isData(first shape, below []shape) bool {
	counting := len(first.cells) > 2
	for i, cell := range first.cells {
		counting = counting && cell == strconv.Itoa(i)
		if !Missing(cell) && !isNumber(cell) && !slices.ContainsFunc(below, func(s shape) bool {
			return s.numbers == first.numbers && i < len(s.cells) && s.cells[i] == cell && !slices.Equal(s.cells, first.cells)
		}) {
			return false
		}
	}
	return first.numbers > 0 && !counting // 0,1,2 is pandas' header for an array
}

// indexDelimited finds the header and the rows of a text whose separator is known.
func (t *Table) indexDelimited() error {
	shapes := sample(t.text, t.separator, t.Format == Workbook)
	if len(shapes) == 0 {
		return fmt.Errorf("%s %w", t.Path, errEmpty)
	}
	at := findHeader(shapes)
	header := shapes[at]
	if len(header.cells) > MaxColumns {
		return fmt.Errorf("%s has more than the limit of %d columns", t.Path, MaxColumns)
	}
	if at > 0 {
		t.note("passed over what is above %s, starting with %s", t.place(header.record), t.quote(shapes[0].record))
	}
	headed := !isData(header, shapes[at+1:])
	t.width = len(header.cells)
	if !headed {
		t.width, _ = usualWidth(shapes[at:])
		t.width = max(t.width, len(header.cells))
		t.note("%s holds values and no names, so the columns are called x1 to x%d", t.place(header.record), t.width)
	}
	if err := t.indexRows(header.record, headed); err != nil {
		return err
	}
	t.findMarks()
	t.dropFooter()
	if t.nameColumns(header.cells, headed); len(t.Names) == 0 {
		return fmt.Errorf("%s %w", t.Path, errEmpty)
	}
	return t.checkWidths()
}

func (t *Table) note(format string, args ...any) {
	t.Notes = append(t.Notes, t.Path+": "+fmt.Sprintf(format, args...))
}

// quote returns the start of a record, for a message.
func (t *Table) quote(r record) string {
	return fmt.Sprintf("%.40q", strings.Trim(t.text[r.start:r.end], " \r\""+string(t.separator)))
}

func (t *Table) indexRows(header record, headed bool) error {
	names := strings.TrimSpace(t.text[header.start:header.end])
	const shortestRow = 8 // so that a file of empty lines reserves little
	t.rows = make([]record, 0, min(strings.Count(t.text, "\n")+1, len(t.text)/shortestRow))
	skipped := 0
	for r, closed := range records(t.text, t.separator, t.Format == Workbook) {
		line := t.text[r.start:r.end]
		switch {
		case !closed:
			return fmt.Errorf("%s: %s opens a quote that it does not close: remove the quote, or close it", t.Path, t.place(r))
		case r.start < header.start, headed && r == header, isEmpty(line, t.separator):
		case headed && t.width > 1 && strings.HasSuffix(strings.TrimSpace(line), names) && strings.TrimSpace(strings.TrimPrefix(line, "\ufeff")) == names,
			line[0] == '#' && t.width > 1 && shapeOf(t.text, r, t.separator).isComment():
			if skipped++; skipped == 1 {
				t.note("passed over comments and repeated headers, the first on %s", t.place(r))
			}
		default:
			t.rows = append(t.rows, r)
		}
	}
	return nil
}

// isComment tells "# second day" from rows that start with #N/A or #12.
func (s shape) isComment() bool {
	return s.numbers == 0 && (len(s.cells) == 1 || strings.HasPrefix(s.cells[0], "# "))
}

// checkWidths refuses a row with more cells than the header, since its values
// may be under the wrong names. People leave out empty cells at the end of a
// row, so one with fewer is taken, with a note.
func (t *Table) checkWidths() error {
	var cells []string
	short := false
	for row, r := range t.rows {
		count := strings.Count(t.text[r.start:r.end], string(t.separator)) + 1
		if !short && count <= t.fields[len(t.fields)-1] {
			short = true
			t.note("rows with fewer cells than the header, the first on %s, are taken to end in empty cells", t.place(r))
		}
		if count <= t.width {
			continue
		}
		cells = t.cells(r, cells)
		if extra := slices.IndexFunc(cells[t.width:], func(c string) bool { return c != "" }); extra >= 0 {
			return t.Errorf(row, -1, "%.40q is past the last of the %d columns: name its column, or put quotes round a cell that holds %q",
				cells[t.width+extra], t.width, t.separator)
		}
	}
	return nil
}

// nameColumns makes a column of each cell of the header, but for margins that
// have neither a name nor a value.
func (t *Table) nameColumns(header []string, headed bool) {
	used := make([]bool, t.width)
	for field, name := range header {
		used[field] = name != ""
	}
	var cells []string
	for row := 0; row < len(t.rows) && slices.Contains(used, false); row++ {
		cells = t.cells(t.rows[row], cells)
		for field := range used {
			used[field] = used[field] || cells[field] != ""
		}
	}
	var names []string
	for field := range t.width {
		switch {
		case !used[field]:
			continue
		case !headed:
			names = append(names, fmt.Sprintf("x%d", len(names)+1))
		case tidy(header[field]) == "":
			names = append(names, fmt.Sprintf("unnamed %d", field+1))
		default:
			name := strings.TrimPrefix(header[field], "# ") // as NumPy writes a header
			names = append(names, strings.Clone(tidy(unguard(name))))
		}
		t.fields = append(t.fields, field)
	}
	t.setNames(names)
}

// dropFooter removes notes and totals from the end of the rows.
func (t *Table) dropFooter() {
	const longestFooter = 20
	if t.width < 2 || len(t.rows) < 2 {
		return
	}
	top, all := shapeOf(t.text, t.rows[0], t.separator), t.rows
	keep := len(all)
	for row := len(all) - 1; row > 0 && row >= len(all)-longestFooter; row-- {
		s := shapeOf(t.text, all[row], t.separator)
		s.afterGap = s.line > all[row-1].line+1
		switch {
		case s.isRemark(top) && keep == row+1, isSummary(s) && t.summarises(s, row):
			keep = row
		case !isSummary(s):
			row = 0
		}
	}
	if t.rows = all[:keep]; keep < len(all) {
		t.note("passed over the footer from %s on, starting with %s", t.place(all[keep]), t.quote(all[keep]))
	}
}

// lead returns the position and the text of the first filled cell.
func (s shape) lead() (int, string) {
	at := max(0, slices.IndexFunc(s.cells, func(c string) bool { return c != "" }))
	return at, s.cells[at]
}

// isRemark reports whether s is words under a table whose first row is top.
func (s shape) isRemark(top shape) bool {
	at, lead := s.lead()
	if Missing(lead) || isNumber(lead) || top.filled < 2 {
		return false
	}
	prose := s.afterGap || strings.ContainsAny(lead, " :") || strings.Trim(lead, "-=*_`") == ""
	underNumber := at < len(top.cells) && isNumber(top.cells[at])
	return s.filled == 1 && (prose || underNumber) || prose && underNumber && 2*s.filled <= top.filled
}

var summaryWords = []string{"total", "totals", "grand total", "sum", "mean", "average", "avg", "summe", "gesamt"}

func isSummary(s shape) bool {
	return slices.ContainsFunc(s.cells, func(cell string) bool {
		return slices.Contains(summaryWords, strings.TrimSuffix(Fold(cell), ":"))
	})
}

// summarises reports whether most numbers of s are the sums or the means of the
// rows above it. The word alone does not tell: "average" may be a class.
func (t *Table) summarises(s shape, rows int) bool {
	sums := make([]float64, t.width)
	var cells []string
	for _, r := range t.rows[:rows] {
		cells = t.cells(r, cells)
		for field := range sums {
			value, _ := parseNumber(cells[field], t.marks[field]) // 0 for words, as in a spreadsheet
			sums[field] += value
		}
	}
	agree := 0
	for field, cell := range s.cells[:min(len(s.cells), t.width)] {
		if value, err := parseNumber(cell, t.marks[field]); err == nil {
			const rounding = 0.005
			near := func(want float64) bool { return math.Abs(value-want) <= rounding*math.Abs(want) }
			if near(sums[field]) || near(sums[field]/float64(rows)) {
				agree++
			}
		}
	}
	return rows > 1 && 2*agree > s.numbers
}
