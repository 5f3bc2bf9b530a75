// Package svm fits support vector machines on any device: epsilon-SVR with
// several targets, and multi-class classification with class weights. The
// problems and their parameters are LIBSVM's.
//
// Inputs are gonum matrices with a point in each row, and are used as they are:
// scale them first. Models are plain data. A fit that does not converge returns
// no model, and an error that wraps [dual.ErrUnconverged].
//
// To choose parameters, a [Fold] runs many fits on distances that it computes once.
package svm
