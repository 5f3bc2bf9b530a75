package cases

import (
	"fmt"
	"math"
	"time"

	"github.com/quell/quell/kernels"
)

// Timing is how long a case's op takes, and what it must do in that time.
type Timing struct {
	Duration time.Duration
	kernels.Work
}

// Time measures c on device, with its weights already packed. It takes the best
// of three batches of runs, each long enough to hide the wait for the device.
func Time(device kernels.Device, c Case, dtype kernels.DType) (Timing, error) {
	f := newFixture(device, c, dtype)
	defer f.close()
	duration, err := f.measure()
	if err != nil {
		return Timing{}, fmt.Errorf("%s in %v on %s: %w", c.Name, dtype, device.Info().ID, err)
	}
	return Timing{Duration: duration, Work: kernels.WorkOf(f.op)}, nil
}

func (f *fixture) measure() (time.Duration, error) {
	const batches, leastBatch = 3, 10 * time.Millisecond
	if err := f.compile(); err != nil {
		return 0, err
	}
	if _, err := f.repeat(1); err != nil {
		return 0, err
	}
	best := time.Duration(math.MaxInt64)
	for runs, done := 1, 0; done < batches; {
		elapsed, err := f.repeat(runs)
		if err != nil {
			return 0, err
		}
		if elapsed < leastBatch {
			runs *= 2
			continue
		}
		best = min(best, elapsed/time.Duration(runs))
		done++
	}
	return best, nil
}

func (f *fixture) repeat(runs int) (time.Duration, error) {
	start := time.Now()
	for range runs {
		if err := f.program.Run(false); err != nil {
			return 0, err
		}
	}
	err := f.device.Wait()
	return time.Since(start), err
}
