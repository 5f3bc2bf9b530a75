package table

import (
	"bytes"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strconv"
	"strings"
	"testing"

	"github.com/klauspost/compress/gzip"
	"github.com/xuri/excelize/v2"
	"golang.org/x/text/encoding/unicode"
	"pgregory.net/rapid"
)

func numbers(text string, names ...string) (*Table, []float64, error) {
	t, err := Parse("t.csv", strings.NewReader(text))
	if err != nil {
		return nil, nil, err
	}
	columns, err := t.Columns(names...)
	if err != nil {
		return nil, nil, err
	}
	values, err := t.Matrix(columns)
	return t, values, err
}

func zipped(text string) string {
	var b bytes.Buffer
	w := gzip.NewWriter(&b)
	_, _ = w.Write([]byte(text))
	_ = w.Close()
	return b.String()
}

const plain = "a,b,c\n1.5,-2,1234.5\n0.25,4,6\n7,8,9\n"

func spellings() map[string]string {
	wide, _ := unicode.UTF16(unicode.LittleEndian, unicode.UseBOM).NewEncoder().String(strings.ReplaceAll(plain, ",", "\t"))
	return map[string]string{
		"plain":             plain,
		"gzip":              zipped(plain),
		"byte-order mark":   "\ufeff" + plain,
		"UTF-16":            wide,
		"CRLF":              strings.ReplaceAll(plain, "\n", "\r\n"),
		"CR":                strings.ReplaceAll(plain, "\n", "\r"),
		"pipes":             strings.ReplaceAll(plain, ",", " | "),
		"aligned":           "  a     b  c\n  1.5  -2  1234.5\n 0.25   4  6\n 7 8 9\n",
		"decimal commas":    "sep=;\na;b;c\n1,5;-2;1.234,5\n0,25;4;6\n7;8;9",
		"quoted commas":     "a,b,c\n\"1,5\",-2,\"1234,5\"\n\"0,25\",4,6\n7,8,9\n",
		"formatted":         "a,b,c\n150%,(2),\"$1,234.50\"\n.25,+4,6e0\n7.,8,9\n",
		"names":             " C ,\"A\n\",b\n1234.5,1.5,−2\n6,0.25,4\n9,7,8\n",
		"title":             "Results, May\nRows:,3\n\n" + plain,
		"margins":           ",Results,,,\n,,,,\n,a,b,c,\n,1.5,-2,1234.5,\n,,,,\n,0.25,4,6,\n,7,8,9,\n",
		"footer":            plain + "\nExported on 2 May\nPage 1\n",
		"totals":            "id,a,b,c\np,1.5,-2,1234.5\nq,0.25,4,6\naverage,7,8,9\nTotal,8.75,10,1249.5\n",
		"comments, repeats": "# made by hand, twice, or, more\na,b,c\n1.5,-2,1234.5\n# later\na,b,c\n0.25,4,6\n7,8,9\n",
		"row names":         ",a,b,c,note\n0,1.5,-2,1234.5,5\" pipe\n1,0.25,4,6,\"x,\n\"\"y\"\"\"\n2,7,8,9\n",
	}
}

var want = []float64{1.5, -2, 1234.5, 0.25, 4, 6, 7, 8, 9}

func TestSpellingsOfOneTable(t *testing.T) {
	for name, text := range spellings() {
		if _, got, err := numbers(text, "a", "b", "c"); err != nil || !slices.Equal(got, want) {
			t.Errorf("%s: got %v, %v", name, got, err)
		}
	}
}

func TestWhatIsPassedOverIsNoted(t *testing.T) {
	for name, notes := range map[string]int{"plain": 0, "margins": 1, "row names": 1, "title": 1, "footer": 1, "totals": 1, "comments, repeats": 2} {
		if table, _, _ := numbers(spellings()[name]); len(table.Notes) != notes {
			t.Errorf("%s: notes %q", name, table.Notes)
		}
	}
}

