package train

import (
	"math"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn"
)

// Version is the format of the run folders that this release writes, and the
// newest that it reads.
const Version = 1

// Run describes a run as of a checkpoint. It is the content of run.json.
type Run struct {
	Version int    `json:"version"`
	Config  Config `json:"config"` // with Size, Epochs and ValidateEvery filled in
	// Precision and ISA are what Config's precision and device came to.
	Precision Precision    `json:"precision"`
	ISA       string       `json:"isa"`
	Ranks     int          `json:"ranks"` // that share each step
	Data      Source       `json:"data"`
	Step      int          `json:"step"`     // steps taken
	Position  int64        `json:"position"` // samples drawn
	Epoch     int          `json:"epoch"`    // of the last row of metrics
	Best      *Epoch       `json:"best"`     // nil before any validation
	Changes   []Change     `json:"changes"`
	Transfer  *nn.Transfer `json:"transfer,omitempty"` // what came from Config.Init
}

// Source says where a run's images were last found.
type Source struct {
	Path        string `json:"path"`
	Relative    string `json:"relative"` // to the run folder, for when both move
	Fingerprint string `json:"fingerprint"`
	Images      int    `json:"images"` // to train on
}

// Change records a setting that differs from one session to the next.
type Change struct {
	Step    int    `json:"step"`
	Setting string `json:"setting"`
	From    string `json:"from"`
	To      string `json:"to"`
}

// Epoch is a row of a run's metrics. The losses are means over the samples
// since the row before. They are float32, as each sample's is, which also hides
// the order in which partial sums came back from the device.
type Epoch struct {
	Epoch        int         `json:"epoch"`
	Step         int         `json:"step"`
	LearningRate float32     `json:"lr"`
	Loss         float32     `json:"loss"` // CrossEntropy + MSEWeight·MSE
	CrossEntropy float32     `json:"cross_entropy"`
	MSE          float32     `json:"mse"`
	Validation   *Validation `json:"validation"` // nil without validation images
}

// Finished reports whether the run has reached its planned end.
func (r *Run) Finished() bool { return r.Epoch >= r.Config.Epochs }

// Steps returns how many steps the run will have taken at its end.
func (r *Run) Steps() int {
	batch := int64(r.Config.Batch)
	return r.Step + int((max(r.plannedSamples()-r.Position, 0)+batch-1)/batch)
}

func (r *Run) plannedSamples() int64 { return int64(r.Config.Epochs) * int64(r.Data.Images) }

// epochsDrawn counts whole epochs of samples, up to the planned number.
func (r *Run) epochsDrawn() int {
	return int(min(r.Position/int64(r.Data.Images), int64(r.Config.Epochs)))
}

// numbersFor returns the optimizer's numbers for a step. The schedule's length
// assumes the mean batch so far, so that the share of it that has passed is the
// share of samples drawn, even after the batch has changed.
func (r *Run) numbersFor(step int) kernels.Step {
	batch := float64(r.Config.Batch)
	if r.Step > 0 {
		batch = float64(r.Position) / float64(r.Step)
	}
	return r.Config.Step(r.Config.Seed, step, int(math.Ceil(float64(r.plannedSamples())/batch)))
}

// state is all of a checkpoint but the tensors.
type state struct {
	Run
	// Asked is the Config last given to [Start] or [StartOrResume].
	Asked   Config    `json:"asked"`
	Sums    nn.Losses `json:"sums"` // since the last row
	History []Epoch   `json:"history"`
}

// rowDue reports whether the last step earned a row that is not yet written.
func (s *state) rowDue() bool {
	drawn, every := s.epochsDrawn(), s.Config.ValidateEvery
	if drawn <= s.Epoch || len(s.History) > 0 && s.History[len(s.History)-1].Step == s.Step {
		return false
	}
	return drawn == s.Config.Epochs || drawn/every > s.Epoch/every
}
