package table

import (
	"bufio"
	"bytes"
	"errors"
	"fmt"
	"io"
	"os"
	"strings"

	"github.com/klauspost/compress/gzip"
	"golang.org/x/text/encoding"
	"golang.org/x/text/encoding/unicode"
	"golang.org/x/text/transform"
)

const (
	gzipMagic = "\x1f\x8b"
	zipMagic  = "PK\x03\x04"
	oleMagic  = "\xd0\xcf\x11\xe0" // .xls, and workbooks with a password

	readBuffer = 1 << 16
)

// Read reads the table at path. "book.xlsx#Name" picks a sheet of a workbook,
// and "-" is standard input.
func Read(path string) (*Table, error) {
	if path == "-" {
		return Parse("standard input", os.Stdin)
	}
	name, sheet := splitSheet(path)
	file, err := os.Open(name)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read
	info, err := file.Stat()
	switch {
	case err != nil:
		return nil, err
	case info.IsDir():
		return nil, fmt.Errorf("%s is a folder: give a CSV, TSV, xlsx or LIBSVM file", path)
	case info.Size() > MaxBytes:
		return nil, tooLarge(path)
	}
	return parse(path, sheet, file, int(info.Size()))
}

// File returns the file that [Read] opens for path.
func File(path string) string {
	name, _ := splitSheet(path)
	return name
}

func splitSheet(path string) (file, sheet string) {
	if _, err := os.Stat(path); err != nil {
		for i := range len(path) {
			if path[i] == '#' && strings.HasSuffix(strings.ToLower(path[:i]), ".xlsx") {
				return path[:i], path[i+1:]
			}
		}
	}
	return path, ""
}

// Parse is [Read] from a stream. Messages call it by name.
func Parse(name string, r io.Reader) (*Table, error) { return parse(name, "", r, 0) }

func tooLarge(path string) error {
	return fmt.Errorf("%s is past the limit of 2 GiB for a table: split it, or leave out columns", path)
}

func parse(path, sheet string, r io.Reader, size int) (*Table, error) {
	source := bufio.NewReaderSize(r, readBuffer)
	if startsWith(source, gzipMagic) {
		unzipped, err := gzip.NewReader(source)
		if err != nil {
			return nil, fmt.Errorf("%s: %w", path, err)
		}
		const usualRatio = 3
		source, size = bufio.NewReaderSize(unzipped, readBuffer), min(usualRatio*size, MaxBytes)
	}
	switch {
	case startsWith(source, zipMagic):
		return parseWorkbook(path, sheet, source)
	case startsWith(source, oleMagic):
		return nil, fmt.Errorf("%s is an .xls workbook, or has a password: save it as plain .xlsx or as CSV", path)
	}

	var text strings.Builder
	text.Grow(size)
	_, err := io.Copy(&text, io.LimitReader(transform.NewReader(source, unicode.BOMOverride(encoding.UTF8Validator)), MaxBytes))
	t := &Table{Path: path, text: text.String()}
	switch {
	case errors.Is(err, encoding.ErrInvalidUTF8):
		return nil, fmt.Errorf("%s: line %d is not UTF-8 text: save the table as \"CSV UTF-8\" or as .xlsx", path, strings.Count(t.text, "\n")+1)
	case err != nil:
		return nil, fmt.Errorf("reading %s: %w", path, err)
	case len(t.text) == MaxBytes:
		return nil, tooLarge(path)
	case strings.Contains(t.text[:min(len(t.text), readBuffer)], "\x00"):
		return nil, fmt.Errorf("%s holds zero bytes, which no table does: save it as \"CSV UTF-8\" or as .xlsx", path)
	case looksSparse(t.text):
		err = t.indexSparse()
	default:
		t.separator = findSeparator(t.text)
		err = t.indexDelimited()
	}
	if err != nil {
		return nil, err
	}
	return t, nil
}

func startsWith(r *bufio.Reader, magic string) bool {
	head, _ := r.Peek(len(magic)) // an error comes up again on reading
	return bytes.Equal(head, []byte(magic))
}