func TestOtherLayouts(t *testing.T) {
	for _, c := range []struct {
		text, names string
		want        []float64
	}{
		{"1,2,cat\n3,4,cat\n", "x1 x2", []float64{1, 2, 3, 4}},
		{"400,410,label\n3,4,cat\n", "410", []float64{4}},
		{"v\n1,5\n2,25\n", "v", []float64{1.5, 2.25}},
		{"v;w\n1.234;0,5\n", "v", []float64{1234}},
		{"v,V\n1,2\n", "V v", []float64{2, 1}},
		{"v,w\n", "w", nil},
		{"# c\n+1 1:0.5 3:2 # d\n-1\n2 qid:4 2:1e2\n", "y x1 x2 x3 x9", []float64{1, .5, 0, 2, 0, -1, 0, 0, 0, 0, 2, 0, 100, 0, 0}},
		{"1 0:5 1:6\n", "x0 x1", []float64{5, 6}},
	} {
		if _, got, err := numbers(c.text, strings.Fields(c.names)...); err != nil || !slices.Equal(got, c.want) {
			t.Errorf("%q: got %v, %v", c.text, got, err)
		}
	}
}

func TestErrorsNameThePlace(t *testing.T) {
	for text, want := range map[string]string{
		"a,b\n1,2\n\n3,\n":              `row 2 (line 4), column "b": the value is missing`,
		"a,b\n1,2\n3\n":                 `row 2 (line 3), column "b": the value is missing`,
		"a,b\n1,NaN\n":                  `column "b": the value is missing ("NaN")`,
		"a,b\n1,2\noops,4\n":            `row 2 (line 3), column "a": "oops" is not a number`,
		"a,b\n1,inf\n":                  `"inf" is not a number`,
		"a,b\n1,1e999\n":                `"1e999" is too large`,
		"a\tb\n1,234\t2\n":              `"1,234" may have a decimal mark or a thousands separator`,
		"a;b\n1,5;2\n2.5;3\n":           `"2.5" has another decimal mark`,
		"a,b\n1,2\n1,2\n1,5,2\n":        `row 3 (line 4): "2" is past the last of the 2 columns`,
		"a,b\n1,\"2\n3,4\n":             "line 2 opens a quote",
		"a,b,b\n1,2,3\n":                `columns 2 and 3 are both named "b"`,
		"a,c\n1,2\n":                    `no column "b": its columns are a, c`,
		"a,b\n1,caf\xe9\n":              "line 2 is not UTF-8",
		"\n\n":                          "is empty",
		"1 1:2\n1 1:2 1:3\n":            "row 2 (line 2): feature 1 is given twice",
		"1 1:2\n1 1:2 x\n":              `"x" is not INDEX:VALUE`,
		"1 9999999:2\n":                 "past the limit",
		zipped(plain)[:30]:              "unexpected EOF",
		strings.Repeat("a,", 1e5) + "b": "limit of 100000 columns",
	} {
		if _, _, err := numbers(text, "a", "b"); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("%.40q: got %v, want %s", text, err, want)
		}
	}
}

func TestGaps(t *testing.T) {
	table, _, _ := numbers("a,b,c\n1,,x\n2,NA,y\n3,4,5\n")
	got, err := table.FloatsOrNaN(1)
	if err != nil || fmt.Sprint(got) != "[NaN NaN 4]" || !slices.Equal(table.Numeric(), []bool{true, true, false}) {
		t.Errorf("got %v, %v, numeric %v", got, err, table.Numeric())
	}
}

func TestWorkbook(t *testing.T) {
	book := excelize.NewFile()
	_ = book.SetCellValue("Sheet1", "A1", "Read me")
	_, _ = book.NewSheet("Data")
	for cell, row := range map[string][]any{"B1": {"Title"}, "B3": {"a", "b", "c", "long\nnote"}, "B4": {1.5, -2, 1234.5}, "B5": {0.25, "4", 6}, "B7": {7, 8, 9, "x"}} {
		_ = book.SetSheetRow("Data", cell, &row)
	}
	path := filepath.Join(t.TempDir(), "book.xlsx")
	if err := book.SaveAs(path); err != nil {
		t.Fatal(err)
	}
	for _, path := range []string{path, path + "#data"} {
		table, err := Read(path)
		if err != nil {
			t.Fatal(err)
		}
		if got, err := table.Matrix([]int{0, 1, 2}); err != nil || !slices.Equal(got, want) {
			t.Errorf("got %v, %v", got, err)
		}
		if _, err := table.FloatsOrNaN(3); err == nil || !strings.Contains(err.Error(), "row 3 (sheet row 7)") {
			t.Errorf("got %v", err)
		}
	}
	if _, err := Read(path + "#other"); err == nil || !strings.Contains(err.Error(), "Sheet1, Data") {
		t.Errorf("got %v", err)
	}
}

