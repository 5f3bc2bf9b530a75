// Package gram computes what kernel methods need of pairs of points, on any
// device: distances, kernel matrices and their products, nearest neighbours and
// graph Laplacians.
//
// A set of points is a gonum matrix with a point in each row. [FromTensor] makes
// one of a gorgonia tensor, and [Matrix.Tensor] goes the other way.
//
// Points are held in float32. Before they are rounded for a distance they are
// moved, in float64, so that their middle lies at the origin: data far from the
// origin loses nothing. Work goes to the device in blocks of x's rows, so only z
// has to fit there.
package gram
