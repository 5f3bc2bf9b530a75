package cuda

import (
	"errors"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/collective/nccl"
	"github.com/quell/quell/kernels/cuda/driver"
)

// lowerAllReduce returns a variant without launches: a program's graph is cut at
// each [kernels.AllReduce], and the sum is queued between the pieces.
func lowerAllReduce() variant {
	return variant{launches: func(placement) ([]launch, error) { return nil, nil }}
}

// link is a card's way to the other ranks' cards. All its sums go in order on one
// stream, since NCCL can deadlock when two of them run side by side.
type link struct {
	comm          *nccl.Comm
	stream        driver.Stream
	ready, summed driver.Event
}

// UUID returns what tells the card from every other, whatever ordinal a process knows it by.
func (d *Device) UUID() ([16]byte, error) { return d.card.handle.UUID() }

// Connect has the device's sums over ranks go through NCCL; otherwise they pass
// through the host's memory. Every rank calls it, each with a different card. The
// device closes the communicator that it returns.
func (d *Device) Connect(library *nccl.Library, id nccl.ID, rank, ranks int) (*nccl.Comm, error) {
	err := d.with(func() (err error) {
		l := &d.link
		var errs [4]error
		l.comm, errs[0] = library.Connect(id, rank, ranks)
		l.stream, errs[1] = driver.NewUrgentStream()
		l.ready, errs[2] = driver.NewEvent(false)
		l.summed, errs[3] = driver.NewEvent(false)
		return errors.Join(errs[:]...)
	})
	return d.link.comm, err
}

func (l *link) close() error {
	var errs []error
	if l.comm != nil {
		errs = append(errs, l.comm.Close())
	}
	for _, event := range []driver.Event{l.ready, l.summed} {
		if event != 0 {
			errs = append(errs, event.Destroy())
		}
	}
	if l.stream != 0 {
		errs = append(errs, l.stream.Destroy())
	}
	return errors.Join(errs...)
}

// sum queues op after what is on work so far.
func (l *link) sum(work driver.Stream, op *kernels.AllReduce) error {
	if op.Phase != kernels.EndSum {
		if err := errors.Join(work.Record(l.ready), l.stream.Wait(l.ready)); err != nil {
			return err
		}
		if err := l.comm.Sum(l.stream, address(op.X), op.X.Type, op.X.Len()); err != nil {
			return err
		}
	}
	if op.Phase == kernels.BeginSum {
		return nil
	}
	return errors.Join(l.stream.Record(l.summed), work.Wait(l.summed))
}

// staging sums a program's tensors in pinned memory, where there is no link.
type staging struct {
	copies map[*kernels.AllReduce][]byte
	begun  []*kernels.AllReduce
}

func (s *staging) sum(work driver.Stream, op *kernels.AllReduce) (err error) {
	if op.Phase == kernels.EndSum {
		op.Ranks.End()
		for _, begun := range s.begun {
			err = errors.Join(err, work.CopyToDevice(address(begun.X), s.copies[begun]))
		}
		s.begun = s.begun[:0]
		return err
	}
	values, ok := s.copies[op]
	if !ok {
		if values, err = driver.AllocPinned(op.X.Bytes()); err != nil {
			return err
		}
		if s.copies == nil {
			s.copies = map[*kernels.AllReduce][]byte{}
		}
		s.copies[op] = values
	}
	if err := errors.Join(work.CopyToHost(values, address(op.X)), work.Synchronize()); err != nil {
		return err
	}
	if op.Phase == kernels.BeginSum {
		op.Ranks.Begin(op.X.Type, values)
		s.begun = append(s.begun, op)
		return nil
	}
	op.Ranks.Sum(op.X.Type, values)
	return work.CopyToDevice(address(op.X), values)
}

// release frees the copies. The card has finished with them.
func (s *staging) release() {
	for _, values := range s.copies {
		_ = driver.FreePinned(values)
	}
}

// sum queues one of the program's sums over ranks.
func (p *program) sum(op *kernels.AllReduce) error {
	if d := p.device; d.link.comm != nil {
		return d.link.sum(d.stream, op)
	}
	return p.staging.sum(p.device.stream, op)
}
