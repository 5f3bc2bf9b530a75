package micro

import (
	"math"
	"unsafe"

	"github.com/quell/quell/kernels"
)

// Warp samples one row of pixels from a uint8 image, as [kernels.Augment]
// defines its clean values.
type Warp struct {
	Image Grid // Col is also the number of channels
	// Planes receives a float32 row for each channel, in whole vectors.
	Planes      Strided
	Pixels      int
	X, DX, MaxX float32 // pixel i is read at X + i·DX, limited to [0, MaxX]
	Y, DY, MaxY float32
	Gain, Shift float32 // Gain includes the division by 255
}

func warp(a *Warp) {
	for i := range a.Pixels {
		x, y := limit(a.X+float32(i)*a.DX, a.MaxX), limit(a.Y+float32(i)*a.DY, a.MaxY)
		left, top := int(x), int(y)
		right, bottom := min(left+1, int(a.MaxX)), min(top+1, int(a.MaxY))
		for c := range a.Image.Col {
			across := func(row int) float32 {
				pixels := Slice[uint8](unsafe.Add(a.Image.At, row*a.Image.Row), a.Image.Row)
				return lerp(float32(pixels[left*a.Image.Col+c]), float32(pixels[right*a.Image.Col+c]), x-float32(left))
			}
			*float(a.Planes.Row(c), 4*i) = limit(a.Gain*lerp(across(top), across(bottom), y-float32(top))+a.Shift, 1)
		}
	}
}

func lerp(a, b, t float32) float32 { return a + t*(b-a) }

// limit moves x into [0, most]. NaN becomes 0, so that it cannot be an address.
func limit(x, most float32) float32 {
	if x > 0 {
		return min(x, most)
	}
	return 0
}

// Noise corrupts and clips the planes that [Warp] wrote, as [kernels.Noise] says.
type Noise struct {
	Planes           Strided // with room for kernels.MaxImageChannels
	Pixels, Channels int
	// Pixel i has the counter First + (i + Phase)>>Grain.
	First, Phase, Grain uint32
	Key                 [2]uint32
	Level               float32
}

func (n *Noise) corrupt(change func(v float32, u [4]float32, c int) float32) {
	for i := range n.Pixels {
		var u [4]float32
		for j, word := range kernels.Philox(n.Key, [4]uint32{n.First + (uint32(i)+n.Phase)>>n.Grain}) {
			u[j] = kernels.Unit(word)
		}
		for c := range n.Channels {
			v := float(n.Planes.Row(c), 4*i)
			*v = limit(change(*v, u, c), 1)
		}
	}
}

func gaussian(n *Noise) {
	n.corrupt(func(v float32, u [4]float32, c int) float32 {
		wave := math.Cos(2*math.Pi*float64(u[c|1]) - float64(c&1)*math.Pi/2)
		return v + n.Level*float32(math.Sqrt(-2*math.Log(float64(u[c&2])))*wave)
	})
}

func uniform(n *Noise) {
	n.corrupt(func(v float32, u [4]float32, c int) float32 { return v + n.Level*(2*u[c]-1) })
}

func pepper(n *Noise) {
	n.corrupt(func(v float32, u [4]float32, _ int) float32 {
		switch {
		case u[0] >= n.Level:
			return v
		case u[1] < 0.5:
			return 1
		}
		return 0
	})
}
