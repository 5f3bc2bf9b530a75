package collective

import (
	"cmp"
	"context"
	"fmt"
	"os"
	"sync/atomic"
	"time"

	"github.com/quell/quell/kernels/collective/internal/mpi"
)

// TimeoutEnv is the environment variable that says how long a rank may be silent
// before the job ends, such as 30s. The default is 2m. A rank that is merely busy
// is not silent.
const TimeoutEnv = "QUELL_RANK_TIMEOUT"

func rankTimeout() (time.Duration, error) {
	text := cmp.Or(os.Getenv(TimeoutEnv), "2m")
	timeout, err := time.ParseDuration(text)
	if err != nil || timeout < time.Second {
		return 0, fmt.Errorf("%s is %q and must be a time of a second or more, such as 30s or 10m", TimeoutEnv, text)
	}
	return timeout, nil
}

// watch answers for a rank whatever else that is doing. Not every launcher ends
// a job when one process dies, and none notices one that has frozen.
type watch struct {
	library       *mpi.Library
	comm          mpi.Comm
	timeout       time.Duration
	cancel        context.CancelFunc
	probe         atomic.Pointer[func() error]
	leaving, left chan struct{}
}

func startWatch(ctx context.Context, library *mpi.Library, comm mpi.Comm, timeout time.Duration) (context.Context, *watch) {
	w := &watch{library: library, comm: comm, timeout: timeout, leaving: make(chan struct{}), left: make(chan struct{})}
	ctx, w.cancel = context.WithCancel(ctx)
	go w.run(ctx)
	return ctx, w
}

// Watch has probe called a few times a second from another goroutine, in place
// of any earlier one. An error from it ends the job.
func (w *World) Watch(probe func() error) {
	if w.Size() > 1 {
		w.watch.probe.Store(&probe)
	}
}

func (w *watch) run(ctx context.Context) {
	const period, cancelled, staying = 200 * time.Millisecond, 1, 2
	defer close(w.left)
	for {
		var flags uint64
		select {
		case <-w.leaving:
		case <-time.After(period):
			flags |= staying
		}
		if ctx.Err() != nil {
			flags |= cancelled
		}
		if probe := w.probe.Load(); probe != nil {
			if err := (*probe)(); err != nil {
				w.abort(err)
			}
		}
		if flags = w.beat(flags); flags&cancelled != 0 {
			w.cancel()
		}
		if flags&staying == 0 {
			return
		}
	}
}

// beat returns the flags of all ranks. It counts its own sleeps rather than the
// clock's time, so that a job which was suspended as a whole carries on.
func (w *watch) beat(flags uint64) uint64 {
	const sleep = 10 * time.Millisecond
	words := []uint64{flags}
	request := w.comm.BeginOr(words)
	for slept := time.Duration(0); !request.Done(); slept += sleep {
		if slept > w.timeout {
			w.abort(fmt.Errorf("another rank has not answered for %v (%s), so the job ends; its last checkpoint is kept", w.timeout, TimeoutEnv))
		}
		time.Sleep(sleep)
	}
	return words[0]
}

// abort is for an error that cannot reach the other ranks.
func (w *watch) abort(err error) {
	fmt.Fprintf(os.Stderr, "quell: rank %d: %v\n", w.comm.Rank(), err)
	w.library.Abort()
}

func (w *watch) stop() {
	close(w.leaving)
	<-w.left
	w.cancel()
}
