package train

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/kernels"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
)

// HeavyNoises returns a heavy noise of each kind.
func HeavyNoises() []data.Noise {
	return []data.Noise{{Kind: kernels.Gaussian, Level: 0.3}, {Kind: kernels.Uniform, Level: 0.5}, {Kind: kernels.SaltPepper, Level: 0.2}}
}

// sweepLevels go to twice what the default recipe trains on, to show where a model gives way.
var sweepLevels = [...][]float32{
	kernels.Gaussian:   {0.03, 0.1, 0.2, 0.4, 0.6, 0.8},
	kernels.Uniform:    {0.05, 0.2, 0.4, 0.6, 0.9, 1.2},
	kernels.SaltPepper: {0.01, 0.05, 0.15, 0.3, 0.45, 0.6},
}

// ReviewOptions says what [ReviewModel] scores.
type ReviewOptions struct {
	Inference
	// Noises are scored on every image, after the clean pass.
	Noises []data.Noise
	// SweepImages is the most images behind each point of [Review.Sweep]. Zero
	// takes from 60 to 1,000, fewer as they are larger; -1 leaves the sweep out.
	// A larger set gives each class an equal share, so that a rare one is not lost.
	SweepImages int
}

// Review is all that a report says of a model.
type Review struct {
	Model      string   `json:"model"` // its path
	Spec       nn.Spec  `json:"spec"`
	Parameters int      `json:"parameters"`
	Data       string   `json:"data"`
	Warnings   []string `json:"warnings"`
	Run        *Run     `json:"run"`     // nil without a run folder
	History    []Epoch  `json:"history"` // likewise
	// Evaluation is empty for a run that has no images to be scored on.
	Evaluation
	Sweep    []SweepPoint `json:"sweep"`  // clean first, then each kind by rising level
	Curves   []Curve      `json:"curves"` // under each noise, for the class of the threshold or the rarer of two
	Pictures Pictures     `json:"-"`
}

// SweepPoint is a model's scores at one level of noise.
type SweepPoint struct {
	Noise       data.Noise        `json:"noise"`
	Samples     int               `json:"samples"`
	Accuracy    float64           `json:"accuracy"`
	F1          float64           `json:"f1"`
	Intervals   metrics.Intervals `json:"intervals"`
	Restoration *Restoration      `json:"restoration,omitempty"`
}

// Curve is a class's precision against its recall, as a threshold on its probability falls.
type Curve struct {
	Noise            data.Noise           `json:"noise"`
	Class            string               `json:"class"`
	AveragePrecision float64              `json:"average_precision"`
	Points           []metrics.CurvePoint `json:"points"`
}

// recorder is a monitor that also keeps the warnings.
type recorder struct {
	Monitor
	warnings *[]string
}

func (r recorder) Warn(message string) {
	*r.warnings = append(*r.warnings, message)
	r.Monitor.Warn(message)
}

// ReviewModel scores a model as [Evaluate] does, and adds its run's history, its
// scores as noise rises, and pictures. An empty root stands for the run's own data.
func ReviewModel(ctx context.Context, modelPath, root string, o ReviewOptions) (Review, error) {
	model, err := LoadModel(modelPath)
	if err != nil {
		return Review{}, err
	}
	r := Review{Model: modelPath, Spec: model.Spec(), Parameters: model.Parameters(), Data: root}
	o.Monitor = recorder{orSilent(o.Monitor), &r.Warnings}
	dir, inRun := RunFolder(modelPath)
	if inRun {
		if r.Run, r.History, err = folder(dir).readProgress(); err != nil {
			return r, err
		}
	}
	if root == "" {
		if r.Run == nil {
			return r, fmt.Errorf("%s has no %s to say where its data is: give the data set after the model", modelPath, RunFile)
		}
		if r.Data, err = folder(dir).findData(r.Run.Data); err != nil {
			return r, fmt.Errorf("the run's data is no longer at %s: give the data set after the model", r.Run.Data.Path)
		}
	}
	err = o.withScorer(ctx, model, modelPath, r.Data, func(s *scorer) error { return s.review(ctx, &r, model, o) })
	if root == "" && errors.Is(err, errNoTest) {
		o.Monitor.Warn(err.Error())
		err = nil
	}
	return r, err
}

