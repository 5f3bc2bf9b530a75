package standin_test

import (
	"os"
	"os/exec"
	"path/filepath"
	"regexp"
	"testing"
)

func TestLayoutsMatchCuTe(t *testing.T) {
	cutlass, cuda := os.Getenv("QUELL_CUTLASS_INCLUDE"), os.Getenv("QUELL_CUDA_INCLUDE")
	if cutlass == "" || cuda == "" {
		t.Skip("set QUELL_CUTLASS_INCLUDE and QUELL_CUDA_INCLUDE to the include folders of CUTLASS and of the CUDA toolkit")
	}
	// Reading the source here makes go test notice when it changes.
	source, program := must(os.Open("testdata/layouts.cc")), filepath.Join(t.TempDir(), "layouts")
	defer func() { _ = source.Close() }()
	compile := exec.CommandContext(t.Context(), "g++", "-std=c++17", "-w", "-I", cutlass, "-I", cuda, "-o", program, source.Name())
	if output, err := compile.CombinedOutput(); err != nil {
		t.Fatalf("%v:\n%s", err, output)
	}
	output := must(exec.CommandContext(t.Context(), program).Output())
	comparisons := regexp.MustCompile(`compared (\S+) ([1-9]\d*) (\d+)`).FindAllStringSubmatch(string(output), -1)
	if len(comparisons) != 19 {
		t.Fatalf("got %d comparisons, want 19:\n%s", len(comparisons), output)
	}
	for _, c := range comparisons {
		if c[3] != "0" {
			t.Errorf("%s: %s of %s elements are misplaced", c[1], c[3], c[2])
		}
	}
}
