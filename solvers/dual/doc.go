// Package dual solves the quadratic programs of kernel machines:
//
//	minimize  ½·βᵀKβ + Linear·β   over  Lower ≤ β ≤ Upper,  and Σβ = Sum if Balanced
//
// The coefficients are signed (β = y·α in the usual notation), so the model is
// Σ β·k(x, ·) + Bias. Support vector classification and regression and the
// steps of a transductive SVM all have this form.
//
// A problem is solved through smaller ones. A large one hands a working set of
// its worst variables to the host, and has the device update its gradient. Any
// problem whose variables have mostly settled goes on with the rest. The
// smallest are solved by SMO with second-order selection, in vector code,
// helped by Newton steps on the free variables where it is slow.
//
// Kernel values are float32. Coefficients and the gradient by which convergence
// is judged are float64, so a large C causes no drift. No result depends on the
// number of threads.
package dual
