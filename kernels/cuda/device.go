package cuda

import (
	"errors"
	"fmt"
	"runtime"
	"sync"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

// Options configures a device.
type Options struct {
	// Log, if set, receives warnings, such as a kernel that failed its self-check.
	Log func(string)
}

// Device is an NVIDIA GPU. It implements [kernels.Device].
type Device struct {
	card Card
	log  func(string)

	mutex      sync.Mutex // guards the rest
	context    driver.Context
	stream     driver.Stream
	uploads    uploader
	link       link           // to other ranks, if there is one
	events     []driver.Event // timed
	modules    map[string]driver.Module
	functions  map[string]function
	buffers    map[*buffer]bool
	programs   map[*program]bool
	used, peak int
	ones       *buffer // a chunk of ones in F32, then one in BF16
	tuning     tuning
	tuningRuns int // a variant is timed this many times, on this many runs in a row
	// choose picks among variants: d.tune, unless a test wants a certain one.
	choose func(kernels.Op, []variant) (string, error)
}

var errClosed = errors.New("the CUDA device is closed")

// Open prepares the card with this ordinal, sharing its primary context with
// any other CUDA library in the process.
func Open(ordinal int, options Options) (*Device, error) {
	cards, err := List()
	if err != nil {
		return nil, err
	}
	if ordinal < 0 || ordinal >= len(cards) {
		return nil, fmt.Errorf("there is no GPU %d: the driver reports %d, numbered from 0", ordinal, len(cards))
	}
	card := cards[ordinal]
	if card.Problem != nil {
		return nil, fmt.Errorf("%s: %w", card.Name, card.Problem)
	}
	d := &Device{
		card: card, log: options.Log, tuningRuns: 4,
		modules: map[string]driver.Module{}, functions: map[string]function{},
		buffers: map[*buffer]bool{}, programs: map[*program]bool{},
	}
	d.choose = d.tune
	if d.log == nil {
		d.log = func(string) {}
	}
	if d.context, err = card.handle.RetainContext(); err != nil {
		return nil, fmt.Errorf("%s: %w", card.Name, err)
	}
	if err := d.with(d.start); err != nil {
		_ = d.Close()
		return nil, fmt.Errorf("%s: %w", card.Name, err)
	}
	return d, nil
}

func (d *Device) start() (err error) {
	if d.stream, err = driver.NewStream(); err != nil {
		return err
	}
	if err = d.uploads.open(d); err != nil {
		return err
	}
	const one, twoOnes = 0x3f800000, 0x3f803f80
	if d.ones, err = d.constant(kernels.AsBytes([]uint32{one, one, one, one, twoOnes, twoOnes, twoOnes, twoOnes})); err != nil {
		return err
	}
	_, err = d.module("pointwise") // so that a driver that refuses our code does so now
	return err
}

// with runs f alone on the device, on a thread where its context is current.
func (d *Device) with(f func() error) error {
	d.mutex.Lock()
	defer d.mutex.Unlock()
	if d.context == 0 {
		return errClosed
	}
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if err := d.context.SetCurrent(); err != nil {
		return err
	}
	return f()
}

// Info describes the card.
func (d *Device) Info() kernels.Info {
	return kernels.Info{
		ID: fmt.Sprintf("cuda:%d", d.card.Ordinal), Name: d.card.Name,
		ISA: fmt.Sprintf("sm_%d%d", d.card.Major, d.card.Minor), Align: chunkBytes, BF16: d.card.Major >= 8,
	}
}

// Wait returns when all earlier work is done.
func (d *Device) Wait() error { return d.with(func() error { return d.stream.Synchronize() }) }

// Close releases everything that the device holds on the card.
func (d *Device) Close() error {
	err := d.with(func() error {
		errs := []error{driver.Synchronize(), d.uploads.close(), d.link.close()}
		for p := range d.programs {
			p.release()
		}
		for b := range d.buffers {
			b.release()
		}
		for _, event := range d.events {
			errs = append(errs, event.Destroy())
		}
		for _, module := range d.modules {
			errs = append(errs, module.Unload())
		}
		if d.stream != 0 {
			errs = append(errs, d.stream.Destroy())
		}
		d.context = 0
		return errors.Join(append(errs, d.card.handle.ReleaseContext())...)
	})
	if errors.Is(err, errClosed) {
		return nil
	}
	return err
}
