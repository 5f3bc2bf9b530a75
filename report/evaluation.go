package report

import (
	"fmt"
	"io"
	"slices"

	"github.com/quell/quell/report/page"
	"github.com/quell/quell/train"
)

// printedMistakes is how many of each noise's mistakes the text names.
const printedMistakes = 10

// Summary writes a line of scores for each noise.
func Summary(w io.Writer, e train.Evaluation) error {
	var p sheet
	p.summary(e)
	return p.writeTo(w)
}

// Evaluation writes, for each noise, the scores of each class, the confusion
// matrix and the most confident mistakes; and last, where it stays on the
// screen, the [Summary].
func Evaluation(w io.Writer, e train.Evaluation) error {
	return Review(w, train.Review{Evaluation: e})
}

// Review is [Evaluation] with the review's other figures before the summary.
func Review(w io.Writer, r train.Review) error {
	var p sheet
	tables := func(list ...page.Table) {
		for _, t := range list {
			if len(t.Rows) > 0 {
				p.table(t)
				p.line("")
			}
		}
	}
	tables(historyTable(r.History))
	for _, s := range r.Results {
		p.line("%v\n", s.Noise)
		p.classes(s.Scores)
		p.line("")
		tables(mistakeTable(s.Mistakes[:min(len(s.Mistakes), printedMistakes)], ""))
	}
	tables(sweepTable(r.Sweep), watchedTable(r))
	p.summary(r.Evaluation)
	return p.writeTo(w)
}

func (p *sheet) summary(e train.Evaluation) {
	if len(e.Results) == 0 {
		return
	}
	p.line("%d %s images; precision, recall and F1 are macro averages", e.Results[0].Samples, e.Split)
	if e.Decision != nil {
		p.line("%s", plain(decisionRule(e)))
	}
	p.line("")
	p.table(scoreTable(e))
}

func decisionRule(e train.Evaluation) string {
	d := e.Decision
	return fmt.Sprintf("The model answers “%s” wherever that class's probability is at least %.4g, a threshold chosen on validation for a recall of %s.",
		d.Class, d.Threshold, share(d.Recall))
}

func scoreTable(e train.Evaluation) page.Table {
	t := page.Table{Header: []string{"noise", "accuracy", "95% interval", "precision", " recall", "     F1"}}
	for _, s := range e.Results {
		row := []string{s.Noise.String(), " " + percent(s.Accuracy), span(s.Intervals.Accuracy), "  " + percent(s.Precision), percent(s.Recall), percent(s.F1)}
		addRow(&t, row, s.Restoration)
	}
	return t
}

// addRow adds a row, with two more columns if there is a restoration.
func addRow(t *page.Table, row []string, r *train.Restoration) {
	if r != nil {
		if len(t.Rows) == 0 {
			t.Header = append(t.Header, "PSNR (dB)", "SSIM")
		}
		psnr, ssim := fmt.Sprintf("%.1f", r.PSNR), fmt.Sprintf("%.3f", r.SSIM)
		if r.Input != nil {
			psnr, ssim = fmt.Sprintf("%.1f → %s", r.Input.PSNR, psnr), fmt.Sprintf("%.3f → %s", r.Input.SSIM, ssim)
		}
		row = append(row, psnr, ssim)
	}
	t.Rows = append(t.Rows, row)
}

func sweepTable(sweep []train.SweepPoint) page.Table {
	t := page.Table{Header: []string{"rising noise", "images", "accuracy", "95% interval", "     F1"}}
	for _, s := range sweep {
		addRow(&t, []string{s.Noise.String(), fmt.Sprint(s.Samples), " " + percent(s.Accuracy), span(s.Intervals.Accuracy), percent(s.F1)}, s.Restoration)
	}
	return t
}

// watchedTable has the scores of the class that has precision-recall curves.
func watchedTable(r train.Review) page.Table {
	t := page.Table{Header: []string{"noise", "class", "precision", "95% interval", " recall", "95% interval", "average precision"}}
	for i, curve := range r.Curves {
		c := r.Results[i].Classes[slices.Index(r.Spec.Classes, curve.Class)]
		t.Rows = append(t.Rows, []string{
			curve.Noise.String(), c.Name, "  " + percent(c.Precision), span(c.Intervals.Precision),
			percent(c.Recall), span(c.Intervals.Recall), percent(curve.AveragePrecision),
		})
	}
	return t
}

// mistakeTable names files from root, if they lie under it.
func mistakeTable(mistakes []train.Answer, root string) page.Table {
	t := page.Table{Header: []string{"most confident mistakes", "true", "predicted", "probability"}}
	for _, m := range mistakes {
		t.Rows = append(t.Rows, []string{below(root, m.Path), m.Truth, m.Predicted, percent(m.Probability)})
	}
	return t
}

func historyTable(history []train.Epoch) page.Table {
	t := page.Table{Header: []string{"epoch", "loss", "val loss", " val F1", "  clean", "  noisy"}}
	for _, e := range history {
		row := []string{fmt.Sprint(e.Epoch), fmt.Sprintf("%.4f", e.Loss), "", "", "", ""}
		if v := e.Validation; v != nil {
			row[2], row[3], row[4] = fmt.Sprintf("%.4f", v.Loss), percent(v.F1), percent(v.CleanAccuracy)
			if v.NoisyAccuracy != nil {
				row[5] = percent(*v.NoisyAccuracy)
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// Denoised writes each image's path, and that of its restoration.
func Denoised(w io.Writer, files []train.Written) error {
	var p sheet
	for _, f := range files {
		p.line("%s\t%s", plain(f.Path), plain(f.Output))
	}
	return p.writeTo(w)
}

// Explained writes each image's path, the class of its map with that class's
// probability, and the map's path.
func Explained(w io.Writer, maps []train.Explained) error {
	var p sheet
	for _, m := range maps {
		p.line("%s\t%s\t%s\t%s", plain(m.Path), plain(m.Class), percent(m.Probability), plain(m.Output))
	}
	return p.writeTo(w)
}
