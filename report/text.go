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
	"github.com/quell/quell/train"
)

// JSON writes value as one JSON document, with no number rounded.
func JSON(w io.Writer, value any) error {
	if long, ok := value.(interface{ WriteJSON(io.Writer) error }); ok {
		return long.WriteJSON(w) // row by row, where the encoder would hold all of the text twice
	}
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
