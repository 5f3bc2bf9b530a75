// Package x86 holds the kernels of package micro for AVX-512 and AVX2. Command
// gen writes them; run go generate after changing it.
package x86

//go:generate go run ../gen AVX512
//go:generate go run ../gen AVX2
