package model_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
)

func ExampleSite_Search() {
	site := model.Site{Model: model.New(model.Nominal(0.1)), Dim: 2}
	site.Add(geom.Vec{X: 0}, 5, 0)
	site.Add(geom.Vec{X: 6}, 5, 0)
	best, rival := site.Search(geom.Vec{X: 1, Y: 1})
	fmt.Printf("%.1f or %.1f\n", best.At, rival.At)
	// Output: {3.0 4.0 0.0} or {3.0 -4.0 0.0}
}

func TestTablesFollowTheDensity(t *testing.T) {
	for _, r := range []model.Ranging{model.Nominal(0.1), {Sigma: 2, Scale: 1.1, Offset: 3, Long: 0.5, Excess: 100}} {
		m := model.New(r)
		density := func(z float64) float64 { // at the measured range that leaves this residual from a distance of 0
			direct, long, wild := r.Densities(z - m.Distance(r.Offset)/m.Noise)
			return direct + long + wild
		}
		var mass float64
		for z := -500.0; z < 1000; z += 0.0371 {
			mass += density(z) * 0.0371
			slope := (m.Cost(z+1e-7) - m.Cost(z-1e-7)) / 2e-7
			if !(m.Weight(z) > 0 && math.Abs(slope-z*m.Weight(z)) < 1e-3) {
				t.Fatalf("%+v at %v: the cost's slope is %v, and the weight %v", r, z, slope, m.Weight(z))
			}
			if want := math.Log(density(0) / density(z)); math.Abs(z) < 60 && !(math.Abs(m.Cost(z)-want) < 0.01 && math.Abs(math.Log(m.Likelihood(z))+want) < 0.15) {
				t.Fatalf("%+v at %v: cost %v and likelihood %v, for a cost of %v", r, z, m.Cost(z), m.Likelihood(z), want)
			}
		}
		if !(math.Abs(mass-1) < 1e-3) {
			t.Errorf("%+v: the density sums to %v", r, mass)
		}
	}
}
