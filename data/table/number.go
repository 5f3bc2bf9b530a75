package table

import (
	"errors"
	"fmt"
	"math"
	"math/bits"
	"slices"
	"strconv"
	"strings"
)

var (
	errNotNumber = errors.New("is not a number: correct the cell")
	errRange     = errors.New("is too large a number: correct the cell")
	errAmbiguous = errors.New("may have a decimal mark or a thousands separator, and no other cell tells which: write it without thousands separators, or with a fourth decimal")
	errOtherMark = errors.New("has another decimal mark than the numbers around it: use the same mark in all of them")
)

var missingWords = []string{"", "na", "n/a", "#n/a", "nan", "null", "<na>", "?", "-"}

// Missing reports whether a cell stands for no value: it is empty, or NA, N/A,
// #N/A, NaN, NULL, <NA>, ? or -, in any case.
func Missing(cell string) bool {
	return slices.Contains(missingWords, strings.ToLower(strings.TrimSpace(cell)))
}

func explain(cell string, err error) error {
	switch {
	case cell == "":
		return errors.New("the value is missing: fill the cell, or remove the row")
	case Missing(cell):
		return fmt.Errorf("the value is missing (%q): fill the cell, or remove the row", cell)
	}
	return fmt.Errorf("%.40q %w", cell, err)
}

func isNumber(cell string) bool {
	_, err := parseNumber(cell, 0)
	return !errors.Is(err, errNotNumber)
}

var powersOfTen = [...]uint64{1, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14, 1e15, 1e16, 1e17, 1e18, 1e19}

// parseNumber reads a cell whose decimal mark is '.', ',' or, if 0, unknown.
// Plain numbers of up to 19 digits, nearly all, are read here, more quickly than by strconv.
func parseNumber(cell string, mark byte) (float64, error) {
	if cell == "" {
		return 0, errNotNumber
	}
	first := 0
	if cell[0] == '-' {
		first = 1
	}
	whole, at := appendDigits(0, cell, first)
	digits, decimals := at-first, 0
	if at < len(cell) && cell[at] == mark && mark != 0 {
		point := at
		whole, at = appendDigits(whole, cell, point+1)
		decimals = at - point - 1
		digits += decimals
	}
	if at < len(cell) && cell[at]|0x20 == 'e' {
		if exponent, err := strconv.Atoi(cell[at+1:]); err == nil {
			at, decimals = len(cell), decimals-exponent
		}
	}
	switch {
	case digits == 0 || at < len(cell):
	case digits < len(powersOfTen) && uint(decimals) < uint(len(powersOfTen)):
		return math.Float64frombits(math.Float64bits(divide(whole, powersOfTen[decimals])) | uint64(first)<<63), nil
	case mark == '.':
		if value, err := strconv.ParseFloat(cell, 64); err == nil {
			return value, nil
		}
	}
	return parseFormatted(cell, mark)
}

// appendDigits reads the digits from text[at] on after those of whole, and returns where they end.
func appendDigits(whole uint64, text string, at int) (uint64, int) {
	for ; at < len(text) && text[at]-'0' <= 9; at++ {
		whole = 10*whole + uint64(text[at]-'0')
	}
	return whole, at
}

// divide returns whole/power, correctly rounded, for one of powersOfTen.
func divide(whole, power uint64) float64 {
	if whole < 1<<53 {
		return float64(int64(whole)) / float64(power) // both are exact
	}
	// At least 62 bits of the quotient, the last of which says whether more follow.
	up, down := bits.LeadingZeros64(whole), bits.LeadingZeros64(power)
	quotient, rest := bits.Div64(whole<<up>>2, whole<<up<<62, power<<down)
	const bias, fractionBits = 1023, 52
	return float64(int64(quotient|min(rest, 1))) * math.Float64frombits(uint64(bias-62-up+down)<<fractionBits)
}

// formatted is a number as a spreadsheet shows it, taken apart.
type formatted struct {
	negative, percent bool
	body              string // digits, with marks between them
	exponent          string
}

const ornaments = " \u00a0\u202f$€£¥"

