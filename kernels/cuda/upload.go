package cuda

import (
	"errors"

	"github.com/quell/quell/kernels/cuda/driver"
)

const (
	uploadBytes = 256 << 10
	uploadSlots = 64
)

// uploader moves host memory to the card while earlier steps still run. The
// destination may be in use until then, so data crosses the bus into a landing
// slot on a stream of its own, and only the last short hop waits its turn.
type uploader struct {
	stream  driver.Stream
	pinned  []byte
	landing *buffer
	arrived [uploadSlots]driver.Event
	freed   [uploadSlots]driver.Event
	next    int
}

func (u *uploader) open(d *Device) (err error) {
	if u.stream, err = driver.NewStream(); err != nil {
		return err
	}
	if u.pinned, err = driver.AllocPinned(uploadSlots * uploadBytes); err != nil {
		return err
	}
	if u.landing, err = d.alloc(uploadSlots * uploadBytes); err != nil {
		return err
	}
	for i := range uploadSlots {
		if u.arrived[i], err = driver.NewEvent(false); err != nil {
			return err
		}
		if u.freed[i], err = driver.NewEvent(false); err != nil {
			return err
		}
	}
	return d.stream.Synchronize() // the landing slots are zeroed on the other stream
}

// send queues a copy of at most uploadBytes on work.
func (u *uploader) send(work driver.Stream, to pointer, src []byte) error {
	slot := u.next
	u.next = (slot + 1) % uploadSlots
	if err := u.freed[slot].Synchronize(); err != nil {
		return err
	}
	pinned, landing := u.pinned[slot*uploadBytes:][:len(src)], u.landing.base+pointer(slot*uploadBytes)
	copy(pinned, src)
	return errors.Join(
		u.stream.CopyToDevice(landing, pinned),
		u.stream.Record(u.arrived[slot]),
		work.Wait(u.arrived[slot]),
		work.Copy(to, landing, len(src)),
		work.Record(u.freed[slot]),
	)
}

func (u *uploader) close() error {
	var errs []error
	for _, event := range append(u.arrived[:], u.freed[:]...) {
		if event != 0 {
			errs = append(errs, event.Destroy())
		}
	}
	if u.pinned != nil {
		errs = append(errs, driver.FreePinned(u.pinned))
	}
	if u.stream != 0 {
		errs = append(errs, u.stream.Destroy())
	}
	return errors.Join(errs...)
}
