// Package semisup learns a classifier from a few labelled rows and many
// unlabelled ones, by TSVM-MKL (Tian, Gasso and Canu, 2012): a transductive SVM
// over a learned mix of kernels.
//
// Plain Gaussian kernels suit classes that form clusters. Kernels deformed by a
// graph Laplacian suit classes that lie along a manifold. [Fit] weighs both
// kinds while it moves the boundary away from the unlabelled rows, and its
// [Summary] tells which kind won. The [Model] is inductive: it predicts rows
// that it has never seen.
//
// Pass columns as they were measured: the model does its own scaling. In this
// package a "point" is a row that takes part in the fit, after scaling, with the
// labelled ones first. A "task" is one class against the rest; two classes make
// one task.
package semisup
