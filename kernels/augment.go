package kernels

// MaxImageChannels is the most channels in an image: one Philox call serves a pixel.
const MaxImageChannels = 4

// Noise is a kind of corruption. With u = Unit of each word of
// Philox(Sample.Key, {Sample.Cell(h, w, W), 0, 0, 0}), it changes channel c of pixel (h, w).
type Noise int32

// The kinds of noise.
const (
	// NoNoise leaves the pixel alone.
	NoNoise Noise = iota
	// Gaussian adds Level·sqrt(-2 ln u[c&2])·f(2π·u[c|1]), where f is the
	// cosine for even c and the sine for odd c.
	Gaussian
	// Uniform adds Level·(2·u[c] - 1).
	Uniform
	// SaltPepper, where u[0] < Level, sets every channel to 1 if u[1] < ½ and
	// to 0 otherwise.
	SaltPepper
)

// Sample says how [Augment] treats one image.
type Sample struct {
	// Warp maps output pixel (h, w) to the source position
	// x = Warp[0]·w + Warp[1]·h + Warp[2], y = Warp[3]·w + Warp[4]·h + Warp[5].
	Warp  [6]float32
	Gain  float32
	Shift float32
	Noise Noise
	Level float32
	Key   [2]uint32
	Grain uint32 // pixels share their noise in squares of side 2^Grain; at most 8
}

// Cell numbers the square that pixel (h, w) of an image so wide lies in. The key
// decides where the squares begin.
func (s Sample) Cell(h, w, width int) uint32 {
	mask := uint32(1)<<s.Grain - 1
	return (uint32(h)+s.Key[0]&mask)>>s.Grain*uint32(width) + (uint32(w)+s.Key[1]&mask)>>s.Grain
}

// Unchanged returns the Sample that only standardises an image.
func Unchanged() Sample { return Sample{Warp: [6]float32{1, 0, 0, 0, 1, 0}, Gain: 1} }

// Augment turns stored images into a network's input. A source position is
// clamped to the image and read bilinearly, giving v on [0, 1]; then, with clip
// limiting to [0, 1]:
//
//	clean  = clip(Gain·v + Shift)
//	Target = (clean - Mean) / Std
//	Input  = (clip(noise(clean)) - Mean) / Std
type Augment struct {
	Images    Tensor `use:"in"`  // dense U8, of Input's shape
	Samples   Tensor `use:"in"`  // the bytes of N [Sample] values
	Input     Tensor `use:"out"` // an activation
	Target    Tensor `use:"out"` // optional
	Mean, Std [MaxImageChannels]float32
}

func (*Augment) op() {}
