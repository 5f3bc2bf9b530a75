package hostmem

import "golang.org/x/sys/unix"

// PreferHugePages spares large tensors most page faults and TLB misses. It is
// only advice, so a refusal does not matter.
func PreferHugePages(mapping []byte) { _ = unix.Madvise(mapping, unix.MADV_HUGEPAGE) }
