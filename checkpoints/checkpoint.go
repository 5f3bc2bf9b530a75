package checkpoints

import (
	"bytes"
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"maps"
	"os"
	"slices"
)

// Version is the format that [Checkpoint.Encode] writes, and the newest that
// [Decode] reads.
const Version = 1

// A file is: magic, version (uint32), header length (uint32), the JSON header,
// the blocks in the header's order, and the CRC-32C of all that (uint32).
// Integers are little-endian.
const (
	magic      = "QUELLCKP"
	prefixSize = len(magic) + 8
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	// ErrDamaged marks a file that is cut short, altered or no checkpoint.
	ErrDamaged = errors.New("damaged checkpoint")
	// ErrTooNew marks an intact file in a format later than [Version].
	ErrTooNew = errors.New("checkpoint from a newer release")
)

// Checkpoint is the saved state of a computation.
type Checkpoint struct {
	State  json.RawMessage   // whatever is small
	Blocks map[string][]byte // whatever is large, such as weights
}

type header struct {
	State  json.RawMessage `json:"state"`
	Blocks []blockEntry    `json:"blocks"`
}

type blockEntry struct {
	Name  string `json:"name"`
	Bytes int    `json:"bytes"`
}

// Encode writes the checkpoint without copying its blocks.
func (c Checkpoint) Encode(w io.Writer) error {
	head := header{State: c.State}
	var blocks [][]byte
	for _, name := range slices.Sorted(maps.Keys(c.Blocks)) {
		head.Blocks = append(head.Blocks, blockEntry{name, len(c.Blocks[name])})
		blocks = append(blocks, c.Blocks[name])
	}
	text, err := json.Marshal(head)
	if err != nil {
		return err
	}
	prefix := binary.LittleEndian.AppendUint32([]byte(magic), Version)
	prefix = binary.LittleEndian.AppendUint32(prefix, uint32(len(text)))

	sum := crc32.New(castagnoli)
	both := io.MultiWriter(w, sum)
	for _, part := range append([][]byte{prefix, text}, blocks...) {
		if _, err := both.Write(part); err != nil {
			return err
		}
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum32())
}

// Decode reads what Encode wrote. The blocks share file's memory.
func Decode(file []byte) (Checkpoint, error) {
	if len(file) < prefixSize+crc32.Size || !bytes.HasPrefix(file, []byte(magic)) {
		return Checkpoint{}, fmt.Errorf("%w: it does not start like one", ErrDamaged)
	}
	body, trailer := file[:len(file)-crc32.Size], file[len(file)-crc32.Size:]
	if crc32.Checksum(body, castagnoli) != binary.LittleEndian.Uint32(trailer) {
		return Checkpoint{}, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	if version := binary.LittleEndian.Uint32(body[len(magic):]); version > Version {
		return Checkpoint{}, fmt.Errorf("%w (format %d, but this one reads up to %d): upgrade Quell", ErrTooNew, version, Version)
	}
	length, rest := int64(binary.LittleEndian.Uint32(body[len(magic)+4:])), body[prefixSize:]
	var head header
	if length > int64(len(rest)) || json.Unmarshal(rest[:length], &head) != nil {
		return Checkpoint{}, fmt.Errorf("%w: its header cannot be read", ErrDamaged)
	}
	rest = rest[length:]
	c := Checkpoint{State: head.State, Blocks: map[string][]byte{}}
	for _, block := range head.Blocks {
		if block.Bytes < 0 || block.Bytes > len(rest) {
			return Checkpoint{}, fmt.Errorf("%w: block %q does not fit in it", ErrDamaged, block.Name)
		}
		c.Blocks[block.Name], rest = rest[:block.Bytes:block.Bytes], rest[block.Bytes:]
	}
	return c, nil
}

// Read decodes the file at path.
func Read(path string) (Checkpoint, error) {
	file, err := os.ReadFile(path)
	if err != nil {
		return Checkpoint{}, err
	}
	c, err := Decode(file)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}
