// Package report presents results: as text and HTML pages for people, as JSON and
// CSV for programs, and, through a [Console], as work goes on.
package report
