package picture_test

import (
	"fmt"
	"image"
	"image/color"
	"image/draw"
	"math"
	"math/rand/v2"
	"testing"

	"github.com/quell/quell/data/picture"
)

func fit(img image.Image, f picture.Format) []uint8 {
	pixels := make([]uint8, f.Len())
	picture.Fit(pixels, img, f)
	return pixels
}

// slowFit states the resize rule, over white, one pixel at a time.
func slowFit(img image.Image, width, height int) []uint8 {
	b := img.Bounds()
	weight := func(i, o, inputs, outputs int) float64 {
		scale := float64(inputs) / float64(outputs)
		return max(0, 1-math.Abs(float64(i)+0.5-(float64(o)+0.5)*scale)/max(scale, 1))
	}
	var pixels []uint8
	for y := range height {
		for x := range width {
			var sums [3]float64
			var total float64
			for v := range b.Dy() {
				for u := range b.Dx() {
					w := weight(u, x, b.Dx(), width) * weight(v, y, b.Dy(), height)
					red, green, blue, alpha := img.At(b.Min.X+u, b.Min.Y+v).RGBA()
					for c, value := range []uint32{red, green, blue} {
						sums[c] += w * float64(value+0xffff-alpha) / 0x101
					}
					total += w
				}
			}
			for _, sum := range sums {
				pixels = append(pixels, uint8(sum/total+0.5))
			}
		}
	}
	return pixels
}

func assertClose(t *testing.T, got, want []uint8, tolerance int) {
	t.Helper()
	if len(got) != len(want) {
		t.Fatalf("%d values, want %d", len(got), len(want))
	}
	for i := range want {
		if d := int(got[i]) - int(want[i]); max(d, -d) > tolerance {
			t.Fatalf("value %d is %d, want %d", i, got[i], want[i])
		}
	}
}

func TestFitFollowsTheRule(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	for trial := range 60 {
		bounds := image.Rect(0, 0, 1+random.IntN(30), 1+random.IntN(30)).Add(image.Pt(trial%3, trial%2))
		f := picture.Format{Width: 1 + random.IntN(20), Height: 1 + random.IntN(20), Channels: 3}
		if trial%7 == 0 {
			f.Width, f.Height = bounds.Dx(), bounds.Dy()
		}
		img := []draw.Image{
			image.NewGray(bounds), image.NewRGBA(bounds), image.NewNRGBA(bounds), image.NewGray16(bounds), image.NewCMYK(bounds),
		}[trial%5]
		for y := bounds.Min.Y; y < bounds.Max.Y; y++ {
			for x := bounds.Min.X; x < bounds.Max.X; x++ {
				v := random.Uint32()
				img.Set(x, y, color.NRGBA{uint8(v), uint8(v >> 8), uint8(v >> 16), uint8(v>>24) | uint8(0xff*(trial%2))})
			}
		}
		t.Run(fmt.Sprintf("%T %v to %v", img, bounds, f), func(t *testing.T) {
			assertClose(t, fit(img, f), slowFit(img, f.Width, f.Height), 2)
		})
	}
}

func TestFitPlacesSubsampledChroma(t *testing.T) {
	for ratio := image.YCbCrSubsampleRatio444; ratio <= image.YCbCrSubsampleRatio410; ratio++ {
		img := image.NewYCbCr(image.Rect(0, 0, 61, 45), ratio)
		for y := range 45 {
			for x := range 61 {
				img.Y[img.YOffset(x, y)] = uint8(100 + x*y%50)
				img.Cb[img.COffset(x, y)], img.Cr[img.COffset(x, y)] = uint8(100+x), uint8(150-y)
			}
		}
		t.Run(ratio.String(), func(t *testing.T) {
			assertClose(t, fit(img, picture.Format{Width: 9, Height: 10, Channels: 3}), slowFit(img, 9, 10), 3)
		})
	}
}

func TestThinStrokeSurvivesWhereverItLies(t *testing.T) {
	for column := 250; column < 262; column++ {
		img := image.NewGray(image.Rect(0, 0, 512, 512))
		for y := range 512 {
			img.SetGray(column, y, color.Gray{Y: 255})
		}
		ink := 0
		for _, v := range fit(img, picture.Format{Width: 96, Height: 96, Channels: 1})[:96] {
			ink += int(v)
		}
		if want := 255 * 96 / 512; ink < want-2 || ink > want+2 {
			t.Errorf("a line in column %d leaves %d of ink in a row, want about %d", column, ink, want)
		}
	}
}

func TestImageInvertsFit(t *testing.T) {
	pixels := []uint8{0, 50, 100, 150, 200, 250}
	for _, f := range []picture.Format{{Width: 3, Height: 2, Channels: 1}, {Width: 1, Height: 2, Channels: 3}} {
		assertClose(t, fit(picture.Image(pixels, f), f), pixels, 0)
	}
}

func BenchmarkFit(b *testing.B) {
	for name, img := range map[string]image.Image{
		"grey512":   image.NewGray(image.Rect(0, 0, 512, 512)),
		"photo100":  image.NewYCbCr(image.Rect(0, 0, 100, 100), image.YCbCrSubsampleRatio420),
		"photo4000": image.NewYCbCr(image.Rect(0, 0, 4000, 3000), image.YCbCrSubsampleRatio420),
	} {
		b.Run(name, func(b *testing.B) {
			for b.Loop() {
				fit(img, picture.Format{Width: 96, Height: 96, Channels: 3})
			}
		})
	}
}

func ExampleFit() {
	img := image.NewNRGBA(image.Rect(0, 0, 2, 1))
	img.Set(0, 0, color.NRGBA{R: 255, A: 255}) // the other pixel stays transparent

	format := picture.Format{Width: 2, Height: 1, Channels: 1}
	pixels := make([]uint8, format.Len())
	picture.Fit(pixels, img, format)
	fmt.Println(pixels[0], pixels[1])
	// Output: 76 255
}
