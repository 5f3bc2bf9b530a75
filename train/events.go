package train

import (
	"path/filepath"
	"time"

	"github.com/quell/quell/metrics/tensorboard"
)

// eventsEvery is the least time between points within an epoch.
const eventsEvery = 30 * time.Second

// events is a Monitor that also keeps a run's curves for TensorBoard. They only
// repeat what the run stores, so a failure to write them does not stop it.
type events struct {
	Monitor
	log    tensorboard.Log
	last   time.Time
	warned bool
}

func withEvents(m Monitor, dir string) Monitor {
	return &events{Monitor: m, log: tensorboard.Log{Dir: filepath.Join(dir, "tensorboard")}, last: time.Now()}
}

func (e *events) Progress(p Progress) {
	e.Monitor.Progress(p)
	if time.Since(e.last) >= eventsEvery {
		e.last = time.Now()
		e.add(p.Step, map[string]float64{"train/recent_loss": p.Loss})
	}
}

func (e *events) Epoch(row Epoch, p Progress) {
	e.Monitor.Epoch(row, p)
	values := map[string]float64{
		"train/loss": float64(row.Loss), "train/cross_entropy": float64(row.CrossEntropy), "train/mse": float64(row.MSE),
		"train/lr": float64(row.LearningRate), "train/images_per_second": p.ImagesPerSecond,
	}
	if v := row.Validation; v != nil {
		values["val/loss"], values["val/f1"], values["val/clean_accuracy"] = v.Loss, v.F1, v.CleanAccuracy
		if v.NoisyAccuracy != nil {
			values["val/noisy_accuracy"] = *v.NoisyAccuracy
		}
	}
	e.add(row.Step, values)
}

func (e *events) add(step int, values map[string]float64) {
	if err := e.log.Add(step, values); err != nil && !e.warned {
		e.warned = true
		e.Warn("TensorBoard's curves will have gaps: " + err.Error())
	}
}
