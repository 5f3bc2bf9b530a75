package bpmf_test

import (
	"fmt"
	"math"
	"testing"

	"github.com/quell/quell/solvers/locate/bpmf"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
)

// One device's step. Here its neighbours are three anchors, whose broadcasts do not change.
func ExampleNode() {
	radio := model.New(model.Nominal(0.1))
	node := bpmf.NewNode(2, 7, geom.Gaussian{Mean: geom.Vec{X: 1, Y: 3}, Cov: geom.Iso(2, 4)}, true)
	node.Predict(geom.Vec{X: 1}, 0.25)

	means, errs := []geom.Vec{{}, {X: 6}, {Y: 8}}, []*bpmf.Errors{{}, {}, {}}
	var links []bpmf.Link
	for peer, measured := range []float64{5, 5, 5} {
		links = append(links, bpmf.Link{Peer: int32(peer), Distance: radio.Distance(measured), Noise: bpmf.Bits(uint64(peer))})
	}
	for round := 0; !node.Update(radio, round, links, means); round++ {
		// Broadcast node.Belief.Mean, and note the neighbours' in means.
	}
	for round := 0; !node.Propagate(radio, round, links, means, errs); round++ {
		// Broadcast node.Errors, and note the neighbours' in errs.
	}
	at := node.Estimate()
	fmt.Printf("%.1f, %.1f, to within %.1f m\n", at.Mean.X, at.Mean.Y, math.Sqrt(at.Cov.Trace()))
	// Output: 3.0, 4.0, to within 0.1 m
}

func TestFlatAndSolidUpdatesAgree(t *testing.T) {
	radio := model.New(model.Nominal(0.3))
	means := []geom.Vec{{}, {X: 6}, {Y: 8}, {X: 1, Y: 3}}
	links := []bpmf.Link{{Peer: 0, Distance: 5.2}, {Peer: 1, Distance: 4.7}, {Peer: 2, Distance: 9}, {Peer: 3, Distance: 2}}
	flat := bpmf.NewNode(2, 0, geom.Gaussian{Mean: means[3], Cov: geom.Iso(2, 4)}, false)
	solid := bpmf.NewNode(3, 0, geom.Gaussian{Mean: means[3], Cov: geom.Iso(3, 4)}, false)
	for round := range 12 {
		flat.Update(radio, round, links, means)
		solid.Update(radio, round, links, means)
		if off := flat.Belief.Mean.Sub(solid.Belief.Mean).Norm() + math.Abs(flat.Belief.Cov.XY-solid.Belief.Cov.XY); !(off < 1e-9) {
			t.Fatalf("round %d: %v in 2-D, %v in 3-D", round, flat.Belief, solid.Belief)
		}
	}
}
