//go:build !arm64

package neon

import "github.com/quell/quell/kernels/cpu/internal/micro"

// Set returns nil on this architecture.
func Set() *micro.Set { return nil }
