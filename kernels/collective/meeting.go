package collective

import (
	"bytes"
	"cmp"
	"context"
	"encoding/gob"
	"errors"
	"fmt"
	"math"
	"slices"
	"time"

	"github.com/quell/quell/kernels/collective/internal/mpi"
	"github.com/quell/quell/kernels/collective/internal/native"
)

const (
	// grace is how long a rank that has failed waits for the others to come to a
	// meeting. They never do if it left them in the middle of a step.
	grace = 20 * time.Second
	// forever leaves a rank that does not come to the watch.
	forever = time.Duration(math.MaxInt64)
)

// await reports whether r was done within limit. MPI's own waits would spin on a
// core that the rank being waited for may need.
func await(r *mpi.Request, limit time.Duration) bool {
	const eager, longestRest = time.Millisecond, 5 * time.Millisecond
	for start := time.Now(); !r.Done(); {
		switch waited := time.Since(start); {
		case waited > limit:
			return false
		case waited < eager:
			native.Rest(0)
		default:
			native.Rest(min(waited/64, longestRest))
		}
	}
	return true
}

// meet is the one shape of all meetings, so that any of them matches a failed
// rank's. It returns the bits of all ranks' flags, and their messages, each with
// padding after it.
func (w *World) meet(flags uint64, message []byte, own error) (uint64, [][]byte, error) {
	if w.failure != nil {
		return 0, nil, cmp.Or(own, w.failure)
	}
	const flagsWord, lengthWord, failureWord = 0, 1, 2
	words, limit := []uint64{flagsWord: flags, lengthWord: uint64(len(message)), failureWord: 0}, forever
	if own != nil {
		w.watch.cancel()
		report := failure{Message: own.Error(), Cancelled: errors.Is(own, context.Canceled)}
		if !report.Cancelled {
			limit = min(grace, w.watch.timeout)
		}
		message, _ = encode(report) // a string and a bool always can be
		words[failureWord] = uint64(len(message))
	}
	if !await(w.meetings.BeginOr(words), limit) {
		w.watch.abort(own)
	}
	if words[failureWord] != 0 && own == nil {
		message = nil
	}
	// The bits of all lengths together are at least the greatest of them.
	length := int(cmp.Or(words[failureWord], words[lengthWord]))
	if length == 0 {
		return words[flagsWord], nil, nil
	}
	padded := make([]byte, length)
	copy(padded, message)
	messages := slices.Collect(slices.Chunk(w.meetings.Gather(padded), length))
	if words[failureWord] != 0 {
		w.failure = w.blame(messages, own)
	}
	return words[flagsWord], messages, w.failure
}

// failure is an error as another rank hears of it.
type failure struct {
	Message   string
	Cancelled bool
}

// blame returns the error of the first rank that did not merely give up because
// of a cancelled context. It names that rank unless all say the same.
func (w *World) blame(messages [][]byte, own error) error {
	reports := make([]failure, len(messages))
	for rank, message := range messages {
		_ = decode(message, &reports[rank]) // nothing but padding from a rank that has not failed
	}
	first := slices.IndexFunc(reports, func(f failure) bool { return f.Message != "" && !f.Cancelled })
	switch {
	case first < 0:
		return cmp.Or(own, context.Canceled)
	case !slices.ContainsFunc(reports, func(f failure) bool { return f != reports[first] }):
		return own
	case first == w.rank:
		return fmt.Errorf("rank %d: %w", first, own)
	}
	return fmt.Errorf("rank %d: %s", first, reports[first].Message)
}

func encode(value any) ([]byte, error) {
	var message bytes.Buffer
	err := gob.NewEncoder(&message).Encode(value)
	return message.Bytes(), err
}

func decode(message []byte, value any) error {
	return gob.NewDecoder(bytes.NewReader(message)).Decode(value)
}

// Settle is a meeting at which each rank says how it has fared. The result is
// nil on all ranks or an error on all, and every later meeting repeats an error.
// If the others do not come soon, a rank with an error prints it and ends the job.
func (w *World) Settle(err error) error {
	if w.Size() > 1 {
		_, _, err = w.meet(0, nil, err)
	}
	return err
}

// Any is a meeting that returns the bits that any rank has set.
func (w *World) Any(flags uint64) (_ uint64, err error) {
	if w.Size() > 1 {
		flags, _, err = w.meet(flags, nil, nil)
	}
	return flags, err
}

// Gather is a meeting that returns every rank's value, in the order of the
// ranks. The values travel as [encoding/gob] has them.
func Gather[T any](w *World, value T) ([]T, error) {
	if w.Size() == 1 {
		return []T{value}, nil
	}
	type parcel struct{ Value T } // gob refuses a nil pointer anywhere but in a field
	message, err := encode(parcel{value})
	_, messages, err := w.meet(0, message, err)
	if err != nil {
		return nil, err
	}
	values := make([]T, len(messages))
	for rank, message := range messages {
		var p parcel
		if err := decode(message, &p); err != nil {
			return nil, fmt.Errorf("rank %d sent something unexpected, so start the same Quell with the same command on every rank: %w", rank, err)
		}
		values[rank] = p.Value
	}
	return values, nil
}

// Same is a meeting that fails unless all ranks give the same text. What names
// the text, for the error.
func (w *World) Same(what, text string) error {
	texts, err := Gather(w, text)
	if other := slices.IndexFunc(texts, func(t string) bool { return t != texts[0] }); other >= 0 {
		return fmt.Errorf("every rank must have the same %s, but rank 0 has %s and rank %d has %s", what, texts[0], other, texts[other])
	}
	return err
}

// InTurn calls do on the first rank of each machine, and then on the others. So
// a cache that a machine's ranks share is filled once. It is a meeting.
func (w *World) InTurn(do func() error) error {
	if w.Size() == 1 {
		return do()
	}
	for _, first := range []bool{true, false} {
		var err error
		if first == (w.local == 0) {
			err = do()
		}
		if err := w.Settle(err); err != nil {
			return err
		}
	}
	return nil
}

// Map shares out total things in a row. Each rank calls work on its
// [World.Share], which may be empty, and gets all ranks' results end to end. It
// is a meeting.
func Map[T any](w *World, total int, work func(first, count int) ([]T, error)) ([]T, error) {
	own, err := work(w.Share(total))
	if err != nil || w.Size() == 1 {
		return own, w.Settle(err)
	}
	parts, err := Gather(w, own)
	return slices.Concat(parts...), err
}
