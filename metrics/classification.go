package metrics

import "slices"

// Confusion counts samples: element [t][p] is those of true class t that were
// predicted as class p.
type Confusion [][]int

// NewConfusion returns a matrix of zeros.
func NewConfusion(classes int) Confusion {
	c := make(Confusion, classes)
	for i := range c {
		c[i] = make([]int, classes)
	}
	return c
}

// Add counts one sample.
func (c Confusion) Add(truth, predicted int) { c[truth][predicted]++ }

// Scores summarises a classifier. Precision, Recall and F1 are macro averages.
type Scores struct {
	Accuracy  float64       `json:"accuracy"`
	Precision float64       `json:"precision"`
	Recall    float64       `json:"recall"`
	F1        float64       `json:"f1"`
	Intervals Intervals     `json:"intervals"`
	Samples   int           `json:"samples"`
	Classes   []ClassScores `json:"classes"`
	Confusion Confusion     `json:"confusion"`
}

// ClassScores is one class against the rest.
type ClassScores struct {
	Name      string         `json:"name"`
	Precision float64        `json:"precision"`
	Recall    float64        `json:"recall"`
	F1        float64        `json:"f1"`
	Support   int            `json:"support"` // samples that truly are of the class
	Intervals ClassIntervals `json:"intervals"`
}

// Scores works out the scores, given a name for each class.
func (c Confusion) Scores(names []string) Scores {
	s := ScoreCells(c.cells(), names[:len(c)])
	s.Confusion = c
	return s
}

// ScoreCells is [Confusion.Scores] without the matrix, which for many classes is
// mostly zeros. Several cells may have the same place.
func ScoreCells(cells []Cell, names []string) Scores {
	s := Scores{Classes: make([]ClassScores, len(names))}
	correct, occurring := 0, 0
	totals := make([]classTotals, len(names))
	for _, c := range cells {
		totals[c.Truth].support += c.Count
		if totals[c.Predicted].predicted += c.Count; c.Truth == c.Predicted {
			totals[c.Truth].hits += c.Count
		}
	}
	for class, t := range totals {
		support, predicted, hits := t.support, t.predicted, t.hits
		one := ClassScores{
			Name:      names[class],
			Precision: ratio(float64(hits), predicted),
			Recall:    ratio(float64(hits), support),
			F1:        ratio(float64(2*hits), support+predicted),
			Support:   support,
			Intervals: classIntervals(hits, support, predicted),
		}
		s.Classes[class] = one
		s.Precision += one.Precision
		s.Recall += one.Recall
		s.F1 += one.F1
		s.Samples += support
		correct += hits
		if support+predicted > 0 {
			occurring++
		}
	}
	s.Accuracy = ratio(float64(correct), s.Samples)
	s.Precision, s.Recall, s.F1 = ratio(s.Precision, occurring), ratio(s.Recall, occurring), ratio(s.F1, occurring)
	macro := func(score float64, ofRow, ofColumn int) Interval {
		return wilson(score, effectiveSamples(score, cells, totals, ofRow, ofColumn))
	}
	s.Intervals = Intervals{wilson(s.Accuracy, float64(s.Samples)), ClassIntervals{macro(s.Precision, 0, 1), macro(s.Recall, 1, 0), macro(s.F1, 1, 1)}}
	return s
}

// classTotals is the sums of a class's row and column, and the count that they share.
type classTotals struct{ support, predicted, hits int }

// Cell is a count of a confusion matrix, with its place.
type Cell struct{ Truth, Predicted, Count int }

// cells returns those that are not zero.
func (c Confusion) cells() (cells []Cell) {
	for truth, row := range c {
		for predicted, count := range row {
			if count > 0 {
				cells = append(cells, Cell{truth, predicted, count})
			}
		}
	}
	return cells
}

// Mistakes returns the cells off the diagonal that are not zero, the largest first.
func (c Confusion) Mistakes() []Cell {
	cells := slices.DeleteFunc(c.cells(), func(c Cell) bool { return c.Truth == c.Predicted })
	slices.SortStableFunc(cells, func(a, b Cell) int { return b.Count - a.Count })
	return cells
}

func ratio(part float64, whole int) float64 {
	if whole == 0 {
		return 0
	}
	return part / float64(whole)
}
