package report

import (
	"fmt"
	"math"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quell/quell/data"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/train"
)

// ReviewPage returns the report on an image model. It leaves out the sections
// that the review has nothing for.
func ReviewPage(r train.Review) *page.Page {
	subtitle := fmt.Sprintf("%s · %dx%d · %d classes", architecture(r), r.Spec.Width, r.Spec.Height, len(r.Spec.Classes))
	if len(r.Results) > 0 {
		subtitle += fmt.Sprintf(" · %d %s images of %s", r.Results[0].Samples, r.Split, r.Data)
	}
	p := reviewPage{page.New("Report on "+r.Model, subtitle), r}
	for _, warning := range r.Warnings {
		p.Warning(warning)
	}
	if len(r.Results) > 0 {
		p.figures()
		p.threshold()
		p.noise()
		p.restoration()
		p.classes()
		p.mistakes()
		p.maps()
	}
	p.learning()
	p.model()
	return p.Page
}

type reviewPage struct {
	*page.Page
	r train.Review
}

func architecture(r train.Review) string {
	if r.Spec.Architecture.Denoiser {
		return r.Spec.Architecture.Name + " with the denoiser"
	}
	return r.Spec.Architecture.Name
}

// below returns path from root, if it lies under it.
func below(root, path string) string {
	if rest, err := filepath.Rel(root, path); root != "" && err == nil && filepath.IsLocal(rest) {
		return rest
	}
	return path
}

// figures leads with the class of the model's threshold, if it has one.
func (p reviewPage) figures() {
	clean := p.r.Results[0]
	figures := scoreFigures(clean.Scores)
	if d := p.r.Decision; d != nil {
		c := clean.Classes[slices.Index(p.r.Spec.Classes, d.Class)]
		figures = []page.Figure{
			scoreFigure("Recall of "+c.Name, c.Recall, c.Intervals.Recall), scoreFigure("Precision of "+c.Name, c.Precision, c.Intervals.Precision),
			figures[0], figures[3],
		}
	}
	p.Figures(figures...)
}

func (p reviewPage) noise() {
	p.Section("Noise")
	p.Table(scoreTable(p.r.Evaluation))
	if len(p.r.Sweep) == 0 {
		return
	}
	shares := page.Axis{Percent: true, Max: 1}
	accuracy := p.sweepPlot("Accuracy against noise level", shares, func(s train.SweepPoint) (float64, [2]float64) { return s.Accuracy, s.Intervals.Accuracy })
	accuracy.Note = fmt.Sprintf("%d images at each level, with 95%% intervals.", p.r.Sweep[0].Samples)
	if p.r.Sweep[0].Samples < p.r.Results[0].Samples {
		accuracy.Note += " They are drawn evenly from the classes, whatever their sizes."
	}
	f1 := p.sweepPlot("Macro F1 against noise level", shares, func(s train.SweepPoint) (float64, [2]float64) { return s.F1, s.Intervals.F1 })
	f1.Note = "The level is the standard deviation, the amplitude, or the share of pixels."
	p.Plots(accuracy, f1)
	p.Fold("The figures at each level", func() { p.Table(sweepTable(p.r.Sweep)) })
}

// sweepPlot has a line for each kind of noise, which starts from the clean point.
func (p reviewPage) sweepPlot(title string, y page.Axis, value func(train.SweepPoint) (y float64, band [2]float64)) page.Plot {
	plot := page.Plot{Title: title, X: page.Axis{Label: "noise level"}, Y: y}
	add := func(point train.SweepPoint) {
		s := &plot.Series[len(plot.Series)-1]
		y, band := value(point)
		s.X, s.Y = append(s.X, float64(point.Noise.Level)), append(s.Y, y)
		s.Low, s.High = append(s.Low, band[0]), append(s.High, band[1])
	}
	for i, point := range p.r.Sweep[1:] {
		if point.Noise.Kind != p.r.Sweep[i].Noise.Kind {
			kind, _, _ := strings.Cut(point.Noise.String(), ":")
			plot.Series = append(plot.Series, page.Series{Name: kind, Style: page.LinePoints})
			add(p.r.Sweep[0])
		}
		add(point)
	}
	return plot
}

