// Package neon holds the kernels of package micro for arm64. Command gen writes
// them; run go generate after changing it.
package neon

//go:generate go run ../gen NEON
