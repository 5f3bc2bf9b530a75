package report

import (
	"encoding/json"
	"fmt"
	"io"
	"slices"
	"strconv"
	"strings"
	"text/tabwriter"
	"unicode"

	"github.com/quell/quell/kernels/devices"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/train"
)

// maxMatrixClasses is the widest confusion matrix that is printed whole.
const maxMatrixClasses = 30

// JSON writes value as one JSON document, with no number rounded.
func JSON(w io.Writer, value any) error {
	encoder := json.NewEncoder(w)
	encoder.SetIndent("", "  ")
	encoder.SetEscapeHTML(false)
	return encoder.Encode(value)
}

// sheet is text whose tab-separated cells are aligned in columns.
type sheet struct{ strings.Builder }

func (p *sheet) line(format string, values ...any) { fmt.Fprintf(&p.Builder, format+"\n", values...) }

func (p *sheet) writeTo(w io.Writer) error {
	table := tabwriter.NewWriter(w, 0, 0, 2, ' ', 0)
	if _, err := io.WriteString(table, p.String()); err != nil {
		return err
	}
	return table.Flush()
}

// plain quotes a user's text if it would upset a table or a terminal.
func plain(text string) string {
	if strings.ContainsFunc(text, func(r rune) bool { return unicode.IsControl(r) || r == unicode.ReplacementChar }) {
		return strconv.Quote(text)
	}
	return text
}

func percent(share float64) string { return fmt.Sprintf("%6.2f%%", 100*share) }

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
		p.line("%v\n\nclass\tprecision\t recall\t     F1\timages", r.Noise)
		for _, c := range r.Classes {
			p.line("%s\t  %s\t%s\t%s\t%6d", plain(c.Name), percent(c.Precision), percent(c.Recall), percent(c.F1), c.Support)
		}
		p.line("")
		p.confusion(r.Scores)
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

// confusion writes the matrix, or if that is too wide, its largest mistakes.
func (p *sheet) confusion(s metrics.Scores) {
	if len(s.Classes) > maxMatrixClasses {
		p.mistakes(s)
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

func (p *sheet) mistakes(s metrics.Scores) {
	type mistake struct{ truth, predicted, count int }
	var list []mistake
	for truth, row := range s.Confusion {
		for predicted, count := range row {
			if count > 0 && predicted != truth {
				list = append(list, mistake{truth, predicted, count})
			}
		}
	}
	slices.SortStableFunc(list, func(a, b mistake) int { return b.count - a.count })
	p.line("most often confused\twith\timages")
	for _, m := range list[:min(len(list), maxMatrixClasses)] {
		p.line("%s\t%s\t%d", plain(s.Classes[m.truth].Name), plain(s.Classes[m.predicted].Name), m.count)
	}
}

// Predictions writes each image's path, its label and that label's probability.
func Predictions(w io.Writer, predictions []train.Prediction) error {
	var p sheet
	for _, one := range predictions {
		p.line("%s\t%s\t%s", plain(one.Path), plain(one.Label), percent(slices.Max(one.Probabilities)))
	}
	return p.writeTo(w)
}

// Result writes how a session ended, and what to do next.
func Result(w io.Writer, r train.Result) error {
	var p sheet
	if r.Stop == train.Finished {
		p.line("finished after %d epochs, %d steps", r.Epoch, r.Step)
	} else {
		p.line("paused (%s) at step %d of %d; go on with: quell resume %s", r.Stop, r.Step, r.Steps(), plain(r.Dir))
	}
	weights := "the latest weights"
	if r.Best != nil {
		weights = fmt.Sprintf("epoch %d, validation F1 %.2f%%", r.Best.Epoch, 100*r.Best.Validation.F1)
	}
	p.line("model: %s (%s)", plain(r.ModelPath()), weights)
	return p.writeTo(w)
}

// Benchmark writes the speed of a step, after its profile if it has one.
func Benchmark(w io.Writer, b train.Benchmark) error {
	var p sheet
	if len(b.Profile) > 0 {
		p.profile(b)
	}
	work := "training"
	if b.Inference {
		work = "inference"
	}
	p.line("%s of %s (%v, width %d, norm %s), batch %d, %s, on %s", work, b.Preset, b.Size, b.Width, b.Norm, b.Batch, b.Precision, b.DeviceName)
	p.line("step\t%.3f ms, the median of %d; %.1f images/s", 1e3*b.SecondsPerStep, b.Steps, b.ImagesPerSecond)
	if seconds := b.PipelinedSecondsPerStep; seconds > 0 {
		p.line("pipelined\t%.3f ms; %.1f images/s", 1e3*seconds, float64(b.Batch)/seconds)
	}
	p.line("peak memory\t%d MiB", b.PeakBytes>>20)
	return p.writeTo(w)
}

func (p *sheet) profile(b train.Benchmark) {
	total, byOp := 0.0, map[string]float64{}
	var ops []string
	for _, t := range b.Profile {
		total += t.Seconds
		byOp[t.Op] += t.Seconds
		if !slices.Contains(ops, t.Op) {
			ops = append(ops, t.Op)
		}
	}
	p.line("layer\top\tshape\t      ms\tof step\t    GB/s\t  GFLOP/s\tof peak")
	for _, t := range b.Profile {
		arithmetic, share := "", ""
		if t.GFLOPS > 0 {
			arithmetic = fmt.Sprintf("%9.1f", t.GFLOPS)
		}
		if t.ShareOfPeak > 0 {
			share = percent(t.ShareOfPeak)
		}
		p.line("%s\t%s\t%s\t%8.3f\t%s\t%8.1f\t%s\t%s", t.Layer, t.Op, t.Shape, 1e3*t.Seconds, percent(t.Seconds/total), t.GBPS, arithmetic, share)
	}
	p.line("\nop\t      ms\tof step")
	for _, op := range ops {
		p.line("%s\t%8.3f\t%s", op, 1e3*byOp[op], percent(byOp[op]/total))
	}
	p.line("all, one by one\t%8.3f\t%s\n", 1e3*total, percent(1))
	if b.PeakGFLOPS > 0 {
		p.line("measured peak %.0f GFLOP/s; arithmetic is counted as for direct convolutions\n", b.PeakGFLOPS)
	}
}

// Devices writes a line for each processor.
func Devices(w io.Writer, found []devices.Found) error {
	var p sheet
	for _, d := range found {
		facts := []string{d.Name, d.ISA}
		if d.Memory > 0 {
			facts = append(facts, fmt.Sprintf("%d MiB", d.Memory>>20))
		}
		if d.Problem != "" {
			facts = append(facts, "cannot be used: "+d.Problem)
		}
		p.line("%s\t%s", d.ID, strings.Join(slices.DeleteFunc(facts, func(fact string) bool { return fact == "" }), ", "))
	}
	return p.writeTo(w)
}
