package semisup

import (
	"context"
	"errors"
	"math"
	"math/rand/v2"
	"reflect"
	"runtime"
	"slices"
	"strings"
	"testing"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu"
	"github.com/quell/quell/solvers/gram"
)

var names = []string{"a", "b", "c", "d"}

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func open(t *testing.T) kernels.Device {
	device, err := cpu.New(cpu.Options{})
	must(t, err)
	t.Cleanup(func() { must(t, device.Close()) })
	return device
}

// set is rows with their true classes.
type set struct {
	x     *mat.Dense
	truth []int
}

// draw returns sizes[c] rows of each class c: Gaussian noise, moved by place.
func draw(seed uint64, columns int, noise float64, place func(class int, row []float64, u float64), sizes ...int) set {
	random := rand.New(rand.NewPCG(seed, 0))
	var s set
	var values []float64
	for class, size := range sizes {
		for range size {
			row := make([]float64, columns)
			for j := range row {
				row[j] = noise * random.NormFloat64()
			}
			place(class, row, random.Float64())
			values, s.truth = append(values, row...), append(s.truth, class)
		}
	}
	s.x = mat.NewDense(len(s.truth), columns, values)
	return s
}

func moons(seed uint64, sizes ...int) set {
	return draw(seed, 2, 0.06, func(class int, row []float64, u float64) {
		side := float64(1 - 2*class)
		row[0] += side * (math.Cos(math.Pi*u) - 0.5)
		row[1] += side * (math.Sin(math.Pi*u) - 0.25)
	}, sizes...)
}

// blobs are unit Gaussians whose centres are all the given distance apart.
func blobs(seed uint64, columns int, distance float64, sizes ...int) set {
	return draw(seed, columns, 1, func(class int, row []float64, _ float64) {
		for j := class; j < columns; j += len(sizes) {
			row[j] += distance / math.Sqrt(2*float64(columns/len(sizes)))
		}
	}, sizes...)
}

// labels shows the first shown[c] rows of each class c.
func (s set) labels(shown ...int) []int {
	labels, left := slices.Clone(s.truth), slices.Clone(shown)
	for i, class := range labels {
		if left[class]--; left[class] < 0 {
			labels[i] = Unlabelled
		}
	}
	return labels
}

func (s set) fit(t *testing.T, o Options, shown ...int) (*Model, Summary) {
	t.Helper()
	m, summary, err := Fit(t.Context(), open(t), s.x, s.labels(shown...), names[:len(shown)], o)
	must(t, err)
	must(t, m.Validate())
	return m, summary
}

func (s set) wantError(t *testing.T, m *Model, most float64) {
	t.Helper()
	predicted, err := m.Predict(t.Context(), open(t), s.x)
	must(t, err)
	var wrong float64
	for i, class := range predicted {
		if class != s.truth[i] {
			wrong += 1 / float64(len(predicted))
		}
	}
	if wrong > most {
		t.Errorf("error %.3f, want at most %.3f", wrong, most)
	}
}

func wantNote(t *testing.T, s Summary, text string) {
	t.Helper()
	if !strings.Contains(strings.Join(s.Notes, "\n"), text) {
		t.Errorf("notes %q lack %q", s.Notes, text)
	}
}

func TestTheManifoldWinsOnMoons(t *testing.T) {
	m, s := moons(1, 150, 150).fit(t, Options{}, 1, 1)
	moons(2, 200, 200).wantError(t, m, 0.01)
	if !(s.ManifoldWeight > 0.8) {
		t.Errorf("kernels %+v", s.Kernels)
	}
}

func TestRingsAreToldApartWhateverTheLabels(t *testing.T) {
	s := draw(1, 2, 0.05, func(class int, row []float64, u float64) {
		radius := 1 / float64(1+class)
		row[0], row[1] = row[0]+radius*math.Cos(2*math.Pi*u), row[1]+radius*math.Sin(2*math.Pi*u)
	}, 300, 300)
	for _, shown := range [][]int{{1, 1}, {3, 7}, {8, 2}} {
		m, _ := s.fit(t, Options{}, shown...)
		s.wantError(t, m, 0.005)
	}
}

func TestUnlabelledRowsFindClusters(t *testing.T) {
	// The least possible error is 4%, and an SVM on ten labels makes about 25%.
	m, s := blobs(1, 80, 3.5, 250, 250).fit(t, Options{}, 5, 5)
	blobs(2, 80, 3.5, 500, 500).wantError(t, m, 0.08)
	if s.Standardised {
		t.Error("eighty like columns were standardised")
	}
}

