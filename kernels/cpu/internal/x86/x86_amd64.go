package x86

import (
	"golang.org/x/sys/cpu"

	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// AVX512 returns the AVX-512 kernels, or nil if the processor cannot run them.
// Their BF16 entries need AVX512_BF16 as well.
func AVX512() *micro.Set {
	if x := cpu.X86; x.HasAVX512F && x.HasAVX512BW && x.HasAVX512DQ && x.HasAVX512VL {
		return newAVX512()
	}
	return nil
}

// AVX2 returns the AVX2 kernels, or nil if the processor cannot run them.
func AVX2() *micro.Set {
	if cpu.X86.HasAVX2 && cpu.X86.HasFMA {
		return newAVX2()
	}
	return nil
}

// FlushDenormals makes the calling thread treat denormal numbers as zero, since
// they can cost a hundred cycles each. It returns the mode for [SetMode].
func FlushDenormals() uint32 {
	const flushToZero, denormalsAreZero = 1 << 15, 1 << 6
	old := mode()
	SetMode(old | flushToZero | denormalsAreZero)
	return old
}

func mode() uint32

// SetMode sets the calling thread's floating-point mode.
func SetMode(mode uint32)

// Pause tells the processor that the caller is waiting in a loop.
func Pause()
