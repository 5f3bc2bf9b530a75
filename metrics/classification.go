package metrics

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
	Samples   int           `json:"samples"`
	Classes   []ClassScores `json:"classes"`
	Confusion Confusion     `json:"confusion"`
}

// ClassScores is one class against the rest.
type ClassScores struct {
	Name      string  `json:"name"`
	Precision float64 `json:"precision"`
	Recall    float64 `json:"recall"`
	F1        float64 `json:"f1"`
	Support   int     `json:"support"` // samples that truly are of the class
}

// Scores works out the scores, given a name for each class.
func (c Confusion) Scores(names []string) Scores {
	s := Scores{Classes: make([]ClassScores, len(c)), Confusion: c}
	correct, occurring := 0, 0
	for class, row := range c {
		support, predicted, hits := 0, 0, row[class]
		for other := range c {
			support += row[other]
			predicted += c[other][class]
		}
		one := ClassScores{
			Name:      names[class],
			Precision: ratio(float64(hits), predicted),
			Recall:    ratio(float64(hits), support),
			F1:        ratio(float64(2*hits), support+predicted),
			Support:   support,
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
	return s
}

func ratio(part float64, whole int) float64 {
	if whole == 0 {
		return 0
	}
	return part / float64(whole)
}