func TestUnbalancedClasses(t *testing.T) {
	for _, shown := range [][]int{{9, 1}, {7, 3}, {5, 5}} {
		m, s := blobs(1, 6, 6, 360, 40).fit(t, Options{}, shown...)
		blobs(2, 6, 6, 900, 100).wantError(t, m, 0.02)
		if s.Balance != Estimated {
			t.Errorf("labels %v: the shares are %s", shown, s.Balance)
		}
	}
	m, _ := moons(1, 150, 150).fit(t, Options{}, 7, 3)
	moons(2, 200, 200).wantError(t, m, 0.01)
}

func TestSeveralClasses(t *testing.T) {
	m, s := blobs(1, 8, 7, 120, 90, 60, 30).fit(t, Options{}, 2, 2, 2, 2)
	blobs(2, 8, 7, 100, 100, 100, 100).wantError(t, m, 0.02)
	var sum float64
	for _, k := range s.Kernels {
		sum += k.Weight
	}
	if !(math.Abs(sum-1) < 1e-9) {
		t.Errorf("the weights add up to %v", sum)
	}
}

// The mean score is taken from the stored model, so this checks its export too.
func TestTheBalanceConstraintHolds(t *testing.T) {
	for _, s := range []set{blobs(1, 30, 2, 100, 100), moons(1, 100, 100)} {
		m, _ := s.fit(t, Options{Ratios: []float64{3, 1}}, 4, 4)
		scores, err := m.Decide(t.Context(), open(t), s.x)
		must(t, err)
		var mean float64
		for i, label := range s.labels(4, 4) {
			if label == Unlabelled {
				mean += scores.At(i, 1) / 192
			}
		}
		if !(math.Abs(mean+0.5) < 0.01) {
			t.Errorf("the unlabelled rows score %v on average, want -0.5", mean)
		}
	}
}

func TestNoRoundRaisesTheObjective(t *testing.T) {
	s, device := blobs(1, 20, 2.5, 100, 100), open(t)
	f := &fitter{device: device}
	var err error
	f.Options, err = Options{}.complete(names[:2])
	must(t, err)
	rows, err := f.chooseRows(s.labels(5, 5), &Summary{})
	must(t, err)
	m := &Model{}
	_, err = m.fitScale(s.x, rows, Auto)
	must(t, err)
	b, err := newBank(t.Context(), device, m.scaled(s.x, rows), 10, 10, func() {})
	must(t, err)
	task, solver := newTask(b, f.labels, 1, 0.5, f.Options), f.newSolver()
	defer solver.Close()
	must(t, task.solve(t.Context(), solver, 0))
	first := task.cost(task.cStar)
	for previous, round := first, 0; round < 8; round++ {
		task.clip()
		task.reweigh()
		must(t, task.solve(t.Context(), solver, task.cStar))
		if !(task.objective < previous*1.02) { // the solver's tolerance
			t.Fatalf("round %d: the objective rose from %v to %v", round, previous, task.objective)
		}
		previous = task.objective
	}
	if !(task.objective < 0.8*first) {
		t.Errorf("the objective went from %v to %v", first, task.objective)
	}
}

// The float32 route, with its ridges, against K - K(I + MK)⁻¹MK in float64.
func TestTheDeformedKernelMatchesItsFormula(t *testing.T) {
	const n = 250
	device, s := open(t), blobs(1, 10, 3, n/2, n/2)
	points, err := gram.Points(s.x, nil)
	must(t, err)
	nearest, err := gram.NeighbourGraph(t.Context(), device, points, 10)
	must(t, err)
	laplacian := graph{nearest}.laplacian(10)
	k := &kernel{KernelSummary: KernelSummary{Gamma: 0.05}}
	must(t, new(bank).deform(t.Context(), device, k, points, &penalty{laplacian, 2, 1e4, 0}))

	plain, err := gaussian(k.Gamma).Matrix(t.Context(), device, points, points)
	must(t, err)
	identity := func(x float64) mat.Matrix { return mat.NewDiagDense(n, slices.Repeat([]float64{x}, n)) }
	var ridged, m, product, system, want mat.Dense
	ridged.Add(plain, identity(kernelRidge))
	m.Pow(mat.DenseCopyOf(laplacian), 2)
	m.Scale(1e4, &m)
	m.Add(&m, identity(penaltyRidge))
	product.Mul(&m, &ridged)
	system.Add(&product, identity(1))
	must(t, product.Solve(&system, mat.DenseCopyOf(&product)))
	want.Mul(&ridged, &product)
	want.Sub(&ridged, &want)
	product.Sub(&want, k.matrix)
	if relative := product.Norm(2) / want.Norm(2); !(relative < 0.01) {
		t.Errorf("the kernel is off by %v", relative)
	}
}

