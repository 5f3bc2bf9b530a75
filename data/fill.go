package data

import (
	"context"
	"fmt"
	"os"
	"runtime"
	"slices"
	"sync"
	"sync/atomic"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/internal/hostmem"
)

// filler writes the images of a listing to a new cache file.
type filler struct {
	*listing
	file    *os.File
	format  picture.Format
	earlier *store          // may be nil
	known   map[Sum]*record // the earlier store's images, by stamp
	records []record
	end     atomic.Int64 // of the pixels written so far

	mu       sync.Mutex
	done     int
	progress func(done, total int)
	faults   []string
}

type job struct {
	index  int
	decode decoder
}

// fill writes a cache file, with unchanged images copied from earlier, which it
// closes. It goes on past images that cannot be read, so as to name them together.
func fill(ctx context.Context, file *os.File, l *listing, earlier *store, o Options) error {
	f := &filler{
		listing: l, file: file, format: o.format(3), earlier: earlier,
		known: map[Sum]*record{}, records: make([]record, len(l.items)), progress: o.Progress,
	}
	if earlier != nil {
		defer func() { _ = earlier.file.Close() }()
		for i := range earlier.records {
			f.known[earlier.records[i].Stamp] = &earlier.records[i]
		}
	}
	if err := f.run(ctx); err != nil {
		return err
	}
	if len(f.faults) > 0 {
		slices.Sort(f.faults)
		return fmt.Errorf("%d of the %d images in %s cannot be read: replace or remove each one\n  %s",
			len(f.faults), len(l.items), l.place, few(f.faults, "\n  "))
	}
	if err := writeRecords(file, f.end.Load(), f.records); err != nil {
		return cacheError(err)
	}
	return nil
}

func (f *filler) run(ctx context.Context) error {
	group, ctx := errgroup.WithContext(ctx)
	workers := runtime.GOMAXPROCS(0)
	jobs := make(chan job, 4*workers)
	most := min(picture.MaxFileBytes, hostmem.Limit()/8) // a larger file goes alone
	memory, weight := semaphore.NewWeighted(int64(most)), func(i int) int64 { return int64(min(f.items[i].bytes, most)) }
	for range workers {
		group.Go(func() error {
			buffer := make([]uint8, f.format.Len())
			for j := range jobs {
				if err := ctx.Err(); err != nil {
					return err
				}
				if err := f.add(j, buffer); err != nil {
					return err
				}
				memory.Release(weight(j.index))
			}
			return nil
		})
	}
	group.Go(func() error {
		defer close(jobs)
		index := 0
		for decode, err := range f.decoders {
			if err != nil {
				return err
			}
			if err := memory.Acquire(ctx, weight(index)); err != nil {
				return err
			}
			select {
			case jobs <- job{index, decode}:
				index++
			case <-ctx.Done():
				return ctx.Err()
			}
		}
		return nil
	})
	return group.Wait()
}

func (f *filler) add(j job, buffer []uint8) error {
	r, pixels, fault := f.load(j, buffer)
	if fault == nil {
		r.Offset = f.end.Add(int64(len(pixels))) - int64(len(pixels))
		if _, err := f.file.WriteAt(pixels, r.Offset); err != nil {
			return cacheError(err)
		}
		f.records[j.index] = r
	}
	f.mu.Lock()
	defer f.mu.Unlock()
	if fault != nil {
		f.faults = append(f.faults, fmt.Sprintf("%s: %v", f.items[j.index].path, fault))
	}
	if f.done++; f.progress != nil {
		f.progress(f.done, len(f.items))
	}
	return nil
}

// load returns an image's record, but for its offset, and its pixels as stored.
func (f *filler) load(j job, buffer []uint8) (record, []uint8, error) {
	stamp := f.items[j.index].stamp
	if r, ok := f.known[stamp]; ok {
		pixels := buffer[:f.earlier.area*int(r.Channels)]
		if f.earlier.readChecked(pixels, r.Offset, r.CRC) == nil {
			return *r, pixels, nil
		}
	}
	content, err := j.decode(buffer, f.format)
	if err != nil {
		return record{}, nil, err
	}
	r, pixels := describe(buffer)
	r.Stamp, r.Content = stamp, content
	return r, pixels, nil
}
