// Package check compares every operation of a device with the reference.
package check

import (
	"cmp"
	"context"
	"fmt"
	"io"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/train"
)

// Options chooses the cases.
type Options struct {
	Precision train.Precision // auto is each that the device supports
	Large     bool            // also those of the size of real layers
	Match     string          // only those whose name contains it
	Time      bool            // also time them
}

// Result is the outcome of all cases.
type Result struct {
	Device   string   `json:"device"`
	Cases    int      `json:"cases"`
	Failures []string `json:"failures"`
	Ops      []Op     `json:"ops"`
	Times    []Time   `json:"times,omitempty"`
}

// Time is the speed of one case.
type Time struct {
	Case      string  `json:"case"`
	Precision string  `json:"precision"`
	Seconds   float64 `json:"seconds"`
	FLOP      int     `json:"flop"`
	Bytes     int     `json:"bytes"`
}

// Op is the outcome of one op's cases in one precision.
type Op struct {
	Name      string `json:"op"`
	Precision string `json:"precision"`
	Cases     int    `json:"cases"`
	Failed    int    `json:"failed"`
	// LargestError is over the largest reference value, among the cases that passed.
	LargestError float64 `json:"largest_error"`
}

// Run checks device, and warns monitor of each failure as it is found.
func Run(ctx context.Context, device kernels.Device, o Options, monitor train.Monitor) (Result, error) {
	r := Result{Device: device.Info().Name, Failures: []string{}}
	fastest, err := o.Precision.On(device.Info(), true)
	if err != nil {
		return r, err
	}
	types := []kernels.DType{fastest}
	if o.Precision != train.BF16 && fastest != kernels.F32 {
		types = []kernels.DType{kernels.F32, fastest}
	}
	chosen := slices.DeleteFunc(cases.All(), func(c cases.Case) bool { return c.Large && !o.Large || !strings.Contains(c.Name, o.Match) })
	if len(chosen) == 0 {
		return r, fmt.Errorf("--match %q is in no case's name: try an op, such as Conv/", o.Match)
	}

	// The reference is the slow part and uses every core; the device takes one case at a time.
	var turn sync.Mutex
	group, checking := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0))
	for _, dtype := range types {
		for _, c := range chosen {
			group.Go(func() error {
				if err := checking.Err(); err != nil {
					return err
				}
				expected, err := cases.Expect(c, dtype)
				if err != nil {
					return err
				}
				turn.Lock()
				defer turn.Unlock()
				relativeError, failure := expected.Check(device)
				if r.add(c, dtype, relativeError, failure); failure != nil {
					monitor.Warn(failure.Error())
				}
				monitor.Count("checking", r.Cases, len(types)*len(chosen))
				return nil
			})
		}
	}
	err = group.Wait()
	slices.Sort(r.Failures)
	slices.SortFunc(r.Ops, func(a, b Op) int { return strings.Compare(a.Name+" "+a.Precision, b.Name+" "+b.Precision) })
	if err == nil && o.Time {
		err = r.time(ctx, device, chosen, types)
	}
	return r, err
}

// time runs after the checks, which keep every core busy.
func (r *Result) time(ctx context.Context, device kernels.Device, chosen []cases.Case, types []kernels.DType) error {
	for _, dtype := range types {
		for _, c := range chosen {
			t, err := cases.Time(device, c, dtype)
			if err = cmp.Or(err, ctx.Err()); err != nil {
				return err
			}
			r.Times = append(r.Times, Time{c.Name, dtype.String(), t.Duration.Seconds(), t.FLOP, t.Bytes})
		}
	}
	return nil
}

func (r *Result) add(c cases.Case, dtype kernels.DType, relativeError float64, failure error) {
	name, _, _ := strings.Cut(c.Name, "/")
	i := slices.IndexFunc(r.Ops, func(op Op) bool { return op.Name == name && op.Precision == dtype.String() })
	if i < 0 {
		i, r.Ops = len(r.Ops), append(r.Ops, Op{Name: name, Precision: dtype.String()})
	}
	r.Cases++
	r.Ops[i].Cases++
	if failure != nil {
		r.Ops[i].Failed++
		r.Failures = append(r.Failures, failure.Error())
		return
	}
	r.Ops[i].LargestError = max(r.Ops[i].LargestError, relativeError)
}

// WriteText writes a line for each time, then for each op and precision, and one that sums them up.
func (r Result) WriteText(w io.Writer) error {
	var text strings.Builder
	for _, t := range r.Times {
		fmt.Fprintf(&text, "%10.1f µs %9.1f GFLOP/s %7.1f GB/s  %s %s\n",
			1e6*t.Seconds, float64(t.FLOP)/t.Seconds/1e9, float64(t.Bytes)/t.Seconds/1e9, t.Precision, t.Case)
	}
	fmt.Fprintf(&text, "%-16s %-9s %5s %6s  %s\n", "op", "precision", "cases", "failed", "largest error")
	for _, op := range r.Ops {
		fmt.Fprintf(&text, "%-16s %-9s %5d %6d  %.1e\n", op.Name, op.Precision, op.Cases, op.Failed, op.LargestError)
	}
	fmt.Fprintf(&text, "%d of %d cases agree with the reference on %s\n", r.Cases-len(r.Failures), r.Cases, r.Device)
	_, err := io.WriteString(w, text.String())
	return err
}
