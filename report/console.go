package report

import (
	"fmt"
	"io"
	"os"
	"time"

	"github.com/schollz/progressbar/v3"
	"golang.org/x/term"

	"github.com/quell/quell/train"
)

const (
	redrawEvery = 100 * time.Millisecond
	logEvery    = 30 * time.Second
)

// Console is a [train.Monitor] that draws a progress bar on a terminal, and
// writes plain lines to anything else. It ignores failures to write: training
// goes on when its terminal has gone.
type Console struct {
	out      io.Writer
	terminal bool
	bar      *progressbar.ProgressBar // nil unless one is on the screen
	drawn    time.Time                // when the bar, or the last line, was
}

// NewConsole returns a console that writes to out.
func NewConsole(out io.Writer) *Console {
	file, ok := out.(*os.File)
	return &Console{out: out, terminal: ok && term.IsTerminal(int(file.Fd())), drawn: time.Now()}
}

// Note writes a line.
func (c *Console) Note(message string) {
	c.Clear()
	_, _ = fmt.Fprintln(c.out, message)
	c.drawn = time.Now()
}

// Warn writes a line that is marked as a warning.
func (c *Console) Warn(message string) { c.Note("warning: " + message) }

// Clear takes the bar off the screen. Call it before writing anything else there.
func (c *Console) Clear() {
	if c.bar != nil {
		_ = c.bar.Clear()
		c.bar = nil
	}
}

// Count shows the progress of a task, unless that is over at once.
func (c *Console) Count(task string, done, total int) {
	if done >= total {
		c.Clear()
		return
	}
	c.show(done, total, fmt.Sprintf("%s %d/%d", task, done, total))
}

// Progress shows the loss, the speed and the time left.
func (c *Console) Progress(p train.Progress) {
	c.show(p.Step, p.Steps, fmt.Sprintf("epoch %d/%d  loss %.4f  %s", p.Epoch, p.Epochs, p.Loss, pace(p)))
}

// Epoch writes a line of the run's metrics.
func (c *Console) Epoch(e train.Epoch, p train.Progress) {
	line := fmt.Sprintf("epoch %d/%d  loss %.4f", e.Epoch, p.Epochs, e.Loss)
	if v := e.Validation; v != nil {
		line += fmt.Sprintf("  val loss %.4f  F1 %.1f%%  clean %.1f%%", v.Loss, 100*v.F1, 100*v.CleanAccuracy)
		if v.NoisyAccuracy != nil {
			line += fmt.Sprintf("  noisy %.1f%%", 100**v.NoisyAccuracy)
		}
	}
	if !c.terminal {
		line += "  " + pace(p)
	}
	c.Note(line)
}

func pace(p train.Progress) string {
	return fmt.Sprintf("%.0f images/s  %v left", p.ImagesPerSecond, p.Left.Round(time.Second))
}

func (c *Console) show(done, total int, text string) {
	switch since := time.Since(c.drawn); {
	case !c.terminal && since >= logEvery:
		c.Note(fmt.Sprintf("%s  (%d%%)", text, 100*done/total))
	case c.terminal && since >= redrawEvery:
		if c.bar == nil || c.bar.GetMax() != total {
			c.Clear()
			c.bar = progressbar.NewOptions(total, progressbar.OptionSetWriter(c.out), progressbar.OptionSetWidth(16), progressbar.OptionUseANSICodes(true),
				progressbar.OptionSetPredictTime(false), progressbar.OptionSetElapsedTime(false), progressbar.OptionShowDescriptionAtLineEnd())
		}
		c.bar.Describe(text)
		_ = c.bar.Set(done)
		c.drawn = time.Now()
	}
}
