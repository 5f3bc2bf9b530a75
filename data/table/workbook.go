package table

import (
	"errors"
	"fmt"
	"io"
	"slices"
	"strings"

	"github.com/xuri/excelize/v2"
)

// parseWorkbook reads the named sheet, or else the first visible one with a
// table of numbers on it, or else the first with any rows.
func parseWorkbook(path, sheet string, r io.Reader) (*Table, error) {
	book, err := excelize.OpenReader(io.LimitReader(r, MaxBytes), excelize.Options{RawCellValue: true, UnzipSizeLimit: MaxBytes})
	if err != nil {
		return nil, fmt.Errorf("%s cannot be read as an xlsx workbook (%w): save it again as .xlsx or as CSV", path, err)
	}
	defer func() { _ = book.Close() }() // it removes temporary files
	sheets := book.GetSheetList()
	if sheet != "" {
		at := slices.IndexFunc(sheets, func(name string) bool { return SameName(name, sheet) })
		if at < 0 {
			return nil, fmt.Errorf("%s: there is no such sheet: the sheets are %s", path, List(sheets))
		}
		return parseSheet(path, book, sheets[at])
	}
	sheets = slices.DeleteFunc(sheets, func(name string) bool {
		visible, err := book.GetSheetVisible(name)
		return err != nil || !visible
	})
	var chosen *Table
	for _, name := range sheets {
		t, err := parseSheet(path, book, name)
		if errors.Is(err, errEmpty) {
			continue
		} else if err != nil {
			return nil, err
		}
		numbers := len(t.Names) > 1 && slices.Contains(t.Numeric(), true)
		if chosen == nil || numbers {
			chosen, sheet = t, name
		}
		if numbers {
			break
		}
	}
	switch {
	case chosen == nil:
		return nil, fmt.Errorf("%s has no sheet with a table on it", path)
	case len(sheets) > 1:
		chosen.note("read the sheet %q, of %s; for another, give %s#NAME", sheet, List(sheets), path)
	}
	return chosen, nil
}

// parseSheet writes a sheet's stored values as tab-separated text, so that its
// titles, footers and numbers typed as text are treated as any other file's.
func parseSheet(path string, book *excelize.File, sheet string) (*Table, error) {
	rows, err := book.Rows(sheet)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	defer func() { _ = rows.Close() }() // only read
	var lines [][]byte
	var widths []int
	size, widest := 0, 0
	for rows.Next() {
		cells, err := rows.Columns()
		if err != nil {
			return nil, fmt.Errorf("%s: sheet row %d: %w", path, len(lines)+1, err)
		}
		var line []byte
		for _, cell := range cells {
			cell = strings.TrimSpace(cell)
			line = append(appendCell(line, cell, strings.ContainsAny(cell, "\"\t\r\n")), '\t')
		}
		lines, widths, widest = append(lines, line), append(widths, len(cells)), max(widest, len(cells))
		if size += len(line); size+len(lines)*(widest+1) > MaxBytes {
			return nil, tooLarge(path)
		}
	}
	if err := rows.Error(); err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	var text strings.Builder
	for i, line := range lines {
		if text.Write(line); widths[i] > 0 {
			text.WriteString(strings.Repeat("\t", widest-widths[i]))
		}
		text.WriteByte('\n')
	}
	t := &Table{Path: path, Format: Workbook, text: text.String(), separator: '\t'}
	if err := t.indexDelimited(); err != nil {
		return nil, err
	}
	return t, nil
}
