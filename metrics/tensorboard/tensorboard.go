// Package tensorboard writes scalars as TensorBoard's event files.
package tensorboard

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"maps"
	"math/bits"
	"os"
	"path/filepath"
	"slices"
	"time"

	"github.com/quell/quell/internal/wire"
)

// Log is a folder of event files. Each Log adds a file of its own, which tells
// TensorBoard to forget what earlier files say from its first step on: a run
// that is resumed from an older checkpoint shows one curve.
type Log struct {
	Dir  string
	path string // empty before the first scalars
}

// Fields of tensorboard.Event.
const (
	wallTime    = 1
	stepNumber  = 2
	fileVersion = 3
	summary     = 5
	sessionLog  = 7
)

// Add appends a point to each curve that has a tag, such as "train/loss", in
// scalars. They are in the file when it returns.
func (l *Log) Add(step int, scalars map[string]float64) error {
	now := time.Now()
	event := func() wire.Message {
		return wire.Message{}.Double(wallTime, float64(now.UnixMicro())/1e6).Int(stepNumber, step)
	}
	var records []byte
	if l.path == "" {
		if err := os.MkdirAll(l.Dir, 0o777); err != nil {
			return err
		}
		// TensorBoard reads files in the order of their names.
		l.path = filepath.Join(l.Dir, fmt.Sprintf("events.out.tfevents.%d.%09d.quell", now.Unix(), now.Nanosecond()))
		const status, start = 1, 1
		records = appendRecord(records, event().Text(fileVersion, "brain.Event:2"))
		records = appendRecord(records, event().Bytes(sessionLog, wire.Message{}.Int(status, start)))
	}
	var values wire.Message
	for _, name := range slices.Sorted(maps.Keys(scalars)) {
		const value, tag, simpleValue = 1, 1, 2
		values = values.Bytes(value, wire.Message{}.Text(tag, name).Float(simpleValue, float32(scalars[name])))
	}
	file, err := os.OpenFile(l.path, os.O_WRONLY|os.O_APPEND|os.O_CREATE, 0o666)
	if err == nil {
		_, err = file.Write(appendRecord(records, event().Bytes(summary, values)))
		err = errors.Join(err, file.Close())
	}
	if err != nil {
		l.path = "" // a reader stops at a torn record
	}
	return err
}

// appendRecord frames an event as a TFRecord: its length and its bytes, each
// followed by a masked checksum.
func appendRecord(records, event []byte) []byte {
	for _, part := range [][]byte{binary.LittleEndian.AppendUint64(nil, uint64(len(event))), event} {
		sum := crc32.Checksum(part, crc32.MakeTable(crc32.Castagnoli))
		records = binary.LittleEndian.AppendUint32(append(records, part...), bits.RotateLeft32(sum, -15)+0xa282ead8)
	}
	return records
}