func takeApart(cell string) (f formatted, ok bool) {
	cell = strings.Trim(strings.TrimPrefix(cell, "'"), ornaments)
	if len(cell) > 2 && cell[0] == '(' && cell[len(cell)-1] == ')' {
		f.negative, cell = true, cell[1:len(cell)-1]
	} else if rest, found := strings.CutPrefix(strings.Replace(cell, "−", "-", 1), "-"); found {
		f.negative, cell = true, rest
	} else {
		cell = strings.TrimPrefix(cell, "+")
	}
	cell, f.percent = strings.CutSuffix(cell, "%")
	f.body = strings.Trim(cell, ornaments)
	if at := strings.IndexAny(f.body, "eE"); at >= 0 {
		f.body, f.exponent = f.body[:at], f.body[at:]
	}
	return f, strings.ContainsAny(f.body, "0123456789") && strings.Trim(f.exponent[min(1, len(f.exponent)):], "+-0123456789") == ""
}

// plain returns the body as strconv reads it, if it is well formed under that mark.
func (f formatted) plain(mark byte) (string, bool) {
	whole, fraction, _ := strings.Cut(f.body, string(mark))
	if !allDigits(whole) {
		at := strings.IndexAny(whole, ".,' ’\u00a0\u202f")
		if at < 1 || at > 3 || whole[0] == '0' || f.exponent != "" {
			return "", false
		}
		groups := strings.Split(whole, string([]rune(whole[at:])[0]))
		if slices.ContainsFunc(groups[1:], func(g string) bool { return len(g) != 3 }) {
			return "", false
		}
		whole = strings.Join(groups, "")
	}
	return whole + "." + fraction, allDigits(whole) && allDigits(fraction)
}

func allDigits(s string) bool { return strings.Trim(s, "0123456789") == "" }

// parseFormatted reads what is more than digits and a mark: thousands
// separators, currency signs, percentages, (negatives), TRUE and FALSE.
func parseFormatted(cell string, mark byte) (float64, error) {
	f, ok := takeApart(cell)
	switch {
	case strings.EqualFold(cell, "true"):
		return 1, nil
	case strings.EqualFold(cell, "false"):
		return 0, nil
	case !ok:
		return 0, errNotNumber
	}
	text, byPoint := f.plain('.')
	other, byComma := f.plain(',')
	switch {
	case !byPoint && !byComma:
		return 0, errNotNumber
	case mark == '.' && !byPoint, mark == ',' && !byComma:
		return 0, errOtherMark
	case mark == 0 && byPoint && byComma && text != other:
		return 0, errAmbiguous
	case mark == ',' || !byPoint:
		text = other
	}
	if f.percent {
		text += "e-2"
	}
	value, err := strconv.ParseFloat(text+f.exponent, 64)
	switch {
	case errors.Is(err, strconv.ErrRange):
		return 0, errRange
	case err != nil:
		return 0, errNotNumber
	case f.negative:
		return -value, nil
	}
	return value, nil
}

// markOf returns the decimal mark that a cell proves, or 0: 0,5 and 1.234,5
// prove a comma, where 1,234 and 12 prove nothing.
func markOf(cell string) byte {
	if !strings.ContainsAny(cell, ".,") {
		return 0
	}
	f, ok := takeApart(cell)
	_, byPoint := f.plain('.')
	_, byComma := f.plain(',')
	switch {
	case !ok || byPoint == byComma:
		return 0
	case byPoint:
		return '.'
	}
	return ','
}

// findMarks gives each column the decimal mark that its first cells prove, or
// else the one that the other columns agree on. A column without any comma has
// a point, unless semicolons or other columns suggest a comma locale.
func (t *Table) findMarks() {
	const cellsSeen = 200_000
	t.marks = make([]byte, t.width)
	commas := make([]bool, t.width)
	if t.separator != ',' || strings.Contains(t.text, `"`) {
		var cells []string
		for _, r := range t.rows[:min(len(t.rows), cellsSeen/t.width+1)] {
			cells = t.cells(r, cells)
			for field, mark := range t.marks {
				if mark == 0 {
					t.marks[field] = markOf(cells[field])
					commas[field] = commas[field] || strings.Contains(cells[field], ",")
				}
			}
		}
	}
	point, comma := slices.Contains(t.marks, '.'), slices.Contains(t.marks, ',')
	for field, mark := range t.marks {
		switch {
		case mark != 0:
		case point && !comma:
			t.marks[field] = '.'
		case comma && !point && t.Format == Workbook && !commas[field]:
			// 1.234 may be a stored number, or text typed like its neighbours.
		case comma && !point:
			t.marks[field] = ','
		case !commas[field] && t.separator != ';':
			t.marks[field] = '.'
		}
	}
}
