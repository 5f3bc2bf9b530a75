package data

import (
	"fmt"
	"runtime"
	"slices"

	"golang.org/x/sync/errgroup"
	"gonum.org/v1/gonum/floats"
	"gonum.org/v1/gonum/stat"

	"github.com/quell/quell/data/picture"
)

// Survey is a first look at a data set's training images, to suit a recipe to them.
type Survey struct{ training *listing }

// NewSurvey lists the training images at root, and reads none.
func NewSurvey(root string) (Survey, error) {
	_, l, err := listTraining(root, func(string) {})
	return Survey{l}, err
}

// Paired reports whether the images have clean partners.
func (s Survey) Paired() bool { return s.training.clean != nil }

// Commonest returns the largest class and its share of the images.
func (s Survey) Commonest() (class string, share float64) {
	counts := map[string]int{}
	for _, it := range s.training.items {
		if counts[it.class]++; counts[it.class] > counts[class] {
			class = it.class
		}
	}
	return class, float64(counts[class]) / float64(len(s.training.items))
}

// TypicalSize returns the median width and height of a sample of the images.
func (s Survey) TypicalSize() (width, height int, err error) {
	const sample = 33
	l := s.training
	var widths, heights []int
	var fault error
	n := min(sample, len(l.items))
	for k := range n {
		i := k * len(l.items) / n
		w, h, err := l.size(i)
		if err != nil {
			fault = fmt.Errorf("the images in %s cannot be read: replace or remove each one\n  %s: %w", l.place, l.items[i].path, err)
			continue
		}
		widths, heights = append(widths, w), append(heights, h)
	}
	if len(widths) == 0 {
		return 0, 0, fault
	}
	slices.Sort(widths)
	slices.Sort(heights)
	return widths[len(widths)/2], heights[len(heights)/2], nil
}

// Contrast says how faint some images are, in grey on the [0, 1] scale.
type Contrast struct {
	Deviation float64 // an image's standard deviation
	Range     float64 // from its darkest pixel to its lightest
}

// LowContrast returns the lower quartile of each measure over a sample of the
// images, at side x side pixels.
func (s Survey) LowContrast(side int) Contrast {
	var deviations, ranges []float64
	for _, values := range s.thumbnails(side) {
		deviations, ranges = append(deviations, stat.StdDev(values, nil)), append(ranges, slices.Max(values)-slices.Min(values))
	}
	slices.Sort(deviations)
	slices.Sort(ranges)
	return Contrast{Deviation: deviations[len(deviations)/4], Range: ranges[len(ranges)/4]}
}

// Variety says how much the images differ at a glance, their brightness aside: the
// median over a sample of the standard deviation, on the [0, 1] scale, of a
// thumbnail's difference from the mean one. It is low for a fixed camera.
func (s Survey) Variety() float64 {
	const side = 32
	thumbnails, mean := s.thumbnails(side), make([]float64, side*side)
	for _, values := range thumbnails {
		floats.AddScaled(mean, 1/float64(len(thumbnails)), values)
	}
	var distances []float64
	for _, values := range thumbnails {
		floats.Sub(values, mean)
		distances = append(distances, stat.StdDev(values, nil))
	}
	slices.Sort(distances)
	return distances[len(distances)/2]
}

// thumbnails returns an even sample of the images, in grey on the [0, 1] scale.
// One that cannot be read is blank; [OpenTraining] reports it.
func (s Survey) thumbnails(side int) [][]float64 {
	const sample = 64
	l, format := s.training, picture.Format{Width: side, Height: side, Channels: 1}
	thumbnails := make([][]float64, min(sample, len(l.items)))
	for i := range thumbnails {
		thumbnails[i] = make([]float64, format.Len())
	}
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	index, taken := -1, 0
	for decode, err := range l.decoders {
		if index++; err != nil || taken == len(thumbnails) {
			break
		}
		if index != taken*len(l.items)/len(thumbnails) {
			continue
		}
		values := thumbnails[taken]
		taken++
		group.Go(func() error {
			pixels := make([]uint8, format.Len())
			if _, err := decode(pixels, format); err == nil {
				for i, pixel := range pixels {
					values[i] = float64(pixel) / 255
				}
			}
			return nil
		})
	}
	_ = group.Wait() // no task fails
	return thumbnails
}
