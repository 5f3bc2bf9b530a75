package anneal

import (
	"context"
	"errors"
	"fmt"
	"math"
	"reflect"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

var square = []Range{{1e-3, 1, 1e3}, {1e-3, 1, 1e3}, Fixed(0)}

// valley is slanted, as the error over C and gamma is, and least at (100, 0.01).
func valley(_ context.Context, p []float64, _ float64) (float64, error) {
	u, v := math.Log10(p[0])-2, math.Log10(p[1])+2
	return (u+v)*(u+v) + 0.1*(u-v)*(u-v), nil
}

func TestFindsTheFloorOfAValley(t *testing.T) {
	var energies []float64
	for seed := range uint64(50) {
		result, err := Minimize(t.Context(), square, valley, Options{Seed: seed})
		if err != nil || len(result.Trials) != 60 {
			t.Fatal(len(result.Trials), err)
		}
		for _, trial := range result.Trials {
			if p := trial.Point; max(p[0], p[1]) > 1e3 || min(p[0], p[1]) < 1e-3 || p[2] != 0 || trial.Energy < result.Best.Energy {
				t.Fatalf("seed %d: trial %v, best %v", seed, trial, result.Best)
			}
		}
		energies = append(energies, result.Best.Energy)
	}
	if slices.Sort(energies); !(energies[25] < 0.01 && energies[49] < 0.2) { // from 1.6
		t.Errorf("median %v, worst %v", energies[25], energies[49])
	}
}

func TestHeatAcceptsWorsePoints(t *testing.T) {
	uphill := func(temperature float64) (count int) {
		result, _ := Minimize(t.Context(), square, valley, Options{Hot: temperature, Cold: temperature})
		current := math.Inf(1)
		for _, trial := range result.Trials {
			if trial.Accepted {
				if trial.Energy > current {
					count++
				}
				current = trial.Energy
			}
		}
		return count
	}
	if hot, cold := uphill(10), uphill(1e-12); hot < 10 || cold != 0 {
		t.Errorf("%d moves uphill when hot, %d when cold", hot, cold)
	}
}

func TestSeeds(t *testing.T) {
	run := func(seed uint64) Result {
		result, _ := Minimize(t.Context(), square, valley, Options{Seed: seed})
		return result
	}
	if !reflect.DeepEqual(run(1), run(1)) || reflect.DeepEqual(run(1), run(2)) {
		t.Error("the trials do not follow from the seed")
	}
}

func TestBudgetCutsATrialShort(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		slow := func(ctx context.Context, p []float64, limit float64) (float64, error) {
			select {
			case <-ctx.Done():
				return 0, ctx.Err()
			case <-time.After(2 * time.Second):
				return valley(ctx, p, limit)
			}
		}
		for budget, trials := range map[time.Duration]int{time.Second: 1, 7 * time.Second: 3} {
			if result, err := Minimize(t.Context(), square, slow, Options{Budget: budget}); err != nil || !result.OutOfTime || len(result.Trials) != trials {
				t.Errorf("%v: %+v, %v", budget, result, err)
			}
		}
	})
}

func TestFailures(t *testing.T) {
	never := func(context.Context, []float64, float64) (float64, error) { return math.NaN(), nil }
	if _, err := Minimize(t.Context(), square, never, Options{}); !errors.Is(err, ErrNoEnergy) {
		t.Error(err)
	}
	if _, err := Minimize(t.Context(), []Range{{0, 1, 2}}, valley, Options{}); err == nil {
		t.Error("a range from 0 was taken")
	}
	ctx, cancel := context.WithCancel(t.Context())
	if _, err := Minimize(ctx, square, valley, Options{Progress: func(Trial) { cancel() }}); !errors.Is(err, context.Canceled) {
		t.Error(err)
	}
}

func ExampleMinimize() {
	energy := func(_ context.Context, p []float64, _ float64) (float64, error) {
		return p[0] + 900/p[0], nil
	}
	result, _ := Minimize(context.Background(), []Range{{Min: 0.01, Start: 1, Max: 1e4}}, energy, Options{Trials: 100})
	fmt.Printf("%.0f\n", result.Best.Energy)
	// Output: 60
}

func TestProbesOpenTheSearch(t *testing.T) {
	result, _ := Minimize(t.Context(), square, valley, Options{Trials: 3, Probes: [][]float64{{1, 1, 5}, {1e9, 1, 0}, {100, 0.01, 0}}})
	if !slices.Equal(result.Trials[1].Point, []float64{1e3, 1, 0}) || result.Trials[1].Accepted || !slices.Equal(result.Best.Point, []float64{100, 0.01, 0}) {
		t.Errorf("%+v", result)
	}
}
