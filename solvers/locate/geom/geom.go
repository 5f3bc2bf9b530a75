// Package geom holds the small vectors and matrices of localization. Two
// dimensions are three with every Z term zero.
//
// Nothing here multiplies absolute coordinates, so they may be as large as UTM's.
package geom

import "math"

// Vec is a point or a displacement, in metres.
type Vec struct{ X, Y, Z float64 }

// VecOf returns the vector with the two or three coordinates c.
func VecOf(c []float64) Vec {
	if len(c) == 2 {
		return Vec{X: c[0], Y: c[1]}
	}
	return Vec{c[0], c[1], c[2]}
}

// Array returns the coordinates in order.
func (a Vec) Array() [3]float64 { return [3]float64{a.X, a.Y, a.Z} }

// Add returns a + b.
func (a Vec) Add(b Vec) Vec { return Vec{a.X + b.X, a.Y + b.Y, a.Z + b.Z} }

// Sub returns a - b.
func (a Vec) Sub(b Vec) Vec { return Vec{a.X - b.X, a.Y - b.Y, a.Z - b.Z} }

// Scale returns s a.
func (a Vec) Scale(s float64) Vec { return Vec{s * a.X, s * a.Y, s * a.Z} }

// Dot returns the inner product.
func (a Vec) Dot(b Vec) float64 { return a.X*b.X + a.Y*b.Y + a.Z*b.Z }

// Cross returns the vector product.
func (a Vec) Cross(b Vec) Vec { return Vec{a.Y*b.Z - a.Z*b.Y, a.Z*b.X - a.X*b.Z, a.X*b.Y - a.Y*b.X} }

// Norm returns the length.
func (a Vec) Norm() float64 { return math.Sqrt(a.Dot(a)) }

// Unit returns the direction and the length. The zero vector points along X.
func (a Vec) Unit() (Vec, float64) {
	length := a.Norm()
	if length == 0 {
		return Vec{X: 1}, 0
	}
	return a.Scale(1 / length), length
}

// Outer returns s a aᵀ.
func (a Vec) Outer(s float64) Sym {
	x, y, z := s*a.X, s*a.Y, s*a.Z
	return Sym{x * a.X, x * a.Y, y * a.Y, x * a.Z, y * a.Z, z * a.Z}
}

// Sym is a symmetric matrix: a covariance or its inverse.
type Sym struct{ XX, XY, YY, XZ, YZ, ZZ float64 }

// Iso returns s times the identity of dim dimensions.
func Iso(dim int, s float64) Sym { return Sym{XX: s, YY: s, ZZ: s * float64(dim-2)} }

// Add returns a + b.
func (a Sym) Add(b Sym) Sym {
	return Sym{a.XX + b.XX, a.XY + b.XY, a.YY + b.YY, a.XZ + b.XZ, a.YZ + b.YZ, a.ZZ + b.ZZ}
}

// Scale returns s a.
func (a Sym) Scale(s float64) Sym {
	return Sym{s * a.XX, s * a.XY, s * a.YY, s * a.XZ, s * a.YZ, s * a.ZZ}
}

// AddOuter adds s v vᵀ in place, for inner loops.
func (a *Sym) AddOuter(v Vec, s float64) {
	x, y := s*v.X, s*v.Y
	a.XX += x * v.X
	a.XY += x * v.Y
	a.YY += y * v.Y
	a.XZ += x * v.Z
	a.YZ += y * v.Z
	a.ZZ += s * v.Z * v.Z
}

// Mul returns a v.
func (a Sym) Mul(v Vec) Vec {
	return Vec{a.XX*v.X + a.XY*v.Y + a.XZ*v.Z, a.XY*v.X + a.YY*v.Y + a.YZ*v.Z, a.XZ*v.X + a.YZ*v.Y + a.ZZ*v.Z}
}

// Quad returns vᵀ a v.
func (a Sym) Quad(v Vec) float64 { return v.Dot(a.Mul(v)) }

// Trace returns the sum of the diagonal.
func (a Sym) Trace() float64 { return a.XX + a.YY + a.ZZ }

