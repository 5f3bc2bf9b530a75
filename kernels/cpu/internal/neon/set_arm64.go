package neon

import "github.com/quell/quell/kernels/cpu/internal/micro"

// Set returns the kernels, which every arm64 processor can run.
func Set() *micro.Set { return newNEON() }
