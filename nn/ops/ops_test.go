package ops

import (
	"fmt"
	"math"
	"slices"
	"strings"
	"testing"

	"gorgonia.org/gorgonia"
	"gorgonia.org/tensor"

	"github.com/quell/quell/kernels"
)

func check(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

// wave returns a tensor of distinct values within ±1.
func wave(shape ...int) *tensor.Dense {
	data := make([]float32, tensor.Shape(shape).TotalSize())
	for i := range data {
		data[i] = float32(math.Sin(float64(i*i + len(data))))
	}
	return tensor.New(tensor.WithShape(shape...), tensor.WithBacking(data))
}

func variable(g *gorgonia.ExprGraph, value any) *gorgonia.Node {
	return gorgonia.NodeFromAny(g, value, gorgonia.WithName(fmt.Sprint("v", len(g.AllNodes()))))
}

func floats(node *gorgonia.Node) []float32 { return slices.Clone(node.Value().Data().([]float32)) }

func expectClose(t *testing.T, what string, got, want []float32) {
	t.Helper()
	if !slices.EqualFunc(got, want, func(a, b float32) bool { return math.Abs(float64(a-b)) < 1e-4 }) {
		t.Errorf("%s:\n got %v\nwant %v", what, got, want)
	}
}

// The same network from our ops and from gorgonia's, with gorgonia's around both.
func TestAgreesWithGorgoniasOwnOps(t *testing.T) {
	must := gorgonia.Must
	run := func(ours bool, options ...gorgonia.VMOpt) []float32 {
		g := gorgonia.NewGraph()
		x, w, target, scale := variable(g, wave(5, 7)), variable(g, wave(3, 7)), variable(g, wave(5, 3)), variable(g, float32(1.5))
		in := must(gorgonia.Tanh(x))
		var loss *gorgonia.Node
		if ours {
			loss = must(MSE(must(ReLU(must(Dense(in, w, nil)))), target, 1))
		} else {
			y := must(gorgonia.Rectify(must(gorgonia.Mul(in, must(gorgonia.Transpose(w))))))
			loss = must(gorgonia.Mean(must(gorgonia.Square(must(gorgonia.Sub(y, target))))))
		}
		gradients, err := gorgonia.Grad(must(gorgonia.Mul(loss, scale)), x, w)
		check(t, err)
		check(t, gorgonia.NewTapeMachine(g, options...).RunAll())
		return slices.Concat(floats(gradients[0]), floats(gradients[1]))
	}
	want := run(false)
	expectClose(t, "our ops", run(true), want)
	expectClose(t, "our engine", run(false, gorgonia.WithEngine(Engine{})), want)
}

func TestGorgoniasSolverTrainsOurLayers(t *testing.T) {
	g := gorgonia.NewGraph()
	w, bias := variable(g, wave(3, 2, 2, 2)), variable(g, wave(3))
	labels := variable(g, tensor.New(tensor.WithBacking([]int32{2, 0, 1, 1})))
	cost := gorgonia.Must(CrossEntropy(gorgonia.Must(Dense(variable(g, wave(4, 2, 2, 2)), w, bias)), labels, nil))
	_, err := gorgonia.Grad(cost, w, bias)
	check(t, err)
	machine, solver := gorgonia.NewTapeMachine(g, gorgonia.BindDualValues(w, bias)), gorgonia.NewVanillaSolver(gorgonia.WithLearnRate(1))
	for range 100 {
		machine.Reset()
		check(t, machine.RunAll())
		check(t, solver.Step(gorgonia.NodesToValueGrads(gorgonia.Nodes{w, bias})))
	}
	if learnt := cost.Value().Data().(float32) < 0.05; !learnt {
		t.Errorf("the cost is still %v", cost.Value())
	}

	labels.Value().(*tensor.Dense).Set(0, int32(3))
	machine.Reset()
	if err := machine.RunAll(); err == nil || !strings.Contains(err.Error(), "from 0 to 2") {
		t.Errorf("a label out of range gave the error %v", err)
	}
}

func TestDropoutDrawsAMaskForEachRun(t *testing.T) {
	g := gorgonia.NewGraph()
	x := variable(g, tensor.Ones(tensor.Float32, 4, 500))
	y := gorgonia.Must(Dropout(x, 0.75, 1))
	var kept gorgonia.Value
	gorgonia.Read(y, &kept)
	gradients, err := gorgonia.Grad(gorgonia.Must(gorgonia.Sum(y)), x)
	check(t, err)
	machine := gorgonia.NewTapeMachine(g)
	var previous []float32
	for range 2 {
		machine.Reset()
		check(t, machine.RunAll())
		mask := slices.Clone(kept.Data().([]float32))
		expectClose(t, "the gradient", floats(gradients[0]), mask)
		count := len(slices.DeleteFunc(slices.Clone(mask), func(v float32) bool { return v != 4 }))
		if count < 420 || count > 580 || slices.Equal(mask, previous) {
			t.Errorf("%d of 2000 were kept, or the mask repeats", count)
		}
		previous = mask
	}
	check(t, gorgonia.NewTapeMachine(g, gorgonia.EvalMode()).RunAll())
	expectClose(t, "evaluation", kept.Data().([]float32), floats(x))
}

func TestEqualOpsStayApart(t *testing.T) {
	x := variable(gorgonia.NewGraph(), wave(2, 3))
	if gorgonia.Must(Dropout(x, 0.5, 1)) == gorgonia.Must(Dropout(x, 0.5, 2)) {
		t.Error("two dropouts became one node")
	}
}

func TestEngineMultipliesEveryLayout(t *testing.T) {
	matrix := func(rows, cols int, transposed bool) *tensor.Dense {
		if !transposed {
			return wave(rows, cols)
		}
		m := wave(cols, rows)
		check(t, m.T())
		return m
	}
	for _, size := range [][3]int{{5, 7, 3}, {4, 4, 4}, {1, 6, 2}, {3, 1, 5}, {9, 2, 1}, {33, 65, 17}} {
		for layout := range 4 {
			a, b := matrix(size[0], size[1], layout&1 != 0), matrix(size[1], size[2], layout&2 != 0)
			product := wave(size[0], size[2])
			check(t, Engine{}.MatMul(a, b, product))
			want := make([]float32, size[0]*size[2])
			for i := range want {
				for k := range size[1] {
					left, _ := a.At(i/size[2], k)
					right, _ := b.At(k, i%size[2])
					want[i] += left.(float32) * right.(float32)
				}
			}
			expectClose(t, fmt.Sprint(size, layout), product.Float32s(), want)
		}
	}
}

func TestBadLayersAreRefused(t *testing.T) {
	g := gorgonia.NewGraph()
	node := func(shape ...int) *gorgonia.Node { return variable(g, wave(shape...)) }
	x, window := node(2, 4, 4, 3), kernels.Square(3, 1, 0)
	failure := func(_ *gorgonia.Node, err error) error { return err }
	for want, err := range map[string]error{
		"must be [5 3 3 3]":        failure(Conv(x, node(5, 3, 3, 2), nil, window)),
		"must be [5]":              failure(Conv(x, node(5, 3, 3, 3), node(1, 5), window)),
		"5x5 window does not fit":  failure(Conv(x, node(1, 5, 5, 3), nil, kernels.Square(5, 1, 0))),
		"a stride of 1 or more":    failure(ConvTranspose(x, node(3, 2, 2, 1), nil, kernels.Square(2, 0, 0))),
		"must be [6 4 4 3]":        failure(Dense(x, node(6, 48), nil)),
		"less than its size":       failure(MaxPool(x, kernels.Square(2, 1, 2))),
		"cannot pool to 2x0":       failure(AdaptiveAvgPool(x, 0, 2)),
		"must be [N, H, W, C]":     failure(ReLU(node(2, 3, 4))),
		"is float64":               failure(ReLU(variable(g, tensor.Ones(tensor.Float64, 2, 2)))),
		"probability is 1":         failure(Dropout(x, 1, 0)),
		"must be [2 4 4 1]":        failure(Concat(x, node(2, 3, 4, 1))),
		"must be [3]":              failure(BatchNorm(x, node(3), node(3), node(3), node(4))),
		"must be int32":            failure(CrossEntropy(node(2, 5), node(2), nil)),
		"[2 3], and must be [2 4 ": failure(Add(x, node(2, 3))),
	} {
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got the error %v, want one with %q", err, want)
		}
	}
}
