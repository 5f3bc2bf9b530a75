package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/train"
)

// Comparison is several ways to train, each scored over several seeds on the same images.
type Comparison struct {
	Data    string       `json:"data"`
	Split   train.Split  `json:"split"`
	Images  int          `json:"images"` // that were scored
	Size    train.Size   `json:"size"`
	Seeds   []uint64     `json:"seeds"`
	Noises  []data.Noise `json:"noises"` // clean first
	Rows    []Contender  `json:"rows"`
	Effects []Effect     `json:"effects"`
	// Score is what the main tables show: accuracy (or ""), precision, recall or f1.
	Score string `json:"-"`
}

// Variant is one way to train.
type Variant struct {
	Model      string `json:"model"`
	Denoiser   bool   `json:"denoiser"`
	TrainNoise bool   `json:"train_noise"`
}

// String names the variant for people.
func (v Variant) String() string {
	name := v.Model
	if v.Denoiser {
		name += " + denoiser"
	}
	return name + ", " + either(v.TrainNoise, "trained on noise", "trained clean")
}

// Contender is a variant with its scores.
type Contender struct {
	Variant
	Parameters int            `json:"parameters"`
	Epochs     int            `json:"epochs"`
	Diverged   []uint64       `json:"diverged"` // seeds that are left out of Results
	Results    []SpreadScores `json:"results"`  // one for each noise
}

// Effect is what one switch changes when all else is equal: the scores of the
// Variant, which has it on, less those with it off, seed by seed.
type Effect struct {
	Of string `json:"of"` // [DenoiserEffect] or [NoiseEffect]
	Variant
	Results []SpreadScores `json:"results"`
}

// The switches, by their names in a [Variant]'s JSON.
const (
	DenoiserEffect = "denoiser"
	NoiseEffect    = "train_noise"
)

// SpreadScores is scores over seeds under one noise. All but Accuracy are macro averages.
type SpreadScores struct {
	Noise     data.Noise     `json:"noise"`
	Accuracy  metrics.Spread `json:"accuracy"`
	Precision metrics.Spread `json:"precision"`
	Recall    metrics.Spread `json:"recall"`
	F1        metrics.Spread `json:"f1"`
}

var spreadNames = []string{"accuracy", "precision", "recall", "f1"}

func (s SpreadScores) each() []metrics.Spread {
	return []metrics.Spread{s.Accuracy, s.Precision, s.Recall, s.F1}
}

// main returns the place of c.Score among the spreads, and its name.
func (c Comparison) main() (int, string) {
	at := max(slices.Index(spreadNames, c.Score), 0)
	return at, []string{"accuracy", "macro precision", "macro recall", "macro F1"}[at]
}

func either(yes bool, ifYes, ifNo string) string {
	if yes {
		return ifYes
	}
	return ifNo
}

// spreadCell writes a spread in per cent, by a format for its mean.
func spreadCell(format string, s metrics.Spread) string {
	if s.Mean == nil {
		return "-"
	}
	cell := fmt.Sprintf(format, 100**s.Mean)
	if s.Deviation != nil {
		cell += fmt.Sprintf(" ± %.1f", 100**s.Deviation)
	}
	return cell
}

func (c Comparison) summary() string {
	spread := fmt.Sprintf("mean ± standard deviation over %d seeds", len(c.Seeds))
	return fmt.Sprintf("%d %s images at %v; %s", c.Images, c.Split, c.Size, either(len(c.Seeds) > 1, spread, "one seed, so no spread"))
}

func (c Comparison) warnings() (warnings []string) {
	if c.Images > 0 && c.Split != train.TestSplit {
		warnings = append(warnings, "There is no test set. Each run's best epoch was chosen on these same images, which flatters every row.")
	}
	for _, row := range c.Rows {
		if len(row.Diverged) > 0 {
			warnings = append(warnings, fmt.Sprintf("%v diverged with seeds %v, which are left out; a lower --lr may help.", row.Variant, row.Diverged))
		}
	}
	return warnings
}

func (c Comparison) header(first ...string) []string {
	for _, noise := range c.Noises {
		first = append(first, noise.String())
	}
	return first
}

func (v Variant) cells() []string {
	return []string{v.Model, either(v.Denoiser, "yes", "no"), either(v.TrainNoise, "noise", "clean")}
}

func (c Comparison) scores() page.Table {
	score, name := c.main()
	t := page.Table{Title: "Each variant's " + name + ", in %", Header: c.header("model", "denoiser", "trained on", "parameters", "epochs")}
	for _, row := range c.Rows {
		cells := append(row.cells(), strconv.Itoa(row.Parameters), strconv.Itoa(row.Epochs))
		for _, scores := range row.Results {
			cells = append(cells, spreadCell("%5.1f", scores.each()[score]))
		}
		t.Rows = append(t.Rows, cells)
	}
	return t
}

