package train

import (
	"bufio"
	"bytes"
	"os"
)

// readWeightsFile returns the content of a safetensors file. Of any other file,
// which may be a whole archive given by mistake, it returns only enough for the
// parser to refuse.
func readWeightsFile(path string) ([]byte, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	defer func() { _ = file.Close() }() // only read
	info, err := file.Stat()
	if err != nil {
		return nil, err
	}
	// The header's length, which is below 2³², is followed by a JSON object.
	reader := bufio.NewReader(file)
	if start, err := reader.Peek(9); err == nil && string(start[4:]) != "\x00\x00\x00\x00{" {
		return start, nil
	}
	content := bytes.NewBuffer(make([]byte, 0, info.Size()+bytes.MinRead))
	_, err = content.ReadFrom(reader)
	return content.Bytes(), err
}