func (p reviewPage) restoration() {
	if p.r.Results[0].Restoration == nil {
		return
	}
	p.Section("Restoration")
	var cards []page.Card
	for _, one := range p.r.Pictures.Noisy {
		cards = append(cards, p.card(one, one.Noise.String(),
			page.Image{Caption: "noisy", Image: one.Input}, page.Image{Caption: "restored", Image: one.Restored}, page.Image{Caption: "clean", Image: one.Clean}))
	}
	p.Gallery(cards...)
	if len(p.r.Sweep) == 0 {
		return
	}
	plot := func(title, unit string, of func(train.Quality) float64) page.Plot {
		none := [2]float64{math.NaN(), math.NaN()}
		plot := p.sweepPlot(title, page.Axis{Label: unit}, func(s train.SweepPoint) (float64, [2]float64) { return of(s.Restoration.Quality), none })
		inputs := p.sweepPlot(title, plot.Y, func(s train.SweepPoint) (float64, [2]float64) {
			if s.Restoration.Input == nil {
				return math.NaN(), none
			}
			return of(*s.Restoration.Input), none
		})
		for i, s := range inputs.Series {
			plot.Series = append(plot.Series, page.Series{X: s.X, Y: s.Y, Style: page.Dashed, Colour: i + 1})
		}
		plot.Series = append(plot.Series, page.Series{Name: "before restoring", Style: page.Dashed, Colour: page.Grey})
		return plot
	}
	p.Plots(plot("PSNR against the clean image", "dB", func(q train.Quality) float64 { return q.PSNR }),
		plot("SSIM against the clean image", "1 is identical", func(q train.Quality) float64 { return q.SSIM }))
}

// card leaves out the images that the model does not give.
func (p reviewPage) card(one train.Picture, title string, images ...page.Image) page.Card {
	return page.Card{Title: title, Lines: []string{below(p.r.Data, one.Path)}, Images: slices.DeleteFunc(images, func(i page.Image) bool { return i.Image == nil })}
}

func verdict(a train.Answer) string {
	if a.Predicted == a.Truth {
		return fmt.Sprintf("%s (%s)", a.Truth, share(a.Probability))
	}
	return fmt.Sprintf("%s, taken for %s (%s)", a.Truth, a.Predicted, share(a.Probability))
}

func (p reviewPage) threshold() {
	if len(p.r.Curves) == 0 && p.r.Decision == nil {
		return
	}
	p.Section("Threshold")
	if p.r.Decision != nil {
		p.Text(decisionRule(p.r.Evaluation) + " The scores follow that rule.")
	}
	if len(p.r.Curves) == 0 {
		return
	}
	class := p.r.Curves[0].Class
	plot := page.Plot{
		Title: "Precision against recall: " + class, Note: "Each line follows the threshold as it falls. Its square is where the model stands.",
		X: page.Axis{Label: "recall", Percent: true, Max: 1}, Y: page.Axis{Label: "precision", Percent: true, Max: 1},
	}
	for i, curve := range p.r.Curves {
		line := page.Series{Name: curve.Noise.String(), Colour: i + 1, X: []float64{0}, Y: []float64{curve.Points[0].Precision}}
		for _, point := range curve.Points {
			line.X, line.Y = append(line.X, point.Recall), append(line.Y, point.Precision)
		}
		now := p.r.Results[i].Classes[slices.Index(p.r.Spec.Classes, class)]
		plot.Series = append(plot.Series, line, page.Series{X: []float64{now.Recall}, Y: []float64{now.Precision}, Style: page.Squares, Colour: i + 1})
	}
	p.Table(watchedTable(p.r))
	p.Plots(plot)
}

func (p reviewPage) classes() {
	p.Section("Classes")
	classBlocks(p.Page, p.r.Results[0].Scores)
	for _, s := range p.r.Results[1:] {
		p.Fold(fmt.Sprintf("Classes under %v", s.Noise), func() { classBlocks(p.Page, s.Scores) })
	}
}

func (p reviewPage) mistakes() {
	p.Section("Mistakes")
	for _, s := range p.r.Results {
		where := "under " + s.Noise.String()
		if s.Noise == (data.Noise{}) {
			where = "without added noise"
		}
		if len(s.Mistakes) == 0 {
			p.Text("None " + where + ".")
			continue
		}
		p.Text(fmt.Sprintf("%.0f of %d %s, the most confident first.", float64(s.Samples)*(1-s.Accuracy), s.Samples, where))
		var cards []page.Card
		for _, one := range p.r.Pictures.Mistakes {
			if one.Noise == s.Noise {
				cards = append(cards, p.mapCard(one))
			}
		}
		p.Gallery(cards...)
		if len(s.Mistakes) > len(cards) {
			p.Fold(fmt.Sprintf("The %d most confident, as a list", len(s.Mistakes)), func() { p.Table(mistakeTable(s.Mistakes, p.r.Data)) })
		}
	}
}

