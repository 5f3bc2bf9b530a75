//go:build !linux

package hostmem

// PreferHugePages does nothing on this system.
func PreferHugePages([]byte) {}
