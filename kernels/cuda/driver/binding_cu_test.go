//go:build cu

package driver_test

import (
	"testing"

	"gorgonia.org/cu"

	"github.com/quell/quell/kernels/cuda/driver"
	"github.com/quell/quell/kernels/cuda/standin"
)

func TestSharesContextAndMemoryWithCu(t *testing.T) {
	s, f := open(t, standin.H100())
	ok(t, driver.Context(0).SetCurrent(), cu.SetCurrentContext(must(cu.Device(0).RetainPrimaryCtx())))
	x := driver.Pointer(must(cu.MemAlloc(4 * elements)))
	ok(t, s.Memset(x, 0, 4*elements), s.Launch(scale(f, x, 1, 7)))
	wantAll(t, s, x, 7)
	ok(t, cu.MemFree(cu.DevicePtr(x)), cu.Device(0).ReleasePrimaryCtx())
}