// Inverse inverts a positive semidefinite matrix other than zero. A ridge at the
// level of rounding keeps the result finite and positive.
func (a Sym) Inverse(dim int) Sym {
	if dim == 2 {
		ridge := 1e-13 * (a.XX + a.YY)
		xx, yy := a.XX+ridge, a.YY+ridge
		scale := 1 / (xx*yy - a.XY*a.XY)
		return Sym{XX: yy * scale, XY: -a.XY * scale, YY: xx * scale}
	}
	ridge := 1e-13 * a.Trace()
	// a = L D Lᵀ, which unlike cofactors survives two small eigenvalues.
	d0 := 1 / (a.XX + ridge)
	l10 := a.XY * d0
	d1 := 1 / (a.YY + ridge - l10*a.XY)
	inverse := Sym{XX: d0 + l10*l10*d1, XY: -l10 * d1, YY: d1}
	l20, rest := a.XZ*d0, a.YZ-l10*a.XZ
	l21 := rest * d1
	return inverse.Add(Vec{l10*l21 - l20, -l21, 1}.Outer(1 / (a.ZZ + ridge - l20*a.XZ - l21*rest)))
}

// Root returns the columns of the lower triangular L with L Lᵀ = a.
func (a Sym) Root() (columns [3]Vec) {
	if a.XX > 0 {
		columns[0] = Vec{a.XX, a.XY, a.XZ}.Scale(1 / math.Sqrt(a.XX))
		a = a.Add(columns[0].Outer(-1))
	}
	if a.YY > 0 {
		columns[1] = Vec{0, a.YY, a.YZ}.Scale(1 / math.Sqrt(a.YY))
		a = a.Add(columns[1].Outer(-1))
	}
	columns[2].Z = math.Sqrt(max(a.ZZ, 0))
	return columns
}

// Gaussian is a belief about a position.
type Gaussian struct {
	Mean Vec
	Cov  Sym
}

// Ellipse95 returns the squared Mahalanobis distance within which a Gaussian
// holds 95% of its mass.
func Ellipse95(dim int) float64 {
	if dim == 2 {
		return 5.991464547107979
	}
	return 7.814727903251179
}

// Plane is a mirror: a line in two dimensions, a plane in three.
type Plane struct{ Point, Normal Vec }

// Height returns the signed distance of p from the plane.
func (m Plane) Height(p Vec) float64 { return p.Sub(m.Point).Dot(m.Normal) }

// Reflect returns the mirror image of p.
func (m Plane) Reflect(p Vec) Vec { return p.Sub(m.Normal.Scale(2 * m.Height(p))) }

// Centroid returns the mean of one or more points.
func Centroid(points []Vec) Vec {
	var sum Vec
	for _, p := range points {
		sum = sum.Add(p.Sub(points[0]))
	}
	return points[0].Add(sum.Scale(1 / float64(len(points))))
}

// Scatter returns the mean and the covariance of one or more points.
func Scatter(points []Vec) Gaussian {
	g, share := Gaussian{Mean: Centroid(points)}, 1/float64(len(points))
	for _, p := range points {
		g.Cov.AddOuter(p.Sub(g.Mean), share)
	}
	return g
}

// FitPlane returns the plane nearest to one or more points, and the mean of
// their squared heights.
func FitPlane(dim int, points []Vec) (Plane, float64) {
	g := Scatter(points)
	if g.Cov.Trace() == 0 {
		return Plane{g.Mean, Vec{Y: 1}}, 0
	}
	// Squaring the inverse leaves only the direction of least spread.
	a := g.Cov.Inverse(dim)
	var x, y, z Vec
	for range 6 {
		a = a.Scale(1 / a.Trace())
		x, y, z = a.Mul(Vec{a.XX, a.XY, a.XZ}), a.Mul(Vec{a.XY, a.YY, a.YZ}), a.Mul(Vec{a.XZ, a.YZ, a.ZZ})
		a = Sym{x.X, x.Y, y.Y, x.Z, y.Z, z.Z}
	}
	if a.YY > a.XX {
		x = y
	}
	if a.ZZ > max(a.XX, a.YY) {
		x = z
	}
	normal, _ := x.Unit()
	return Plane{g.Mean, normal}, g.Cov.Quad(normal)
}

// Nowhere returns the position of a node of which nothing is known.
func Nowhere() Vec { return Vec{math.NaN(), math.NaN(), math.NaN()} }

// Placed reports whether a is not [Nowhere].
func (a Vec) Placed() bool { return !math.IsNaN(a.X) }
