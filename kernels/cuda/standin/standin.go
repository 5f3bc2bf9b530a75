package standin

import (
	"context"
	"errors"
	"os"
	"path/filepath"
	"strings"
	"testing"
)

// Use makes the stand-in this process's CUDA driver, posing as card and running
// the kernels of the .cu files in the folder sources ("" for none). It must come
// before the process's first call of package driver. Each call starts afresh:
// earlier contexts, with all that was in them, and planted faults are gone, so
// tests that use it cannot be parallel. It skips the test where the stand-in is
// unavailable.
func Use(t testing.TB, card Card, sources string) {
	t.Helper()
	library, kernels, err := build(t.Context(), sources)
	if errors.Is(err, ErrUnavailable) {
		t.Skip(err)
	}
	if err == nil {
		err = install(library)
	}
	if err == nil {
		err = control("standin_configure", card.settings(kernels))
	}
	if err != nil {
		t.Fatal(err)
	}
}

// Corrupt makes the named kernel give wrong results until the next [Use] or
// Corrupt: as each of its blocks ends, the highest exponent bit flips in the last
// element of every store that the block made to device memory. Counters that
// atomics update are spared.
func Corrupt(t testing.TB, kernel string) {
	t.Helper()
	if err := control("standin_corrupt", kernel); err != nil {
		t.Fatal(err)
	}
}

// Environ returns the variables that, added to another process's environment, do
// for it what [Use] does for this one.
func Environ(ctx context.Context, card Card, sources string) ([]string, error) {
	library, kernels, err := build(ctx, sources)
	if err != nil {
		return nil, err
	}
	// An empty entry would stand for the working folder.
	search := strings.TrimSuffix(filepath.Dir(library)+":"+os.Getenv("LD_LIBRARY_PATH"), ":")
	return []string{"LD_LIBRARY_PATH=" + search, "QUELL_STANDIN=" + card.settings(kernels)}, nil
}

// NCCL returns the path of a stand-in for libnccl.so.2, which sums between
// processes of this machine that all have this stand-in as their driver.
func NCCL(ctx context.Context) (string, error) {
	paths, err := makeAll(ctx, func(own files) ([]target, error) { return []target{ncclTarget(own)}, nil })
	if err != nil {
		return "", err
	}
	return paths[0], nil
}