func (p reviewPage) mapCard(one train.Picture) page.Card {
	return p.card(one, verdict(one.Answer), page.Image{Caption: "input", Image: one.Input}, page.Image{Caption: "map of " + one.Predicted, Image: one.Map})
}

func (p reviewPage) maps() {
	pictures := p.r.Pictures.Classes
	if len(pictures) == 0 || pictures[0].Map == nil {
		return
	}
	p.Section("Activation maps")
	p.Text("Where the model found the class that it chose, by Grad-CAM: from blue for no evidence to yellow for the most.")
	cards := make([]page.Card, len(pictures))
	for i, one := range pictures {
		cards[i] = p.mapCard(one)
	}
	p.Gallery(cards...)
}

func (p reviewPage) learning() {
	if len(p.r.History) == 0 {
		return
	}
	epochs := page.Axis{Label: "epoch"}
	loss := page.Plot{Title: "Loss", X: epochs, Y: page.Axis{Log: true}}
	scores := page.Plot{Title: "Validation", X: epochs, Y: page.Axis{Percent: true}}
	rate := page.Plot{Title: "Learning rate", X: epochs}
	for _, e := range p.r.History {
		add := func(plot *page.Plot, name string, value float64) {
			i := slices.IndexFunc(plot.Series, func(s page.Series) bool { return s.Name == name })
			if i < 0 {
				i, plot.Series = len(plot.Series), append(plot.Series, page.Series{Name: name})
			}
			plot.Series[i].X, plot.Series[i].Y = append(plot.Series[i].X, float64(e.Epoch)), append(plot.Series[i].Y, value)
		}
		add(&loss, "training", float64(e.Loss))
		add(&rate, "", float64(e.LearningRate))
		if v := e.Validation; v != nil {
			add(&loss, "validation", v.Loss)
			add(&scores, "clean accuracy", v.CleanAccuracy)
			add(&scores, "macro F1", v.F1)
			if v.NoisyAccuracy != nil {
				add(&scores, "noisy accuracy", *v.NoisyAccuracy)
			}
		}
	}
	p.Section("Learning")
	if run := p.r.Run; run != nil && run.Best != nil {
		loss.Series = append(loss.Series, page.Series{
			Name: "kept", X: []float64{float64(run.Best.Epoch)}, Y: []float64{run.Best.Validation.Loss}, Style: page.Squares, Colour: 2,
		})
	}
	p.Plots(slices.DeleteFunc([]page.Plot{loss, scores, rate}, func(plot page.Plot) bool { return plot.Series == nil })...)
	p.Fold("The figures of each epoch", func() { p.Table(historyTable(p.r.History)) })
}

func (p reviewPage) model() {
	spec := p.r.Spec
	rows := [][]string{
		{"architecture", fmt.Sprintf("%s, %d parameters", architecture(p.r), p.r.Parameters)},
		{"input", fmt.Sprintf("%dx%d, %s", spec.Width, spec.Height, map[int]string{1: "grey", 3: "RGB"}[spec.Channels])},
	}
	if run := p.r.Run; run != nil {
		c, kept := run.Config, "the latest"
		if run.Best != nil {
			kept = fmt.Sprintf("those of epoch %d, the best on validation", run.Best.Epoch)
		}
		rows = append(rows,
			[]string{"trained on", fmt.Sprintf("%d images of %s", run.Data.Images, run.Data.Path)},
			[]string{"length", fmt.Sprintf("%d of %d epochs, %d steps at batch %d", run.Epoch, c.Epochs, run.Step, c.Batch)},
			[]string{"recipe", fmt.Sprintf("%s, %s schedule, learning rate %g, %s, seed %d", c.Method, c.Schedule, c.LearningRate, run.Precision, c.Seed)},
			[]string{"weights", kept})
		if c.Init != "" {
			rows = append(rows, []string{"started from", c.Init})
		}
	}
	p.Section("Model")
	p.Table(page.Table{Rows: rows})
}
