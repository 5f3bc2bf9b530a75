package nn

import (
	"encoding/json"
	"fmt"
	"os"
	"os/exec"
	"path/filepath"
	"testing"

	"github.com/quell/quell/solvers/optim"
)

// torchJob and torchResult are the input and output of testdata/parity.py.
type torchJob struct {
	Config    optim.Config
	MSEWeight float32
	Batches   []Batch
}

type torchResult struct {
	Losses           [][]float64
	Logits, Restored []float32
	Parameters       int
}

func findPython(t *testing.T) string {
	t.Helper()
	python := os.Getenv("QUELL_PYTHON")
	if python == "" {
		t.Skip("set QUELL_PYTHON to a Python with PyTorch, torchvision and safetensors")
	}
	return python
}

// runScript runs one of testdata's scripts on dir, and decodes what it prints.
func runScript(t *testing.T, python, script, dir string, result any) {
	t.Helper()
	command := exec.CommandContext(t.Context(), python, "-B", filepath.Join("testdata", script), dir)
	command.Env, command.Stderr = append(os.Environ(), "PYTHONPATH="+filepath.Join("..", "bench")), t.Output()
	output, err := command.Output()
	check(t, err)
	check(t, json.Unmarshal(output, result))
}

func TestTrainingMatchesPyTorch(t *testing.T) {
	python := findPython(t)
	config := func(method optim.Method, schedule optim.Schedule, rate, decay, maxNorm float64) optim.Config {
		c := optim.Default(method)
		c.Schedule, c.LearningRate, c.WeightDecay, c.MaxNorm = schedule, rate, decay, maxNorm
		return c
	}
	for _, test := range []struct {
		spec   Spec
		config optim.Config
	}{
		{testSpec("small", 3, "batch", 45, 38), config(optim.AdamW, optim.OneCycle, 1e-4, 0.1, 0)},
		{testSpec("small", 4, "none", 33, 47), config(optim.SGD, optim.OneCycle, 2e-3, 0.01, 1)},
		{testSpec("paper", 2, "none", 67, 101), config(optim.Adam, optim.Constant, 1e-4, 0, 0)},
		{testSpec("paper", 3, "batch", 99, 65), config(optim.SGD, optim.Constant, 1e-2, 0, 0)},
	} {
		t.Run(fmt.Sprint(test.spec.Architecture.Name, "-", test.config.Method), func(t *testing.T) {
			compareWithPyTorch(t, python, test.spec, test.config)
		})
	}
}

func compareWithPyTorch(t *testing.T, python string, spec Spec, config optim.Config) {
	const steps, batchSize = 10, 4
	job, start := torchJob{Config: config, MSEWeight: 2}, must(NewModel(spec, 1))
	trainer := newTrainer(t, newCPU(t), start, TrainOptions{Batch: batchSize, Update: config.Update(), MSEWeight: job.MSEWeight, NoDropout: true})
	var losses []Losses
	for step := range steps {
		job.Batches = append(job.Batches, randomBatch(spec, batchSize, uint64(step)))
		check(t, trainer.Step(job.Batches[step], config.Step(1, step, steps)))
		losses = append(losses, must(trainer.Losses()))
	}
	out, end := Evaluation{Restore: true}, must(trainer.Snapshot(false))
	check(t, trainer.Evaluate(job.Batches[0], &out))

	dir := t.TempDir()
	for name, data := range map[string][]byte{"job.json": must(json.Marshal(job)), "start.safetensors": stateOf(start), "end.safetensors": stateOf(end)} {
		check(t, os.WriteFile(filepath.Join(dir, name), data, 0o600))
	}
	var want torchResult
	runScript(t, python, "parity.py", dir, &want)

	if start.Parameters() != want.Parameters {
		t.Errorf("%d parameters, want %d", start.Parameters(), want.Parameters)
	}
	expectClose(t, "logits", out.Logits, want.Logits, 1e-4)
	expectClose(t, "restored images", out.Restored, want.Restored, 1e-4)
	for step, got := range losses {
		expectClose(t, fmt.Sprint("losses of step ", step), []float64{got.CrossEntropy / batchSize, got.MSE / batchSize}, want.Losses[step], 1e-3)
	}
	theirs := must(ReadWeights(spec, must(os.ReadFile(filepath.Join(dir, "torch.safetensors")))))
	for _, p := range end.layout.parameters {
		if p.kind == statistic {
			expectClose(t, p.name, valuesOf(end, p, values), valuesOf(theirs, p, values), 1e-2)
		}
	}
}
