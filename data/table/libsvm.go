package table

import (
	"fmt"
	"iter"
	"slices"
	"strconv"
	"strings"
)

// A LIBSVM line is a label, then index:value for each feature that is not zero,
// then perhaps a # comment. Its cells are the label, the features, and one zero
// that stands for every feature that the file never mentions.

// words yields what lies between the blanks of a line, up to a comment.
func words(line string) iter.Seq[string] {
	line, _, _ = strings.Cut(line, "#")
	return strings.FieldsSeq(line)
}

func cutPair(word string) (index int, value string, ok bool) {
	name, value, found := strings.Cut(word, ":")
	index, err := strconv.Atoi(name)
	return index, value, found && err == nil && index >= 0
}

// looksSparse reports whether the first line with more than a label is LIBSVM's.
func looksSparse(text string) bool {
	for r := range records(text[:min(len(text), sampleBytes)], noSeparator, false) {
		position := 0
		for word := range words(text[r.start:r.end]) {
			_, value, pair := cutPair(word)
			switch position++; {
			case pair && isNumber(value) && !strings.Contains(value, ","):
				return true
			case position == 1 && !isNumber(word), position > 1 && !strings.HasPrefix(word, "qid:"):
				return false
			}
		}
		if r.line > sampleRows {
			break
		}
	}
	return false
}

func (t *Table) indexSparse() error {
	t.Format, t.first = LIBSVM, 1
	last := 0
	var indices []int
	for r := range records(t.text, noSeparator, false) {
		position := 0
		indices = indices[:0]
		for word := range words(t.text[r.start:r.end]) {
			if position++; position == 1 {
				t.rows = append(t.rows, r)
			}
			switch index, _, ok := cutPair(word); {
			case ok && index >= MaxColumns:
				return t.Errorf(len(t.rows)-1, -1, "feature %d is past the limit of %d columns", index, MaxColumns)
			case ok:
				indices = append(indices, index)
				t.first, last = min(t.first, index), max(last, index)
			case position > 1 && !strings.HasPrefix(word, "qid:"):
				return t.Errorf(len(t.rows)-1, -1, "%.40q is not INDEX:VALUE, as a LIBSVM file needs: correct the line", word)
			}
		}
		slices.Sort(indices)
		for i := 1; i < len(indices); i++ {
			if indices[i] == indices[i-1] {
				return t.Errorf(len(t.rows)-1, -1, "feature %d is given twice: remove one", indices[i])
			}
		}
	}
	names := []string{"label"}
	for index := t.first; index <= last; index++ {
		names = append(names, fmt.Sprintf("x%d", index))
	}
	t.setNames(names)
	t.width = len(names) + 1
	for field := range t.width {
		t.fields, t.marks = append(t.fields, field), append(t.marks, '.')
	}
	return nil
}

func (t *Table) sparseCells(line string, buffer []string) []string {
	cells := slices.Grow(buffer[:0], t.width)[:t.width]
	for i := range cells {
		cells[i] = "0"
	}
	cells[0] = ""
	for word := range words(line) {
		if index, value, ok := cutPair(word); ok {
			cells[1+index-t.first] = value
		} else if cells[0] == "" && !strings.HasPrefix(word, "qid:") {
			cells[0] = word
		}
	}
	return cells
}

// impliedColumn finds the columns of a LIBSVM file that are not among its names.
func (t *Table) impliedColumn(name string) []int {
	if name == "target" || name == "y" {
		return []int{0}
	}
	if index, ok := strings.CutPrefix(name, "x"); ok && index != "" && allDigits(index) {
		return []int{len(t.Names)}
	}
	return nil
}
