package report

import (
	"io"

	"github.com/quell/quell/train"
)

// Summary writes a line of scores for each noise.
func Summary(w io.Writer, e train.Evaluation) error {
	var p sheet
	p.summary(e)
	return p.writeTo(w)
}

// Evaluation writes, for each noise, the scores of each class and the confusion
// matrix; and last, where it stays on the screen, the [Summary].
func Evaluation(w io.Writer, e train.Evaluation) error {
	var p sheet
	for _, r := range e.Results {
		p.line("%v\n", r.Noise)
		p.classes(r.Scores)
		p.line("")
	}
	p.summary(e)
	return p.writeTo(w)
}

func (p *sheet) summary(e train.Evaluation) {
	if len(e.Results) > 0 {
		p.line("%d %s images; precision, recall and F1 are macro averages\n", e.Results[0].Samples, e.Split)
	}
	p.line("noise\taccuracy\tprecision\t recall\t     F1")
	for _, r := range e.Results {
		p.line("%v\t %s\t  %s\t%s\t%s", r.Noise, percent(r.Accuracy), percent(r.Precision), percent(r.Recall), percent(r.F1))
	}
}
