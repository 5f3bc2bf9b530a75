//go:build !cu

package driver_test

import (
	"errors"
	"os"
	"os/exec"
	"path/filepath"
	"runtime"
	"testing"

	"github.com/quell/quell/kernels/cuda/driver"
)

// inChild runs the test again in a process whose libcuda.so.1 is what prepare
// writes, and reports whether this is that process.
func inChild(t *testing.T, prepare func(library string)) bool {
	t.Helper()
	const marker = "QUELL_DRIVER_TEST_CHILD"
	if os.Getenv(marker) != "" {
		return true
	}
	if runtime.GOOS != "linux" {
		t.Skip("the test replaces the driver through LD_LIBRARY_PATH")
	}
	folder := t.TempDir()
	prepare(filepath.Join(folder, "libcuda.so.1"))
	child := exec.CommandContext(t.Context(), os.Args[0], "-test.run", t.Name())
	child.Env = append(os.Environ(), marker+"=1", "LD_LIBRARY_PATH="+folder)
	if output, err := child.CombinedOutput(); err != nil {
		t.Errorf("%v:\n%s", err, output)
	}
	return false
}

func TestUnloadableDriver(t *testing.T) {
	if inChild(t, func(library string) { ok(t, os.WriteFile(library, nil, 0o600)) }) {
		if err := driver.Init(); !errors.Is(err, driver.ErrNoDriver) {
			t.Errorf("got %v", err)
		}
	}
}

func TestDriverWithoutTheCall(t *testing.T) {
	if _, err := exec.LookPath("g++"); err != nil {
		t.Skip(err)
	}
	if inChild(t, func(library string) {
		ok(t, exec.CommandContext(t.Context(), "g++", "-shared", "-o", library, "-x", "c++", os.DevNull).Run())
	}) {
		wantError(t, driver.Init(), driver.DriverTooOld, "cuInit: the NVIDIA driver is too old")
	}
}
