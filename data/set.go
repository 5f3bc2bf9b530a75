package data

import (
	"errors"
	"fmt"
	"math"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/kernels"
)

// Set is a list of labelled images, decoded and resized. Several goroutines may
// read it at once.
type Set struct {
	Classes  []string // a label is an index into them
	Format   picture.Format
	members  []member
	store    *store
	partners *store // of the clean images; nil without pairs
}

type member struct {
	*item
	*record
	label   int32
	partner *record // nil without pairs
}

// Len returns the number of images.
func (s *Set) Len() int { return len(s.members) }

// Label returns the class of image i.
func (s *Set) Label(i int) int { return int(s.members[i].label) }

// Path returns the file of image i. In an IDX file, '#' and a number follow.
func (s *Set) Path(i int) string { return s.members[i].path }

// Counts returns the number of images in each class.
func (s *Set) Counts() []int {
	counts := make([]int, len(s.Classes))
	for _, m := range s.members {
		counts[m.label]++
	}
	return counts
}

// Read fills the first Format.Len() bytes of dst with image i.
func (s *Set) Read(dst []uint8, i int) error {
	return s.store.read(dst[:s.Format.Len()], s.members[i].record)
}

// Close releases the cache file, which sets made by [Set.Without] share.
func (s *Set) Close() error {
	if s.Paired() {
		return errors.Join(s.store.file.Close(), s.partners.file.Close())
	}
	return s.store.file.Close()
}

// Without returns the images of s that m's run did not train on, judged by
// content. Of a run's own data, that leaves its validation images.
func (s *Set) Without(m *Manifest) *Set {
	trained := make(map[Sum]bool, len(m.Train))
	for _, e := range m.Train {
		trained[e.Sum] = true
	}
	return s.filter(func(i int) bool { return !trained[s.members[i].Content] })
}

func (s *Set) filter(keep func(i int) bool) *Set {
	subset := *s
	subset.members = make([]member, 0, s.Len())
	for i, m := range s.members {
		if keep(i) {
			subset.members = append(subset.members, m)
		}
	}
	return &subset
}

// byClass returns the indices of each class's images.
func (s *Set) byClass() [][]int32 {
	classes := make([][]int32, len(s.Classes))
	for i, m := range s.members {
		classes[m.label] = append(classes[m.label], int32(i))
	}
	return classes
}

func (s *Set) entries() []Entry {
	entries := make([]Entry, len(s.members))
	for i, m := range s.members {
		entries[i] = Entry{Path: m.name, Class: m.class, Sum: m.Content}
		if m.partner != nil {
			entries[i].Clean = m.partner.Content
		}
	}
	return entries
}

// minStd keeps a channel that is constant in the training images from
// magnifying, without bound, the noise that is later added to it.
const minStd = 0.01

// moments returns each channel's mean and standard deviation on the [0, 1] scale.
func (s *Set) moments() (mean, std []float64) {
	count := float64(s.Len() * s.store.area)
	for c := range s.Format.Channels {
		var sum, squares uint64
		for _, m := range s.members {
			sum += m.Sums[c]
			squares += m.Squares[c]
		}
		average := float64(sum) / count
		variance := float64(squares)/count - float64(average*average)
		mean = append(mean, average/255)
		std = append(std, max(math.Sqrt(max(variance, 0))/255, minStd))
	}
	return mean, std
}

// Batch is the caller's memory for some images: the operands of [kernels.Augment]
// and the labels.
type Batch struct {
	Images  []uint8 // [N, Height, Width, Channels]
	Clean   []uint8 // optional: room for their clean partners
	Labels  []int32
	Samples []kernels.Sample
}

// NewBatch returns a batch for n images.
func NewBatch(n int, f picture.Format) Batch {
	return Batch{Images: make([]uint8, n*f.Len()), Labels: make([]int32, n), Samples: make([]kernels.Sample, n)}
}

func (b Batch) check(f picture.Format) error {
	if n := len(b.Labels); len(b.Samples) != n || len(b.Images) != n*f.Len() || b.Clean != nil && len(b.Clean) != len(b.Images) {
		return fmt.Errorf("a batch with %d labels needs %d samples and %d bytes of images, not %d and %d",
			n, n, n*f.Len(), len(b.Samples), len(b.Images))
	}
	return nil
}

// put places image i in a slot of b.
func (s *Set) put(b Batch, slot, i int, sample kernels.Sample) error {
	b.Labels[slot], b.Samples[slot] = s.members[i].label, sample
	if b.Clean != nil {
		if err := s.ReadClean(b.Clean[slot*s.Format.Len():], i); err != nil {
			return err
		}
	}
	return s.Read(b.Images[slot*s.Format.Len():], i)
}

// Fill fills b with the images from first on, each to be treated as sample says
// (see [Noise.Sample] and [Augmentation.Corrupted]), and returns how many there
// were. The rest of the batch repeats the last image.
func (s *Set) Fill(b Batch, first int, sample func(index int) kernels.Sample) (int, error) {
	if err := b.check(s.Format); err != nil {
		return 0, err
	}
	if first < 0 || first >= s.Len() {
		return 0, fmt.Errorf("a set of %d images has no image %d", s.Len(), first)
	}
	for slot := range b.Labels {
		i := min(first+slot, s.Len()-1)
		if err := s.put(b, slot, i, sample(i)); err != nil {
			return 0, err
		}
	}
	return min(len(b.Labels), s.Len()-first), nil
}