const clearEffect = "* marks a gain or loss whose 95% interval over the seeds leaves out zero."

// effects returns a table for each switch that was tried both ways.
func (c Comparison) effects() []page.Table {
	score, name := c.main()
	denoiser := page.Table{Title: "What the denoiser gives, in points of " + name, Header: c.header("model", "trained on")}
	noise := page.Table{Title: "What training on noise gives, in points of " + name, Header: c.header("model", "denoiser")}
	for _, effect := range c.Effects {
		t, other := &denoiser, effect.cells()[2]
		if effect.Of == NoiseEffect {
			t, other = &noise, effect.cells()[1]
		}
		cells := []string{effect.Model, other}
		for _, scores := range effect.Results {
			s := scores.each()[score]
			in := s.Interval
			cells = append(cells, spreadCell("%+5.1f", s)+either(in != nil && (in[0] > 0 || in[1] < 0), " *", ""))
		}
		t.Rows = append(t.Rows, cells)
	}
	return slices.DeleteFunc([]page.Table{denoiser, noise}, func(t page.Table) bool { return t.Rows == nil })
}

// ComparisonText writes the main score, and what each switch gives.
func ComparisonText(w io.Writer, c Comparison) error {
	var p sheet
	p.line("%s", c.summary())
	for _, t := range append([]page.Table{c.scores()}, c.effects()...) {
		p.line("\n%s", t.Title)
		for _, cells := range append([][]string{t.Header}, t.Rows...) {
			p.line("%s", strings.Join(cells, "\t"))
		}
	}
	if len(c.Effects) > 0 && len(c.Seeds) > 1 {
		p.line("\n%s", clearEffect)
	}
	for _, warning := range c.warnings() {
		p.line("%s", warning)
	}
	return p.writeTo(w)
}

// ComparisonCSV writes a row for each contender and each effect under each noise.
func ComparisonCSV(w io.Writer, c Comparison) error {
	header := []string{"kind", "model", "denoiser", "train_noise", "noise", "seeds"}
	for _, name := range spreadNames {
		header = append(header, name, name+"_sd")
	}
	out := table.NewWriter(w, header...)
	write := func(kind string, v Variant, results []SpreadScores) {
		for _, scores := range results {
			out.Text(kind, v.Model, strconv.FormatBool(v.Denoiser), strconv.FormatBool(v.TrainNoise), scores.Noise.String())
			out.Int(len(scores.Accuracy.Values))
			for _, s := range scores.each() {
				for _, value := range []*float64{s.Mean, s.Deviation} {
					if value == nil {
						out.Text("")
					} else {
						out.Float(*value)
					}
				}
			}
			out.EndRow()
		}
	}
	for _, row := range c.Rows {
		write("scores", row.Variant, row.Results)
	}
	for _, effect := range c.Effects {
		write("effect of "+effect.Of, effect.Variant, effect.Results)
	}
	return out.Flush()
}

// ComparisonPage returns the tables of [ComparisonText], and all four scores under each noise.
func ComparisonPage(c Comparison) *page.Page {
	p := page.New("Comparison on "+c.Data, c.summary())
	for _, warning := range c.warnings() {
		p.Warning(warning)
	}
	score, name := c.main()
	p.Section("Scores")
	p.Table(c.scores())
	if len(c.Effects) > 0 {
		p.Section("Effects")
		p.Text("Each cell is the difference between two rows above that differ in one switch, taken seed by seed. " + clearEffect)
		for _, t := range c.effects() {
			p.Table(t)
		}
	}
	for i, noise := range c.Noises {
		p.Section(noise.String())
		bars := page.Bars{Title: "Mean " + name + " in %, with the worst seed and the best", Max: 100}
		t := page.Table{Title: "Scores in %", Header: append([]string{"model", "denoiser", "trained on"}, spreadNames...)}
		for _, row := range c.Rows {
			cells := row.cells()
			for _, s := range row.Results[i].each() {
				cells = append(cells, spreadCell("%.1f", s))
			}
			t.Rows = append(t.Rows, cells)
			if s := row.Results[i].each()[score]; s.Mean != nil {
				bars.Bars = append(bars.Bars, page.Bar{
					Label: row.String(), Value: 100 * *s.Mean, Low: 100 * slices.Min(s.Values), High: 100 * slices.Max(s.Values), Text: spreadCell("%.1f", s),
				})
			}
		}
		p.Bars(bars)
		p.Table(t)
	}
	return p
}
