package cpu

import (
	"runtime"
	"sync/atomic"
	"time"

	features "golang.org/x/sys/cpu"

	"github.com/quell/quell/kernels/cpu/internal/x86"
)

// patience is how long a thread polls before it sleeps. Waking takes about as
// long as a small op runs, so threads stay awake through the gaps in a step.
const patience = 300 * time.Microsecond

// team runs the stages of one program. The caller of run is its first worker,
// and never waits for a helper that has not taken a task.
type team struct {
	workers []*worker
	task    func(w *worker, i int)
	stopped atomic.Bool
	_       features.CacheLinePad
	round   atomic.Uint32
	_       features.CacheLinePad
	pending atomic.Int64
	_       features.CacheLinePad
}

// seat is a worker's place in its team.
type seat struct {
	_ features.CacheLinePad
	// share holds the tasks [low half, high half) that nobody has taken. Equal
	// shares give a thread the same part of each tensor, which its cache holds.
	share  atomic.Uint64
	asleep atomic.Bool
	bell   chan struct{}
	_      features.CacheLinePad
}

func newTeam(workers []*worker) *team {
	t := &team{workers: workers}
	for _, w := range workers {
		w.bell = make(chan struct{}, 1)
	}
	for i := 1; i < len(workers); i++ {
		go t.help(i)
	}
	return t
}

// run calls task for each i below tasks, and returns when all have finished.
func (t *team) run(tasks int, task func(w *worker, i int)) {
	busy := t.workers[:min(tasks, len(t.workers))]
	if len(busy) <= 1 {
		for i := range tasks {
			task(t.workers[0], i)
		}
		return
	}
	t.task = task
	t.pending.Store(int64(tasks))
	for i, w := range busy {
		w.share.Store(uint64(i*tasks/len(busy)) | uint64((i+1)*tasks/len(busy))<<32)
	}
	t.round.Add(1)
	for _, w := range busy[1:] {
		w.wake()
	}
	t.work(0)
	if done := func() bool { return t.pending.Load() == 0 }; !poll(done) {
		t.workers[0].sleep(done)
	}
}

// work does worker i's share from the front, and then the others' from the back.
func (t *team) work(i int) {
	done := 0
	for n := range t.workers {
		share := &t.workers[(i+n)%len(t.workers)].share
		for left := share.Load(); uint32(left) < uint32(left>>32); left = share.Load() {
			task, rest := uint32(left), left+1
			if n > 0 {
				task, rest = uint32(left>>32)-1, left-1<<32
			}
			if share.CompareAndSwap(left, rest) {
				t.task(t.workers[i], int(task))
				done++
			}
		}
	}
	if done > 0 && t.pending.Add(int64(-done)) == 0 {
		t.workers[0].wake()
	}
}

func (t *team) help(i int) {
	var seen uint32
	news := func() bool { return t.round.Load() != seen }
	for !t.stopped.Load() {
		t.workers[i].sleep(news)
		mode := enter()
		for poll(news) {
			seen = t.round.Load()
			t.work(i)
		}
		leave(mode)
	}
}

func (t *team) stop() {
	t.stopped.Store(true)
	t.round.Add(1)
	for _, w := range t.workers {
		w.wake()
	}
}

// enter gives the calling goroutine the floating-point mode of the kernels,
// which belongs to a thread, until leave.
func enter() (mode uint32) {
	runtime.LockOSThread()
	return x86.FlushDenormals()
}

func leave(mode uint32) {
	x86.SetMode(mode)
	runtime.UnlockOSThread()
}

// poll reports whether ready became true within patience.
func poll(ready func() bool) bool {
	if ready() {
		return true
	}
	for start := time.Now(); time.Since(start) < patience; {
		for range 64 {
			if ready() {
				return true
			}
			x86.Pause()
		}
	}
	return false
}

// sleep blocks until ready. Whoever makes that true calls wake afterwards.
func (s *seat) sleep(ready func() bool) {
	for s.asleep.Store(true); !ready(); s.asleep.Store(true) {
		<-s.bell
	}
	s.asleep.Store(false)
}

func (s *seat) wake() {
	if s.asleep.Load() && s.asleep.Swap(false) {
		select {
		case s.bell <- struct{}{}:
		default:
		}
	}
}
