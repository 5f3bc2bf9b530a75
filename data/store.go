package data

import (
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"os"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

// storeMagic ends a cache file. Its number changes with the layout, and with
// anything that changes decoded pixels.
const storeMagic = "quellc02"

var (
	castagnoli = crc32.MakeTable(crc32.Castagnoli)
	errDamaged = errors.New("its checksum does not match")
)

// record describes one cached image. It has no padding, and is stored as it
// lies in memory.
type record struct {
	Stamp    Sum
	Content  Sum
	Offset   int64
	Sums     [3]uint64 // of each channel's values
	Squares  [3]uint64
	CRC      uint32
	Channels uint32 // 1 if the image is grey, whatever the rest of the set is
}

// trailer follows the pixels and then the records of a cache file.
type trailer struct {
	Count uint32
	CRC   uint32 // of the records
	Magic [len(storeMagic)]byte
}

// store is an open cache file. Reads go through the page cache, so a set that
// fits in memory stays there and a larger one needs none.
type store struct {
	file    *os.File
	records []record
	area    int // pixels in an image
}

func openStore(path string, area int) (*store, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	s := &store{file: file, area: area}
	if err := s.readRecords(); err != nil {
		return nil, errors.Join(err, file.Close())
	}
	return s, nil
}

func (s *store) readRecords() error {
	var t [1]trailer
	end, err := s.file.Seek(-int64(binary.Size(t)), io.SeekEnd)
	if err != nil {
		return err
	}
	if _, err := io.ReadFull(s.file, kernels.AsBytes(t[:])); err != nil {
		return err
	}
	start := end - int64(t[0].Count)*int64(binary.Size(record{}))
	if string(t[0].Magic[:]) != storeMagic || start < 0 {
		return errDamaged
	}
	s.records = make([]record, t[0].Count)
	return s.readChecked(kernels.AsBytes(s.records), start, t[0].CRC)
}

func writeRecords(file *os.File, offset int64, records []record) error {
	index := kernels.AsBytes(records)
	if _, err := file.WriteAt(index, offset); err != nil {
		return err
	}
	t := []trailer{{Count: uint32(len(records)), CRC: crc32.Checksum(index, castagnoli), Magic: [8]byte([]byte(storeMagic))}}
	_, err := file.WriteAt(kernels.AsBytes(t), offset+int64(len(index)))
	return err
}

func (s *store) readChecked(dst []byte, offset int64, crc uint32) error {
	if _, err := s.file.ReadAt(dst, offset); err != nil {
		return err
	}
	if crc32.Checksum(dst, castagnoli) != crc {
		return errDamaged
	}
	return nil
}

// read fills dst, which may be grey or RGB, with the image of r.
func (s *store) read(dst []uint8, r *record) error {
	size := s.area * int(r.Channels)
	if size == len(dst) {
		return s.explain(s.readChecked(dst, r.Offset, r.CRC))
	}
	// Grey widens in place. Colour among grey, which allocates, is never training data.
	stored := dst[len(dst)-s.area:]
	if size > len(dst) {
		stored = make([]uint8, size)
	}
	err := s.readChecked(stored, r.Offset, r.CRC)
	picture.Convert(dst, stored)
	return s.explain(err)
}

func (s *store) explain(err error) error {
	if errors.Is(err, errDamaged) || errors.Is(err, io.EOF) {
		_ = os.Remove(s.file.Name())
		return fmt.Errorf("the image cache %s was damaged (%w): run the command again to rebuild it", s.file.Name(), err)
	}
	return err
}

// describe returns the record of an RGB image, and its pixels as they are
// stored. It packs a grey image in place.
func describe(rgb []uint8) (record, []uint8) {
	r := record{Channels: 1}
	for i := 0; i < len(rgb) && r.Channels == 1; i += 3 {
		if p := rgb[i : i+3]; p[0] != p[1] || p[1] != p[2] {
			r.Channels = 3
		}
	}
	if r.Channels == 1 {
		for i := range len(rgb) / 3 {
			rgb[i] = rgb[3*i]
		}
		rgb = rgb[:len(rgb)/3]
	}
	var sum, squares uint64
	for c := range 3 {
		if step := int(r.Channels); c < step {
			sum, squares = 0, 0
			for i := c; i < len(rgb); i += step {
				v := uint64(rgb[i])
				sum, squares = sum+v, squares+v*v
			}
		}
		r.Sums[c], r.Squares[c] = sum, squares
	}
	r.CRC = crc32.Checksum(rgb, castagnoli)
	return r, rgb
}
