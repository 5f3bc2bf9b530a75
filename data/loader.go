package data

import (
	"errors"
	"fmt"
	"slices"
	"sync"
)

// Reading ahead keeps the disk's queue full where a set may be too large to
// stay in the page cache. For a smaller set it would only double the reads.
const (
	readAheadAbove   = 1 << 30 // bytes in the set
	readAheadSamples = 512
	readAheadWorkers = 8
)

// LoaderOptions says how training samples are drawn.
type LoaderOptions struct {
	Seed uint64
	// Balanced draws every class equally often, and each image equally often
	// within its class.
	Balanced     bool
	Augmentation Augmentation
}

// Loader is an endless stream of training samples, each a function of the
// options and its position alone. Unless it is balanced, each epoch of Len()
// positions holds every image once, in a new order.
type Loader struct {
	set     *Set
	options LoaderOptions
	classes [][]int32 // if balanced, the images of each class that has any

	ahead   chan int64 // positions that will soon be wanted; nil for a small set
	stop    chan struct{}
	readers sync.WaitGroup
}

// NewLoader returns a loader over s. Close it before s.
func NewLoader(s *Set, o LoaderOptions) (*Loader, error) {
	if s.Len() == 0 {
		return nil, errors.New("there are no images to train on")
	}
	if err := o.Augmentation.Check(); err != nil {
		return nil, err
	}
	l := &Loader{set: s, options: o}
	if o.Balanced {
		l.classes = slices.DeleteFunc(s.byClass(), func(images []int32) bool { return len(images) == 0 })
	}
	if s.Len()*s.Format.Len() > readAheadAbove {
		l.startReaders()
	}
	return l, nil
}

// Fill fills b with the samples from position on, where position counts the
// samples that the run has drawn before. A batch may have any size and may
// straddle epochs. Fill does not allocate, and several goroutines may call it.
func (l *Loader) Fill(b Batch, position int64) error {
	if err := b.check(l.set.Format); err != nil {
		return err
	}
	if position < 0 {
		return fmt.Errorf("a loader has no position %d", position)
	}
	for slot := range b.Labels {
		p := position + int64(slot)
		select {
		case l.ahead <- p + readAheadSamples:
		default:
		}
		sample := l.options.Augmentation.Sample(l.options.Seed, uint64(p), l.set.Format)
		if err := l.set.put(b, slot, l.image(p), sample); err != nil {
			return err
		}
	}
	return nil
}

// image returns the index of the image at position.
func (l *Loader) image(position int64) int {
	if l.classes == nil {
		return l.pick(forImageOrder, 0, position, l.set.Len())
	}
	class := l.pick(forClassOrder, 0, position, len(l.classes))
	images := l.classes[class]
	return int(images[l.pick(forImageOrder, class, position/int64(len(l.classes)), len(images))])
}

// pick returns element position of a stream of permutations of [0, n).
func (l *Loader) pick(p purpose, stream int, position int64, n int) int {
	return shuffled(draw(l.options.Seed, p, uint64(position/int64(n)), uint32(stream)), int(position%int64(n)), n)
}

func (l *Loader) startReaders() {
	l.ahead, l.stop = make(chan int64, readAheadSamples), make(chan struct{})
	for range readAheadWorkers {
		l.readers.Go(func() {
			buffer := make([]uint8, 3*l.set.store.area)
			for {
				select {
				case position := <-l.ahead:
					// This only brings the image into the page cache. Fill reports any fault.
					r := l.set.members[l.image(position)].record
					_, _ = l.set.store.file.ReadAt(buffer[:l.set.store.area*int(r.Channels)], r.Offset)
				case <-l.stop:
					return
				}
			}
		})
	}
}

// Close stops the loader's reading ahead.
func (l *Loader) Close() {
	if l.stop != nil {
		close(l.stop)
		l.readers.Wait()
		l.stop = nil
	}
}
