package picture

import (
	"encoding/binary"
	"slices"
	"sync/atomic"
)

const (
	shortBits = 11  // in the longest code that one look-up finds
	overrun   = 512 // more bytes than one block can take
)

// code is a Huffman code's meaning.
type code struct {
	total   uint8 // bits in the code and the value after it
	advance uint8 // coefficients that it passes, in a sequential block
	length  uint8
	symbol  uint8
}

func newCode(length int, symbol uint8) code {
	c := code{total: uint8(length) + symbol&15, advance: symbol>>4 + 1, length: uint8(length), symbol: symbol}
	if symbol&15 == 0 && symbol>>4 != longestRun {
		c.advance = 64
	}
	return c
}

// huffman is a canonical code. Those of one length are consecutive numbers.
type huffman struct {
	short      [1 << shortBits]code // by the next bits; zero if the code is longer
	definition []uint8              // 16 counts, then the symbols
	ends       [17]int              // by length: the number after the last code
	offsets    [17]int              // by length: from a code to its place among the symbols
}

// recentHuffmans spares the making of tables, which takes longer than a small
// image's pixels. Most files have the same few.
var recentHuffmans [2][4]atomic.Pointer[huffman]

// newHuffman takes how many codes have each length from 1 to 16, then their
// symbols, then anything. It returns nil if there is no such code.
func newHuffman(definition []uint8) *huffman {
	counts, symbols := definition[:16], definition[16:]
	h, next, taken := new(huffman), 0, 0
	for i, count := range counts {
		length := i + 1
		h.ends[length], h.offsets[length] = next+int(count), taken-next
		if taken += int(count); taken > len(symbols) || h.ends[length] > 1<<length {
			return nil
		}
		for ; length <= shortBits && next < h.ends[length]; next++ {
			c, places := newCode(length, symbols[next+h.offsets[length]]), h.short[next<<(shortBits-length):][:1<<(shortBits-length)]
			for j := range places {
				places[j] = c
			}
		}
		next = 2 * h.ends[length]
	}
	h.definition = slices.Clone(definition[:16+taken])
	return h
}

// coded is a stream of bits. It may be read past its end for the length of a block.
type coded struct {
	bytes   []byte
	at, end uint // in bits
	damaged bool
}

// window returns at least 57 bits, from the top down.
func window(data []byte, at uint) uint64 {
	return binary.BigEndian.Uint64(data[at>>3:at>>3+8]) << (at & 7)
}

// long looks up a code of more than shortBits.
func (c *coded) long(h *huffman, head uint64) code {
	for length := shortBits + 1; length <= 16; length++ {
		if number := int(head >> (64 - length)); number < h.ends[length] {
			return newCode(length, h.definition[16+number+h.offsets[length]])
		}
	}
	c.damaged = true
	return newCode(1, 0)
}

func (c *coded) symbol(h *huffman) uint {
	head := window(c.bytes, c.at)
	found := h.short[head>>(64-shortBits)]
	if found.length == 0 {
		found = c.long(h, head)
	}
	c.at += uint(found.length)
	return uint(found.symbol)
}

func (c *coded) take(size uint) uint64 {
	c.at += size
	return window(c.bytes, c.at-size) >> (64 - size)
}

func (c *coded) signed(size uint) int16 {
	c.at += size
	return extend(window(c.bytes, c.at-size), size)
}

// extend returns the value in the top bits of head. It is negative if the first is 0.
func extend(head uint64, size uint) int16 {
	negative := ^(int64(head) >> 63)
	return int16(int64((head^uint64(negative))>>1>>((63-size)&63)) ^ negative - negative)
}