func TestWrittenTablesReadBack(t *testing.T) {
	cell := rapid.StringOfN(rapid.RuneFrom([]rune("=+-@'\",;#\t\n a1é")), 0, 6, -1)
	for seed := range 300 {
		texts := rapid.SliceOfN(cell, 1, 8).Example(seed)
		values := rapid.SliceOfN(rapid.Float64(), len(texts), len(texts)).Example(seed)
		var b strings.Builder
		w := NewWriter(&b, "=text", "value")
		for i, text := range texts {
			w.Text(text)
			w.Float(values[i])
			w.EndRow()
		}
		_ = w.Flush()
		table, got, err := numbers(b.String(), "value")
		if err != nil || !slices.Equal(got, values) || table.Names[0] != "=text" || !slices.Equal(table.Texts(0), texts) {
			t.Fatalf("%q, %v came back from %q as %v, %v", texts, values, b.String(), got, err)
		}
	}
}

func TestNumbersAreRoundedAsStrconvDoes(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for range 100_000 {
		digits := strconv.FormatUint(random.Uint64()>>random.IntN(24), 10)
		point := random.IntN(len(digits) + 1)
		text := []string{"", "-"}[random.IntN(2)] + digits[:point] + "." + digits[point:] + []string{"", "e-3", "E+02", "e30"}[random.IntN(4)]
		want, _ := strconv.ParseFloat(text, 64)
		for _, mark := range []byte(".,") {
			if got, err := parseNumber(strings.Replace(text, ".", string(mark), 1), mark); err != nil || got != want {
				t.Fatalf("%s with %c: got %v, %v", text, mark, got, err)
			}
		}
	}
}

func FuzzParse(f *testing.F) {
	for _, text := range spellings() {
		f.Add(text)
	}
	f.Add("+1 1:0.5 3:2\n-1 0:1\n")
	f.Fuzz(func(t *testing.T, text string) {
		table, err := Parse("f", strings.NewReader(text))
		if err != nil {
			return
		}
		for column := range min(len(table.Numeric()), 20) {
			values, err := table.Floats(column)
			if len(table.Texts(column)) != table.Rows() || err == nil && slices.ContainsFunc(values, func(v float64) bool { return math.IsNaN(v - v) }) {
				t.Errorf("column %d: %v", column, values)
			}
		}
	})
}

func Example() {
	t, _ := Parse("beams.csv", strings.NewReader("Beams, May\n\nName;Length\n=A1;1,5\nB2;1.200,25\n"))
	length, _ := t.Column("length")
	lengths, _ := t.Floats(length)

	w := NewWriter(os.Stdout, "name", "length")
	for row, name := range t.Texts(0) {
		w.Text(name)
		w.Float(lengths[row])
		w.EndRow()
	}
	_ = w.Flush()
	// Output:
	// name,length
	// '=A1,1.5
	// B2,1200.25
}

// BenchmarkRead reads every column of the numeric table named by QUELL_TABLE.
func BenchmarkRead(b *testing.B) {
	path := os.Getenv("QUELL_TABLE")
	if path == "" {
		b.Skip("QUELL_TABLE names no table")
	}
	for b.Loop() {
		table, err := Read(path)
		if err != nil {
			b.Fatal(err)
		}
		columns, _ := table.Columns(table.Names...)
		if _, err := table.Matrix(columns); err != nil {
			b.Fatal(err)
		}
	}
}