// RunFolder returns the folder of a model's run, if its path shows one.
func RunFolder(modelPath string) (dir string, ok bool) {
	if exists(folder(modelPath).path(ModelFile)) {
		return modelPath, true
	}
	return filepath.Dir(modelPath), filepath.Base(modelPath) == ModelFile
}

func (s *scorer) review(ctx context.Context, r *Review, model *nn.Model, o ReviewOptions) (err error) {
	if o.SweepImages == 0 {
		const pixels = 10_000_000 // at each level
		o.SweepImages = min(max(pixels/(s.spec.Width*s.spec.Height), 60), 1000)
	}
	sample, levels := spread(s.set.Len(), s.set.Len()), []data.Noise{{}}
	if len(sample) > o.SweepImages {
		sample = s.overClasses(max(o.SweepImages, 0))
	}
	for kind, list := range sweepLevels {
		for _, level := range list {
			levels = append(levels, data.Noise{Kind: kernels.Noise(kind), Level: level})
		}
	}
	s.total = len(levels[1:]) * len(sample)

	var passes []pass
	if r.Evaluation, passes, err = s.evaluate(ctx, o.Noises); err != nil {
		return err
	}
	for i := 0; i < len(levels) && len(sample) > 0; i++ {
		p := pass{noise: levels[i]}
		if i == 0 {
			for _, index := range sample {
				p.outcomes = append(p.outcomes, passes[0].outcomes[index])
			}
		} else if err := s.run(ctx, &p, sample); err != nil {
			return err
		}
		cells := make([]metrics.Cell, len(p.outcomes))
		for i, o := range p.outcomes {
			cells[i] = metrics.Cell{Truth: o.Truth, Predicted: o.Predicted, Count: 1}
		}
		scores := metrics.ScoreCells(cells, s.spec.Classes)
		r.Sweep = append(r.Sweep, SweepPoint{p.noise, scores.Samples, scores.Accuracy, scores.F1, scores.Intervals, p.restoration()})
	}
	for _, p := range passes {
		scored := make([]metrics.Scored, len(p.outcomes))
		for i, o := range p.outcomes {
			scored[i] = metrics.Scored{Score: o.Watched, Positive: o.Truth == s.watched}
		}
		if points, average := metrics.PrecisionRecall(scored); len(points) > 0 {
			r.Curves = append(r.Curves, Curve{p.noise, s.spec.Classes[s.watched], average, points})
		}
	}
	if s.world.Leads() {
		r.Pictures, err = s.pictures(ctx, model, passes)
	}
	return err
}

// readProgress returns what the run's files for users say. Either may be yet to come.
func (f folder) readProgress() (run *Run, history []Epoch, err error) {
	text, err := os.ReadFile(f.path(RunFile))
	if err == nil {
		// A newer format may fail to parse, and still says which it is.
		if err = json.Unmarshal(text, &run); run != nil && run.Version > Version {
			err = fmt.Errorf("it has format %d and this release reads up to %d: upgrade Quell", run.Version, Version)
		}
	}
	if err != nil && !errors.Is(err, fs.ErrNotExist) {
		return nil, nil, fmt.Errorf("%s: %w", f.path(RunFile), err)
	}
	if exists(f.path(MetricsFile)) {
		history, err = readHistory(f.path(MetricsFile))
		return run, history, err
	}
	return run, nil, nil
}

// readHistory is the reverse of metricsTable.
func readHistory(path string) (history []Epoch, err error) {
	t, err := table.Read(path)
	if err != nil {
		return nil, err
	}
	columns, err := t.Columns("epoch", "step", "lr", "loss", "cross_entropy", "mse", "val_loss", "val_f1", "val_clean_accuracy", "val_noisy_accuracy")
	if err != nil {
		return nil, err
	}
	values, err := t.MatrixOrNaN(columns)
	for ; err == nil && len(values) > 0; values = values[len(columns):] {
		v := values
		e := Epoch{Epoch: int(v[0]), Step: int(v[1]), LearningRate: float32(v[2]), Loss: float32(v[3]), CrossEntropy: float32(v[4]), MSE: float32(v[5])}
		if !math.IsNaN(v[6]) {
			e.Validation = &Validation{Loss: v[6], F1: v[7], CleanAccuracy: v[8]}
			if !math.IsNaN(v[9]) {
				e.Validation.NoisyAccuracy = &v[9]
			}
		}
		history = append(history, e)
	}
	return history, err
}
