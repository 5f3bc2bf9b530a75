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
	s := Scores{Classes: make([]ClassScores, len(c)), Confusion: c}
	correct, occurring := 0, 0
	rows, columns := c.totals()
	for class, row := range c {
		support, predicted, hits := rows[class], columns[class], row[class]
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
		return wilson(score, c.effectiveSamples(score, rows, columns, ofRow, ofColumn))
	}
	s.Intervals = Intervals{wilson(s.Accuracy, float64(s.Samples)), ClassIntervals{macro(s.Precision, 0, 1), macro(s.Recall, 1, 0), macro(s.F1, 1, 1)}}
	return s
}

func (c Confusion) totals() (rows, columns []int) {
	rows, columns = make([]int, len(c)), make([]int, len(c))
	for truth, row := range c {
		for predicted, count := range row {
			rows[truth] += count
			columns[predicted] += count
		}
	}
	return rows, columns
}

// Cell is a count of a confusion matrix, with its place.
type Cell struct{ Truth, Predicted, Count int }

// Mistakes returns the cells off the diagonal that are not zero, the largest first.
func (c Confusion) Mistakes() []Cell {
	var cells []Cell
	for truth, row := range c {
		for predicted, count := range row {
			if count > 0 && predicted != truth {
				cells = append(cells, Cell{truth, predicted, count})
			}
		}
	}
	slices.SortStableFunc(cells, func(a, b Cell) int { return b.Count - a.Count })
	return cells
}

func ratio(part float64, whole int) float64 {
	if whole == 0 {
		return 0
	}
	return part / float64(whole)
}
