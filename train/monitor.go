package train

import (
	"time"

	"github.com/quell/quell/data"
)

// Monitor follows long work. Its methods are called one at a time, and the work
// waits for them.
type Monitor interface {
	// Note says what is being done.
	Note(message string)
	// Warn reports something that the user may want to put right.
	Warn(message string)
	// Count follows a task other than training, such as decoding images.
	Count(task string, done, total int)
	// Progress follows training, a few times a second.
	Progress(Progress)
	// Epoch receives each row of the run's metrics.
	Epoch(Epoch, Progress)
}

// Progress says where a run stands.
type Progress struct {
	Step, Steps     int
	Epoch, Epochs   int     // the one under way, counted from 1
	Loss            float64 // the mean since the last report
	ImagesPerSecond float64 // since the run started or resumed, validation included
	Left            time.Duration
}

type silent struct{}

func (silent) Note(string)            {}
func (silent) Warn(string)            {}
func (silent) Count(string, int, int) {}
func (silent) Progress(Progress)      {}
func (silent) Epoch(Epoch, Progress)  {}

func orSilent(m Monitor) Monitor {
	if m == nil {
		return silent{}
	}
	return m
}

func dataOptions(size Size, m Monitor) data.Options {
	return data.Options{
		Width: size.Width, Height: size.Height, Warn: m.Warn,
		Progress: func(done, total int) { m.Count("decoding", done, total) },
	}
}
