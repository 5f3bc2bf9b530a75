package table

import (
	"bufio"
	"bytes"
	"encoding/json"
	"io"
)

// WriteJSON writes a list of objects that all have the same keys, one on each line.
// It asks for a row's values as it writes them, so its memory does not grow with rows.
func WriteJSON(w io.Writer, keys []string, rows int, values func(row int) []any) error {
	var line bytes.Buffer
	encoder := json.NewEncoder(&line)
	encoder.SetEscapeHTML(false)
	add := func(before string, value any) error {
		line.WriteString(before)
		err := encoder.Encode(value)
		if err == nil {
			line.Truncate(line.Len() - 1) // the encoder's line break
		}
		return err
	}
	leads, before := make([]string, len(keys)), ""
	for i, key := range keys {
		_ = add(before, key) // any string can be encoded
		leads[i], before = line.String()+": ", ", "
		line.Reset()
	}

	out := bufio.NewWriterSize(w, readBuffer)
	line.WriteByte('[')
	for row := range rows {
		if row > 0 {
			line.WriteByte(',')
		}
		line.WriteString("\n  {")
		for i, value := range values(row) {
			if err := add(leads[i], value); err != nil {
				return err
			}
		}
		line.WriteByte('}')
		if _, err := line.WriteTo(out); err != nil {
			return err
		}
	}
	line.WriteString("\n]\n")
	_, _ = line.WriteTo(out) // bufio keeps the error
	return out.Flush()
}
