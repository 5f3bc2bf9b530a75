// Package report presents results: as tables for people, as JSON for programs,
// and, through a [Console], as work goes on.
package report