func TestUnitsOriginsAndConstantColumnsDoNotMatter(t *testing.T) {
	for _, columns := range []int{4, 40} {
		s := blobs(1, columns, 6, 100, 100)
		s.x.Apply(func(i, j int, x float64) float64 {
			switch j {
			case 0:
				return 0.3 + float64(i%2)*1e-16
			case 1:
				return 1e6 * math.Sin(float64(i*i))
			}
			return 1e9 + x
		}, s.x)
		m, summary := s.fit(t, Options{}, 4, 4)
		s.wantError(t, m, 0.04)
		if !summary.Standardised || m.Factor[0] != 0 {
			t.Errorf("%d columns: factors %v", columns, m.Factor)
		}
	}
}

func TestDuplicateRows(t *testing.T) {
	// Most pairs of rows are equal, and each row has more twins than neighbours.
	s := draw(1, 2, 0, func(class int, row []float64, u float64) { row[0], row[1] = 5*float64(class), math.Floor(1.1*u) }, 240, 60)
	m, _ := s.fit(t, Options{Scale: None}, 3, 3)
	s.wantError(t, m, 0)
}

func TestPiecesWithoutALabelAreNamed(t *testing.T) {
	s := draw(1, 2, 0.1, func(class int, row []float64, u float64) {
		row[0] += 10*float64(class) + 2*math.Floor(2*u)
		row[1] += 10 * float64(class)
	}, 80, 80)
	m, summary := s.fit(t, Options{}, 1, 1)
	s.wantError(t, m, 0)
	wantNote(t, summary, "disconnected: it has 4 pieces")
}

func TestFewOrNoUnlabelledRows(t *testing.T) {
	for _, shown := range [][]int{{80, 20}, {80, 17}} {
		m, summary := blobs(1, 4, 6, 80, 20).fit(t, Options{}, shown...)
		blobs(2, 4, 6, 400, 100).wantError(t, m, 0.02)
		if shown[1] == 20 {
			wantNote(t, summary, "supervised")
		}
	}
	for _, sizes := range [][]int{{1, 1}, {2, 1}, {2, 2}, {4, 4}} {
		s := blobs(1, 2, 20, sizes...)
		m, _ := s.fit(t, Options{}, 1, 1)
		s.wantError(t, m, 0)
	}
}

func TestASubsetIsSeededAndStated(t *testing.T) {
	s := moons(1, 2000, 2000)
	var done, total int
	o := Options{MaxUnlabelled: 300, Seed: 5, Progress: func(d, n int) { done, total = d, n }}
	m, summary := s.fit(t, o, 3, 3)
	s.wantError(t, m, 0.01)
	wantNote(t, summary, "300 of the 3994")
	if done != total || total == 0 {
		t.Errorf("progress ended at %d of %d", done, total)
	}
	defer runtime.GOMAXPROCS(runtime.GOMAXPROCS(3))
	if again, _ := s.fit(t, o, 3, 3); !reflect.DeepEqual(m, again) {
		t.Error("the same seed gave another model")
	}
	o.Seed++
	if other, _ := s.fit(t, o, 3, 3); slices.Equal(m.Points, other.Points) {
		t.Error("another seed drew the same rows")
	}
}

func TestRefusals(t *testing.T) {
	s, device := moons(1, 10, 10), open(t)
	broken := mat.DenseCopyOf(s.x)
	broken.Set(4, 1, math.NaN())
	many := moons(1, MaxPoints, 1)
	for want, c := range map[string]struct {
		x       *mat.Dense
		labels  []int
		classes int
		o       Options
	}{
		`only one class, "a"`:       {s.x, s.labels(3, 0), 1, Options{}},
		`class "b" has no labelled`: {s.x, s.labels(3, 0), 2, Options{}},
		"no row is labelled":        {s.x, s.labels(0, 0), 0, Options{}},
		"row 5, column 2":           {broken, s.truth, 2, Options{}},
		"every column is constant":  {mat.NewDense(20, 2, nil), s.truth, 2, Options{}},
		"19 labels for 20 rows":     {s.x, s.truth[1:], 2, Options{}},
		`ratio of class "b"`:        {s.x, s.truth, 2, Options{Ratios: []float64{1, 0}}},
		"the cost C":                {s.x, s.truth, 2, Options{C: math.NaN()}},
		"past the limit":            {many.x, many.truth, 2, Options{}},
	} {
		if _, _, err := Fit(t.Context(), device, c.x, c.labels, names[:c.classes], c.o); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("got %v, want %q", err, want)
		}
	}

	ctx, cancel := context.WithCancel(t.Context())
	cancel()
	if _, _, err := Fit(ctx, device, s.x, s.truth, names[:2], Options{}); !errors.Is(err, context.Canceled) {
		t.Errorf("a cancelled fit: %v", err)
	}
	m, _ := s.fit(t, Options{}, 2, 2)
	if _, err := m.Predict(t.Context(), device, mat.NewDense(1, 3, nil)); err == nil {
		t.Error("a row with a column too many was predicted")
	}
	if m.Coefficients = m.Coefficients[1:]; m.Validate() == nil {
		t.Error("a model with a coefficient too few is valid")
	}
}
