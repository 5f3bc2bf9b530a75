package cuda

import (
	"fmt"
	"math"
	"math/rand/v2"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/kernels/cuda/standin"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/semisup"
	"github.com/quell/quell/solvers/svm"
)

// onBoth returns what solve gives on the card and on the CPU.
func onBoth[T any](t *testing.T, solve func(kernels.Device) (T, error)) (results [2]T) {
	if !onHardware {
		pose(t, standin.GTX1080())
	}
	host, err := cpu.New(cpu.Options{})
	if err != nil {
		t.Fatal(err)
	}
	defer func() { _ = host.Close() }()
	card := open(t, nil)
	idle := card.Memory().Peak
	for i, device := range []kernels.Device{card, host} {
		if results[i], err = solve(device); err != nil {
			t.Fatal(err)
		}
	}
	if card.Memory().Peak == idle {
		t.Error("nothing ran on the card")
	}
	return results
}

// twoClouds returns points whose class, 0 or 1, alternates.
func twoClouds(rows, features int) (x *mat.Dense, labels []int) {
	x, random := mat.NewDense(rows, features, nil), rand.New(rand.NewPCG(1, 2))
	for i := range rows {
		labels = append(labels, i%2)
		for j := range features {
			x.Set(i, j, random.NormFloat64()+4*float64(i%2)/math.Sqrt(float64(features)))
		}
	}
	return x, labels
}

// Smaller problems stay on the host, and only wider ones cache kernel rows.
func TestAnSVMAgreesWithTheCPUs(t *testing.T) {
	for _, features := range []int{3, 33} {
		t.Run(fmt.Sprint(features, " features"), func(t *testing.T) {
			x, labels := twoClouds(2100, features)
			params := svm.Params{Kernel: gram.Kernel{Kind: gram.RBF, Gamma: 0.3 / float64(features)}, C: 1}
			objectives := onBoth(t, func(device kernels.Device) (float64, error) {
				model, err := svm.FitSVC(t.Context(), device, x, labels, 2, params, svm.Options{})
				if err != nil {
					return 0, err
				}
				return model.Fits[0].Objective, nil
			})
			if !(math.Abs(objectives[0]/objectives[1]-1) < 1e-4) {
				t.Errorf("the objectives are %v", objectives)
			}
		})
	}
}

func TestLearningFromFewLabelsAgreesWithTheCPUs(t *testing.T) {
	x, labels := twoClouds(120, 5)
	for i := 6; i < len(labels); i++ {
		labels[i] = semisup.Unlabelled
	}
	decisions := onBoth(t, func(device kernels.Device) (*mat.Dense, error) {
		model, _, err := semisup.Fit(t.Context(), device, x, labels, []string{"a", "b"}, semisup.Options{})
		if err != nil {
			return nil, err
		}
		return model.Decide(t.Context(), device, x)
	})
	if !mat.EqualApprox(decisions[0], decisions[1], 0.02) {
		t.Errorf("the card gives\n%.3f\nand the CPU\n%.3f", mat.Formatted(decisions[0].T()), mat.Formatted(decisions[1].T()))
	}
}
