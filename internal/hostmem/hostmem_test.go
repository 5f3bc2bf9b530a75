package hostmem

import (
	"runtime/debug"
	"testing"
)

func TestMappedMemoryIsTakenFromTheHeapsShare(t *testing.T) {
	const container, mapped = 200 << 20, 100 << 20
	limit = func() int { return container }
	t.Setenv("GOMEMLIMIT", "")
	defer debug.SetMemoryLimit(debug.SetMemoryLimit(-1))
	PaceCollector()
	before := debug.SetMemoryLimit(-1)
	Mapped(mapped)
	if after, free := debug.SetMemoryLimit(-1), Free(); before >= container || before-after != mapped || free <= 0 || free >= container-mapped {
		t.Errorf("the heap's limit went from %d to %d, and %d bytes are free", before, after, free)
	}
	if Mapped(-mapped); debug.SetMemoryLimit(-1) != before {
		t.Error("the heap did not get its share back")
	}
}
