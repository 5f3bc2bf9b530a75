package table

import (
	"iter"
	"strings"
)

// split cuts a record into cells, reusing buffer. A quote is special only at
// the start of a cell, so 5" needs no escape. A space as the separator stands
// for any run of blanks.
func split(text string, separator byte, buffer []string) []string {
	cells := buffer[:0]
	if separator == ' ' {
		text = strings.TrimSpace(text)
	}
	for at := 0; ; at++ {
		for at < len(text) && (text[at] == ' ' || text[at] == '\t' && separator != '\t') {
			at++
		}
		quoted := ""
		if at < len(text) && text[at] == '"' {
			if end := closingQuote(text, at); end >= 0 {
				quoted, at = strings.ReplaceAll(text[at+1:end], `""`, `"`), end+1
			}
		}
		start := at
		for at < len(text) && text[at] != separator {
			at++
		}
		cell := text[start:at]
		if cell != "" && (cell[0]-'!' > '~'-'!' || cell[len(cell)-1]-'!' > '~'-'!') {
			cell = strings.TrimSpace(cell)
		}
		if quoted != "" {
			cell = quoted + cell
		}
		if cells = append(cells, cell); at >= len(text) {
			return cells
		}
	}
}

// closingQuote returns the index of the quote that closes the one at open, or -1.
func closingQuote(text string, open int) int {
	for at := open + 1; ; at += 2 {
		n := strings.IndexByte(text[at:], '"')
		if n < 0 {
			return -1
		}
		if at += n; at+1 == len(text) || text[at+1] != '"' {
			return at
		}
	}
}

// lineEnd returns the byte that ends lines: a carriage return only in old Mac files.
func lineEnd(text string) byte {
	if head := text[:min(len(text), 1<<20)]; strings.Count(head, "\r") > 2*strings.Count(head, "\n") {
		return '\r'
	}
	return '\n'
}

// records yields each record, and whether its quotes are closed. A record is
// longer than a line where a quoted cell holds a line break; those breaks count
// as lines unless the text stands for a sheet.
func records(text string, separator byte, sheet bool) iter.Seq2[record, bool] {
	return func(yield func(record, bool) bool) {
		eol := byte('\n')
		if !sheet {
			eol = lineEnd(text)
		}
		endOfLine := func(from int) int {
			if n := strings.IndexByte(text[from:], eol); n >= 0 {
				return from + n
			}
			return len(text)
		}
		for start, line := 0, 1; start < len(text); line++ {
			end, closed, breaks := endOfLine(start), true, 0
			for at := start; closed; at++ {
				n := strings.IndexByte(text[at:end], '"')
				if n < 0 {
					break
				}
				if at += n; !startsCell(text[start:at], separator) {
					continue
				}
				at = closingQuote(text, at)
				if closed = at >= 0; closed && at > end {
					breaks += strings.Count(text[end:at], string(eol))
					end = endOfLine(at)
					// A stray quote would otherwise swallow the rows up to the next one.
					rest := strings.TrimLeft(text[at+1:end], " \r")
					closed = rest == "" || rest[0] == separator || separator == ' '
				}
			}
			if !yield(record{int32(start), int32(end), int32(line)}, closed) {
				return
			}
			if start = end + 1; !sheet {
				line += breaks
			}
		}
	}
}

// startsCell reports whether a cell begins after before, blanks aside.
func startsCell(before string, separator byte) bool {
	for i := len(before) - 1; i >= 0 && before[i] != separator; i-- {
		if before[i] != ' ' && before[i] != '\t' {
			return false
		}
	}
	return true
}
