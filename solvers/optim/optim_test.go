package optim

import (
	"encoding/json"
	"math"
	"os"
	"os/exec"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
)

func oneCycle() Config {
	c := Default(Adam)
	c.Schedule, c.LearningRate = OneCycle, 2e-3
	return c
}

func expectAt(t *testing.T, index, total int, wantRate, wantMomentum float64) {
	t.Helper()
	rate, momentum := oneCycle().At(index, total)
	if near := math.Abs(rate/wantRate-1) < 1e-9 && math.Abs(momentum-wantMomentum) < 1e-9; !near {
		t.Errorf("step %d of %d has rate %g and momentum %g, want %g and %g", index, total, rate, momentum, wantRate, wantMomentum)
	}
}

func TestOneCycleLandmarks(t *testing.T) {
	expectAt(t, 0, 100, 8e-5, 0.95)
	expectAt(t, 29, 100, 2e-3, 0.85)
	expectAt(t, 64, 100, (2e-3+8e-9)/2, 0.9)
	expectAt(t, 99, 100, 8e-9, 0.95)
	expectAt(t, 500, 100, 8e-9, 0.95)
}

func TestOneCycleEqualsPyTorch(t *testing.T) {
	python := os.Getenv("QUELL_PYTHON")
	if python == "" {
		t.Skip("set QUELL_PYTHON to a Python with PyTorch")
	}
	const script = `
import json, torch
runs = []
for total in [1, 2, 3, 4, 10, 257]:
    optimizer = torch.optim.Adam([torch.zeros(1, requires_grad=True)])
    schedule = torch.optim.lr_scheduler.OneCycleLR(optimizer, 2e-3, total)
    runs.append([])
    for _ in range(total):
        group = optimizer.param_groups[0]
        runs[-1].append([group["lr"], group["betas"][0]])
        optimizer.step()
        schedule.step()
print(json.dumps(runs))
`
	command := exec.CommandContext(t.Context(), python, "-c", script)
	command.Stderr = t.Output()
	output, err := command.Output()
	if err != nil {
		t.Fatal(err)
	}
	var runs [][][2]float64
	if err := json.Unmarshal(output, &runs); err != nil || len(runs) != 6 {
		t.Fatalf("%d runs and the error %v", len(runs), err)
	}
	for _, run := range runs {
		for index, want := range run {
			expectAt(t, index, len(run), want[0], want[1])
		}
	}
}

func TestSettingsForTheDevice(t *testing.T) {
	for method, want := range map[Method]kernels.Update{
		Adam:  {Beta2: 0.999, Epsilon: 1e-8},
		AdamW: {Beta2: 0.999, Epsilon: 1e-8, WeightDecay: 0.01, Decoupled: true},
		SGD:   {},
	} {
		if got := Default(method).Update(); got != want || Default(method).Validate() != nil {
			t.Errorf("%s gives %+v, want %+v", method, got, want)
		}
	}
	want := kernels.Step{Key: [2]uint32{5, 3}, Index: 1, LearningRate: 1e-3, Beta1: 0.9, Correction1: 0.19, Correction2: 0.001999}
	if got := Default(Adam).Step(3<<32|5, 1, 10); got != want {
		t.Errorf("got %+v, want %+v", got, want)
	}
}

func TestBadSettingsAreNamed(t *testing.T) {
	for want, spoil := range map[string]func(*Config){
		`optimizer "lion"`:    func(c *Config) { c.Method = "lion" },
		`schedule ""`:         func(c *Config) { c.Schedule = "" },
		"rate is 0":           func(c *Config) { c.LearningRate = 0 },
		"rate is NaN":         func(c *Config) { c.LearningRate = math.NaN() },
		"rate is 1e+300":      func(c *Config) { c.LearningRate = 1e300 },
		"momentum is 1":       func(c *Config) { c.Momentum = 1 },
		"beta2 is 0":          func(c *Config) { c.Beta2 = 0 },
		"epsilon is 1e-60":    func(c *Config) { c.Epsilon = 1e-60 },
		"decay is -1":         func(c *Config) { c.WeightDecay = -1 },
		"clipping norm is -1": func(c *Config) { c.MaxNorm = -1 },
	} {
		c := Default(Adam)
		spoil(&c)
		if err := c.Validate(); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
