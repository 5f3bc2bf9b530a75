package sparse

import (
	"slices"

	"github.com/quell/quell/solvers/locate/internal/parallel"
)

// product returns A Bᵀ in the storage of c. All are row-major, and the rows of a
// and b have k entries. Each entry is summed in order, whatever thread has it.
func product(c, a, b []float64, k int) []float64 {
	m, n := len(a)/k, len(b)/k
	c = slices.Grow(c[:0], m*n)[:m*n]
	const worthAThread = 1 << 19 // multiplications
	if m*n*k < 2*worthAThread {
		productRows(c, a, b, k)
		return c
	}
	whole := c
	parallel.For((m+3)/4, worthAThread/(4*n*k), func(from, to int) {
		productRows(whole[4*from*n:], a[4*from*k:min(4*to, m)*k], b, k)
	})
	return c
}

func productRows(c, a, b []float64, k int) {
	n := len(b) / k
	for ; len(a) >= 4*k; a, c = a[4*k:], c[4*n:] {
		for j := 0; j < n; j += 2 {
			next := min(j+1, n-1)
			t := tile(a, b[j*k:][:k], b[next*k:])
			c[j], c[n+j], c[2*n+j], c[3*n+j] = t[0], t[1], t[2], t[3]
			c[next], c[n+next], c[2*n+next], c[3*n+next] = t[4], t[5], t[6], t[7]
		}
	}
	for ; len(a) > 0; a, c = a[k:], c[n:] {
		for j := range n {
			c[j] = dot(a[:k], b[j*k:])
		}
	}
}

// tile returns the products of the first four rows of a with x, then with y.
func tile(a, x, y []float64) [8]float64 {
	k := len(x)
	a0, a1, a2, a3, y := a[:k], a[k:][:k], a[2*k:][:k], a[3*k:][:k], y[:k]
	var x0, x1, x2, x3, y0, y1, y2, y3 float64
	for i, u := range x {
		v := y[i]
		x0, y0 = x0+a0[i]*u, y0+a0[i]*v
		x1, y1 = x1+a1[i]*u, y1+a1[i]*v
		x2, y2 = x2+a2[i]*u, y2+a2[i]*v
		x3, y3 = x3+a3[i]*u, y3+a3[i]*v
	}
	return [8]float64{x0, x1, x2, x3, y0, y1, y2, y3}
}

// dot multiplies a with the start of b.
func dot(a, b []float64) (sum float64) {
	b = b[:len(a)]
	for i, x := range a {
		sum += x * b[i]
	}
	return sum
}

// subtract takes s times the start of b from a.
func subtract(a, b []float64, s float64) {
	b = b[:len(a)]
	for i := range a {
		a[i] -= s * b[i]
	}
}
