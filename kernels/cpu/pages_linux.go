package cpu

import "golang.org/x/sys/unix"

// preferHugePages spares large tensors most page faults and TLB misses. It is
// only advice, so a refusal does not matter.
func preferHugePages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) }
