//go:build !amd64

package x86

import "github.com/quell/quell/kernels/cpu/internal/micro"

// AVX512 returns nil on this architecture.
func AVX512() *micro.Set { return nil }

// AVX2 returns nil on this architecture.
func AVX2() *micro.Set { return nil }

// FlushDenormals does nothing on this architecture.
func FlushDenormals() uint32 { return 0 }

// SetMode does nothing on this architecture.
func SetMode(uint32) {}

// Pause does nothing on this architecture.
func Pause() {}
