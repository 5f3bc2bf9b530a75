package report

import (
	"cmp"
	"fmt"
	"slices"
	"strconv"
	"strings"

	"github.com/quell/quell/metrics"
	"github.com/quell/quell/report/page"
)

const (
	// maxMatrixClasses is the widest confusion matrix that is printed whole.
	maxMatrixClasses = 30
	// maxConfusions is the length of the list that takes a wider one's place.
	maxConfusions = 30
	// maxBars is how many of the weakest classes get a bar.
	maxBars = 10
)

// share gives a value to a tenth of a per cent, and as 100% only if it is.
func share(value float64) string {
	if value > 0.999 && value < 1 {
		return ">99.9%"
	}
	return fmt.Sprintf("%.1f%%", 100*value)
}

func span(i metrics.Interval) string { return fmt.Sprintf("%.1f–%.1f", 100*i[0], 100*i[1]) }

// classes writes each class's scores, and the confusion matrix.
func (p *sheet) classes(s metrics.Scores) {
	p.line("class\tprecision\t recall\t     F1\tsupport\t95%% interval of F1")
	for _, c := range s.Classes {
		p.line("%s\t  %s\t%s\t%s\t%7d\t%s", plain(c.Name), percent(c.Precision), percent(c.Recall), percent(c.F1), c.Support, span(c.Intervals.F1))
	}
	p.line("")
	p.confusion(s)
}

// confusion writes the matrix, or if that is too wide, its largest mistakes.
func (p *sheet) confusion(s metrics.Scores) {
	if len(s.Classes) > maxMatrixClasses {
		p.table(confusions(s))
		return
	}
	cells := []string{`true \ predicted`}
	for _, c := range s.Classes {
		cells = append(cells, plain(c.Name))
	}
	p.line("%s", strings.Join(cells, "\t"))
	for truth, row := range s.Confusion {
		cells = append(cells[:0], plain(s.Classes[truth].Name))
		for _, count := range row {
			if count == 0 {
				cells = append(cells, ".")
			} else {
				cells = append(cells, strconv.Itoa(count))
			}
		}
		p.line("%s", strings.Join(cells, "\t"))
	}
}

// table writes a page's table as text, without its title.
func (p *sheet) table(t page.Table) {
	for _, row := range slices.Concat([][]string{t.Header}, t.Rows) {
		cells := make([]string, len(row))
		for i, cell := range row {
			cells[i] = plain(cell)
		}
		p.line("%s", strings.Join(cells, "\t"))
	}
}

func confusions(s metrics.Scores) page.Table {
	t, cells := page.Table{Header: []string{"most often confused", "with", "count"}}, s.Confusion.Mistakes()
	for _, c := range cells[:min(len(cells), maxConfusions)] {
		t.Rows = append(t.Rows, []string{s.Classes[c.Truth].Name, s.Classes[c.Predicted].Name, strconv.Itoa(c.Count)})
	}
	return t
}

func scoreFigure(label string, value float64, i metrics.Interval) page.Figure {
	return page.Figure{Label: label, Value: share(value), Note: "95% interval " + span(i)}
}

// scoreFigures returns a classifier's four scores, with their intervals.
func scoreFigures(s metrics.Scores) []page.Figure {
	return []page.Figure{
		scoreFigure("Accuracy", s.Accuracy, s.Intervals.Accuracy), scoreFigure("Macro precision", s.Precision, s.Intervals.Precision),
		scoreFigure("Macro recall", s.Recall, s.Intervals.Recall), scoreFigure("Macro F1", s.F1, s.Intervals.F1),
	}
}

// classBlocks adds each class's scores and the confusion matrix to a page.
func classBlocks(p *page.Page, s metrics.Scores) {
	names := make([]string, len(s.Classes))
	all := page.Table{Title: "Each class, with 95% intervals", Header: []string{"class", "support", "precision", "interval", "recall", "interval", "F1", "interval"}}
	for i, c := range s.Classes {
		names[i] = c.Name
		row := []string{c.Name, strconv.Itoa(c.Support)}
		for j, interval := range []metrics.Interval{c.Intervals.Precision, c.Intervals.Recall, c.Intervals.F1} {
			if interval == (metrics.Interval{0, 1}) { // no sample bears on the score
				row = append(row, "–", "")
			} else {
				row = append(row, share([]float64{c.Precision, c.Recall, c.F1}[j]), span(interval))
			}
		}
		all.Rows = append(all.Rows, row)
	}
	if weakest := weakestClasses(s); len(s.Classes) > maxBars && len(weakest.Bars) > 0 {
		p.Bars(weakest)
		p.Fold(fmt.Sprintf("Precision, recall and F1 of all %d classes", len(s.Classes)), func() { p.Table(all) })
	} else {
		p.Table(all)
	}
	p.Confusion("Confusion matrix", names, s.Confusion)
	if list := confusions(s); len(names) > page.MaxMatrixLabels && len(list.Rows) > 0 {
		p.Table(list)
	}
}

func weakestClasses(s metrics.Scores) page.Bars {
	weak := slices.DeleteFunc(slices.Clone(s.Classes), func(c metrics.ClassScores) bool { return c.F1 == 1 || c.Support == 0 })
	slices.SortStableFunc(weak, func(a, b metrics.ClassScores) int { return cmp.Compare(a.F1, b.F1) })
	chart := page.Bars{Title: "The weakest classes: F1, with its 95% interval", Max: 1}
	for _, c := range weak[:min(len(weak), maxBars)] {
		chart.Bars = append(chart.Bars, page.Bar{Label: c.Name, Value: c.F1, Low: c.Intervals.F1[0], High: c.Intervals.F1[1], Text: share(c.F1)})
	}
	return chart
}
