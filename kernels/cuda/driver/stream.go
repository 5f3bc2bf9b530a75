package driver

import (
	"time"
	"unsafe"
)

// Stream is a queue of work that the device does in order.
type Stream uintptr

const nonBlocking = 1

// NewStream returns a stream that does not synchronise with the default stream.
func NewStream() (s Stream, err error) {
	err = cuStreamCreate.call(uintptr(unsafe.Pointer(&s)), nonBlocking)
	return s, err
}

// NewUrgentStream is [NewStream] for work that takes each multiprocessor that
// falls free, ahead of other streams' waiting blocks.
func NewUrgentStream() (s Stream, err error) {
	priority := -100 // the driver clamps it to the card's highest
	err = cuStreamCreateWithPriority.call(uintptr(unsafe.Pointer(&s)), nonBlocking, uintptr(priority))
	return s, err
}

// Wait holds the stream's later work back until the latest record of e is reached.
func (s Stream) Wait(e Event) error { return cuStreamWaitEvent.pass(uintptr(s), uintptr(e), 0) }

// Record puts e after the stream's work so far.
func (s Stream) Record(e Event) error { return cuEventRecord.pass(uintptr(e), uintptr(s)) }

// Synchronize waits for the stream's work so far.
func (s Stream) Synchronize() error { return cuStreamSynchronize.pass(uintptr(s)) }

// Destroy releases the stream once its work is done.
func (s Stream) Destroy() error { return cuStreamDestroy.pass(uintptr(s)) }

// Event marks a place in a stream.
type Event uintptr

// NewEvent returns an event. Only a timed one serves [Event.Since]; the others are cheaper.
func NewEvent(timed bool) (e Event, err error) {
	const disableTiming = 2
	var flags uintptr
	if !timed {
		flags = disableTiming
	}
	err = cuEventCreate.call(uintptr(unsafe.Pointer(&e)), flags)
	return e, err
}

// Synchronize waits until the event's latest record, if it has one, is reached.
func (e Event) Synchronize() error { return cuEventSynchronize.pass(uintptr(e)) }

// Since returns the time from start to e. Both have been reached.
func (e Event) Since(start Event) (time.Duration, error) {
	var milliseconds float32
	err := cuEventElapsedTime.call(uintptr(unsafe.Pointer(&milliseconds)), uintptr(start), uintptr(e))
	return time.Duration(float64(milliseconds) * float64(time.Millisecond)), err
}

// Destroy releases the event.
func (e Event) Destroy() error { return cuEventDestroy.pass(uintptr(e)) }
