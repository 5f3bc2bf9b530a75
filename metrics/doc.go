// Package metrics scores predictions. Scores are fractions from 0 to 1 and
// follow scikit-learn: a ratio with nothing to divide by is 0, and a macro
// average covers the classes that occur among the labels or the predictions.
package metrics
