package micro

import (
	"math"
	"unsafe"
)

// Pool reduces Outputs windows of one size.
type Pool struct {
	X Grid
	Y Strided
	// Index receives the uint16 position of each maximum, in whole vectors.
	Index             Strided
	Outputs, Channels int
	Rows, Cols        int
	Scale             float32 // of the sum, to make it the average
}

func (p *Pool) at(o, row, col, c int) float32 {
	return *float(unsafe.Add(p.X.At, o*p.X.Next+row*p.X.Row+col*p.X.Col), 4*c)
}

func maxPool(p *Pool) {
	for o := range p.Outputs {
		for c := range p.Channels {
			best, position := p.at(o, 0, 0, c), 0
			for row := range p.Rows {
				for col := range p.Cols {
					if v := p.at(o, row, col, c); v > best || math.IsNaN(float64(v)) {
						best, position = v, row*p.Cols+col
					}
				}
			}
			*float(p.Y.Row(o), 4*c) = best
			Slice[uint16](p.Index.Row(o), p.Channels)[c] = uint16(position)
		}
	}
}

func averagePool(p *Pool) {
	for o := range p.Outputs {
		for c := range p.Channels {
			var sum float32
			for row := range p.Rows {
				for col := range p.Cols {
					sum += p.at(o, row, col, c)
				}
			}
			*float(p.Y.Row(o), 4*c) = sum * p.Scale
		}
	}
}
