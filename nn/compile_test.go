package nn

import (
	"maps"
	"slices"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/nn/plan"
)

// compileOnly needs no memory, so it can look at full-sized networks.
func compileOnly(spec Spec, device kernels.Device, precision kernels.DType, m mode) *program {
	n := &network{device: device, spec: spec, layout: must(spec.layout()), precision: precision, last: secondMoment}
	return must(n.compile(m, 8))
}

func countOps(calls []*plan.Call) map[string]int {
	counts := map[string]int{}
	for _, call := range calls {
		counts[kernels.Name(call.Op)]++
	}
	return counts
}

func TestOpListsAreMinimal(t *testing.T) {
	paper, small := testSpec("paper", 64, "none", 224, 224), testSpec("small", 8, "batch", 96, 96)
	step := func(counts map[string]int) map[string]int {
		maps.Copy(counts, map[string]int{"Augment": 1, "MSE": 1, "CrossEntropy": 1, "Tally": 2, "Update": 1, "ChannelSum": 4})
		return counts
	}
	// paper has 27 convolutions, the dense layers included, and 4 transposed ones.
	// Each has an input gradient of the other kind, except the first.
	for name, test := range map[string]struct {
		spec Spec
		mode mode
		want map[string]int
	}{
		"paper": {paper, training, step(map[string]int{
			"Conv": 27 + 4, "ConvTranspose": 4 + 26, "ConvWeightGrad": 31, "Pool": 7, "PoolGrad": 7, "Dropout": 4,
		})},
		"paper at an odd size": {testSpec("paper", 64, "none", 225, 224), training, step(map[string]int{
			"Conv": 27 + 4, "ConvTranspose": 4 + 26, "ConvWeightGrad": 31, "Pool": 7, "PoolGrad": 7, "Dropout": 4, "Copy": 2,
		})},
		"small": {small, training, step(map[string]int{
			"Conv": 26 + 4, "ConvTranspose": 4 + 25, "ConvWeightGrad": 30, "Pool": 7, "PoolGrad": 7, "Dropout": 2,
			"BatchNorm": 23, "NormGradSums": 23, "NormGrad": 23,
		})},
		"small inference": {small, evaluating, map[string]int{"Augment": 1, "Conv": 26, "ConvTranspose": 4, "Pool": 7, "MSE": 1}},
	} {
		for _, precision := range []kernels.DType{kernels.F32, kernels.BF16} {
			p := compileOnly(test.spec, pose("cuda:0", 16, 8<<30), precision, test.mode)
			if got := countOps(p.Calls); !maps.Equal(got, test.want) {
				t.Errorf("%s in %v:\n got %v\nwant %v", name, precision, got, test.want)
			}
		}
	}
}

func TestInputGradientsComeBeforeWeightGradients(t *testing.T) {
	p := compileOnly(testSpec("paper", 64, "none", 224, 224), pose("cuda:0", 16, 8<<30), kernels.BF16, training)
	for i, call := range p.Calls {
		if _, ok := call.Op.(*kernels.ConvWeightGrad); ok && call.Layer != "denoiser.down.0.conv1" {
			if before := p.Calls[i-1]; before.Layer != call.Layer {
				t.Errorf("the weight gradient of %s follows %s of %s", call.Layer, kernels.Name(before.Op), before.Layer)
			}
		}
	}
}

func TestArenaIsNearTheActivationsThatBackwardNeeds(t *testing.T) {
	spec := testSpec("paper", 64, "none", 224, 224)
	// Each level keeps five times its first activation, and is half the one above.
	kept := 5 * 8 * 224 * 224 * 64 * 4 * 15 / 8
	tight := compileOnly(spec, pose("cpu", 4, 80<<30), kernels.F32, training).Bytes[plan.Arena]
	roomy := compileOnly(spec, pose("cuda:0", 16, 80<<30), kernels.F32, training).Bytes[plan.Arena]
	if tight > kept*14/10 || roomy <= tight || roomy > tight*16/10 {
		t.Errorf("the arena is %d bytes, or %d with room to spare, for %d bytes of activations", tight, roomy, kept)
	}
}

func TestNormsAreFoldedOnlyWhenWeightsChange(t *testing.T) {
	device, model := pose("cpu", 4, 1<<30), zooModel()
	trainer, batch := newTrainer(t, device, model, adam(2)), randomBatch(model.spec, 2, 1)
	var out Evaluation
	for step := range 2 {
		check(t, trainer.Step(batch, adamStep(step)))
		check(t, trainer.Evaluate(batch, &out))
		check(t, trainer.Evaluate(batch, &out))
	}
	want := slices.Repeat([]string{"Augment true", "FoldNorm true", "Augment true", "Augment false"}, 2)
	if !slices.Equal(device.runs, want) {
		t.Errorf("ran %q, want %q", device.runs, want)
	}
}

func TestParameterLayout(t *testing.T) {
	l := zooModel().layout
	for _, p := range l.parameters {
		if p.offset%4 != 0 || (p.offset < l.ends[decayed]) != (p.rank > 1) {
			t.Errorf("%s is at element %d, and decay ends at %d", p.name, p.offset, l.ends[decayed])
		}
	}
}
