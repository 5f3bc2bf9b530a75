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
	"syscall"
)

// Version is the format that [Draft.Encode] writes, and the newest that
// [Decode] reads.
const Version = 1

// A file is: magic, version, the blocks, their JSON index, its length, and the
// CRC-32C of all that. Integers are little-endian words.
const (
	magic    = "QUELLCKP"
	wordSize = 4
)

var castagnoli = crc32.MakeTable(crc32.Castagnoli)

var (
	// ErrDamaged marks a file that is cut short, altered or no checkpoint.
	ErrDamaged = errors.New("damaged checkpoint")
	// ErrTooNew marks an intact file in a format later than [Version].
	ErrTooNew = errors.New("checkpoint from a newer release")
)

// Draft is a checkpoint to be written. Its blocks are streamed, so that large
// ones need no second copy in memory.
type Draft struct {
	State  any // whatever is small, as JSON
	Blocks map[string]func(io.Writer) error
}

// Checkpoint is a [Draft] read back.
type Checkpoint struct {
	State  json.RawMessage
	Blocks map[string][]byte
}

type index struct {
	State  json.RawMessage `json:"state"`
	Blocks []blockEntry    `json:"blocks"`
}

type blockEntry struct {
	Name  string `json:"name"`
	Bytes int    `json:"bytes"`
}

// byteCount is a writer that only counts.
type byteCount int

func (n *byteCount) Write(p []byte) (int, error) {
	*n += byteCount(len(p))
	return len(p), nil
}

// Encode writes the checkpoint file.
func (d Draft) Encode(w io.Writer) error {
	state, err := json.Marshal(d.State)
	if err != nil {
		return err
	}
	sum := crc32.New(castagnoli)
	summed := io.MultiWriter(w, sum)
	if _, err := summed.Write(binary.LittleEndian.AppendUint32([]byte(magic), Version)); err != nil {
		return err
	}
	contents := index{State: state}
	for _, name := range slices.Sorted(maps.Keys(d.Blocks)) {
		var size byteCount
		if err := d.Blocks[name](io.MultiWriter(summed, &size)); err != nil {
			return err
		}
		contents.Blocks = append(contents.Blocks, blockEntry{name, int(size)})
	}
	text, err := json.Marshal(contents)
	if err != nil {
		return err
	}
	if _, err := summed.Write(binary.LittleEndian.AppendUint32(text, uint32(len(text)))); err != nil {
		return err
	}
	return binary.Write(w, binary.LittleEndian, sum.Sum32())
}

// Decode reads what [Draft.Encode] wrote. The blocks share file's memory.
func Decode(file []byte) (Checkpoint, error) {
	if len(file) < len(magic)+3*wordSize || !bytes.HasPrefix(file, []byte(magic)) {
		return Checkpoint{}, fmt.Errorf("%w: it does not start like one", ErrDamaged)
	}
	body, sum := cutWord(file)
	if crc32.Checksum(body, castagnoli) != sum {
		return Checkpoint{}, fmt.Errorf("%w: its checksum does not match", ErrDamaged)
	}
	if version := binary.LittleEndian.Uint32(body[len(magic):]); version > Version {
		return Checkpoint{}, fmt.Errorf("%w (format %d, but this one reads up to %d): upgrade Quell", ErrTooNew, version, Version)
	}
	body, length := cutWord(body[len(magic)+wordSize:])
	start := int64(len(body)) - int64(length)
	var contents index
	if start < 0 || json.Unmarshal(body[start:], &contents) != nil {
		return Checkpoint{}, fmt.Errorf("%w: its index cannot be read", ErrDamaged)
	}
	body = body[:start]
	c := Checkpoint{State: contents.State, Blocks: map[string][]byte{}}
	for _, block := range contents.Blocks {
		if block.Bytes < 0 || block.Bytes > len(body) {
			return Checkpoint{}, fmt.Errorf("%w: block %q does not fit in it", ErrDamaged, block.Name)
		}
		c.Blocks[block.Name], body = body[:block.Bytes:block.Bytes], body[block.Bytes:]
	}
	return c, nil
}

// cutWord takes the last integer off b.
func cutWord(b []byte) (rest []byte, word uint32) {
	return b[:len(b)-wordSize], binary.LittleEndian.Uint32(b[len(b)-wordSize:])
}

// Read decodes the file at path.
func Read(path string) (Checkpoint, error) {
	file, err := os.ReadFile(path)
	if errors.Is(err, syscall.EIO) { // a bad sector
		return Checkpoint{}, fmt.Errorf("%w: %w", ErrDamaged, err)
	}
	if err != nil {
		return Checkpoint{}, err
	}
	c, err := Decode(file)
	if err != nil {
		return Checkpoint{}, fmt.Errorf("%s: %w", path, err)
	}
	return c, nil
}
