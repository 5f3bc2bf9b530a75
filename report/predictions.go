package report

import (
	"bytes"
	"encoding/json"
	"io"

	"github.com/quell/quell/train"
)

// predictionsAtOnce is how many lines are held, to be aligned and written together.
const predictionsAtOnce = 1000

// Predictions writes answers as they come, so that any number fits in memory: as
// lines of a path, a label and that label's probability, or as one JSON array.
type Predictions struct {
	Out  io.Writer
	JSON bool
	// BeforeWrite, if set, is the time to take a progress bar off the screen.
	BeforeWrite func()

	count int
	lines sheet
	array bytes.Buffer
}

// Add takes the next answer.
func (p *Predictions) Add(one train.Prediction) error {
	if p.JSON {
		p.array.WriteByte("[,"[min(p.count, 1)])
		encoder := json.NewEncoder(&p.array)
		encoder.SetEscapeHTML(false)
		if err := encoder.Encode(one); err != nil {
			return err
		}
	} else {
		p.lines.line("%s\t%s\t%s", plain(one.Path), plain(one.Label), percent(one.Probability))
	}
	if p.count++; p.count%predictionsAtOnce == 0 || p.array.Len() > 1<<20 {
		return p.flush()
	}
	return nil
}

// Close writes what is left. Without any answer, it writes nothing.
func (p *Predictions) Close() error {
	if p.JSON && p.count > 0 {
		p.array.WriteString("]\n")
	}
	return p.flush()
}

func (p *Predictions) flush() error {
	if p.BeforeWrite != nil {
		p.BeforeWrite()
	}
	if p.JSON {
		_, err := p.array.WriteTo(p.Out)
		return err
	}
	defer p.lines.Reset()
	return p.lines.writeTo(p.Out)
}
