// Package tabular fits kernel models to tables, and predicts and scores with them.
//
// [Fit] picks the columns, tunes C, gamma and epsilon by simulated annealing,
// measures the error on rows that neither the tuning nor the fit has seen, and
// returns a [Model]. Inputs and targets are standardised, each time by the rows
// being trained on alone; a model takes and gives values in the table's own
// units, and finds its columns by name.
//
// Messages name options by their flags in the quell command.
package tabular
