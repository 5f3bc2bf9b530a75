package series

import (
	"errors"
	"flag"
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"

	"pgregory.net/rapid"

	"github.com/quell/quell/data/table"
)

func near(a, b float64) bool { return math.Abs(a-b) <= 1e-9*(1+math.Abs(b)) }

func describe(t interface{ Fatal(...any) }, samples []float64, fence float64) Stats {
	s, err := Describe(samples, fence)
	if err != nil {
		t.Fatal(err)
	}
	return s
}

func wave(n int, f func(angle float64) float64) []float64 {
	samples := make([]float64, n)
	for i := range samples {
		samples[i] = f(2 * math.Pi * float64(i) / float64(n))
	}
	return samples
}

func TestStatisticsByHand(t *testing.T) {
	s := describe(t, []float64{1, 2, 2, 2, 3, 4, 5, 6, 7, 10}, DefaultFence)
	if !near(s.Mean, 4.2) || !near(s.Variance, 71.6/9) || s.Mode != 2 || !near(s.TrimmedMean, 31.0/8) || s.Outliers != 0 {
		t.Errorf("got %+v", s)
	}
	if s := describe(t, []float64{0, 9, 5, 5.2, 20, 5.1, 4, 13}, DefaultFence); !(s.Mode >= 5 && s.Mode <= 5.2) {
		t.Errorf("the mode of values that never repeat is %v, want it where they are densest", s.Mode)
	}
}

func TestEntropy(t *testing.T) {
	impulse := make([]float64, 64)
	impulse[9] = 1
	for name, c := range map[string]struct {
		samples []float64
		want    float64
	}{
		"a tone on a level": {wave(64, func(a float64) float64 { return 1e3 + math.Sin(4*a) }), 0},
		"two tones":         {wave(64, func(a float64) float64 { return math.Sin(4*a) + math.Cos(9*a) }), math.Log(2) / math.Log(32)},
		"an impulse":        {impulse, 1},
		"rounding errors":   {wave(64, func(a float64) float64 { return math.Sin(a)*math.Sin(a) + math.Cos(a)*math.Cos(a) }), 0},
	} {
		if got := describe(t, c.samples, math.Inf(1)).Entropy; !near(got, c.want) {
			t.Errorf("%s: entropy %v, want %v", name, got, c.want)
		}
	}
	if n := quickLength(1_000_003); n >= 1_000_003 || n < 999_950 || quickLength(997) != 997 {
		t.Errorf("a prime length is cut to %d", n)
	}
}

func TestSpikesGoAndPulsesStay(t *testing.T) {
	tone := wave(200, func(a float64) float64 { return math.Sin(5 * a) })
	clean := describe(t, tone, DefaultFence)
	tone[0], tone[50], tone[51], tone[120], tone[130] = 1e9, -40, -40, 12, math.NaN()
	if s := describe(t, tone, DefaultFence); s.Outliers != 4 || !(math.Abs(s.Variance-clean.Variance) < 0.02) || !(s.Entropy < 0.05) {
		t.Errorf("with spikes %+v, without %+v", s, clean)
	}
	pulses := wave(200, func(a float64) float64 { return math.Floor(math.Sin(5*a)+0.1) + 1 })
	if s := describe(t, pulses, DefaultFence); s.Outliers != 0 {
		t.Errorf("%d samples of a pulse train were removed", s.Outliers)
	}
}

func TestUnitsDoNotMatter(t *testing.T) {
	if err := errors.Join(flag.Set("rapid.seed", "1"), flag.Set("rapid.nofailfile", "true")); err != nil {
		t.Fatal(err)
	}
	rapid.Check(t, func(t *rapid.T) {
		random := rand.New(rand.NewPCG(rapid.Uint64().Draw(t, "seed"), 0))
		x := make([]float64, rapid.IntRange(2, 300).Draw(t, "length"))
		y := slices.Clone(x)
		for i := range x {
			x[i] = random.NormFloat64()
			y[i] = 8*x[i] + 100
		}
		a, b := describe(t, x, DefaultFence), describe(t, y, DefaultFence)
		if !near(b.Mean, 8*a.Mean+100) || !near(b.Variance, 64*a.Variance) || !near(b.Mode, 8*a.Mode+100) ||
			!near(b.TrimmedMean, 8*a.TrimmedMean+100) || !near(b.Entropy, a.Entropy) || a.Entropy > 1+1e-12 {
			t.Fatalf("%+v became %+v", a, b)
		}
	})
}

func extract(t *testing.T, text string, o Options) (*Features, error) {
	parsed, err := table.Parse("in.csv", strings.NewReader(text))
	if err != nil {
		return nil, err
	}
	return Extract(t.Context(), parsed, o)
}

const logText = "time,id,ax,ay,label\n0,p,1,10,walk\n0,q,7,70,\n1,p,3,30,walk\n1,q,9,90,sit\n2,p,5,50,walk\n3,p,7,70,run\n"

func TestLayouts(t *testing.T) {
	for name, c := range map[string]struct {
		text string
		o    Options
		want string // the header, then each row's means and carried cells
	}{
		"rows, with a numeric label and a short series": {"id,t1,t2,t3,label\n7,1,2,3,0\n8,4,6,,\n", Options{},
			"mean [id label] [2] [7 0] [5] [8 ]"},
		"a label of any name beside a numbered run": {"s1,s2,s3,fault\n1,2,3,1\n", Options{}, "mean [fault] [2] [1]"},
		"named samples":     {"jan,feb,mar,y,note\n1,2,3,9,a\n", Options{Keep: []string{"y"}, Ignore: []string{"note"}}, "mean [y] [2] [9]"},
		"two channels":      {"x_1,y_1,x_2,y_2,label\n1,10,3,30,a\n", Options{}, "x_mean [label] [2 20] [a]"},
		"a name clash":      {"t1,t2,t3,mode\n1,2,3,on\n", Options{}, "mean [input_mode] [2] [on]"},
		"a series a column": {"a,b\n1,10\n3,30\n5,\n", Options{Layout: Columns}, "mean [source] [3] [a] [20] [b]"},
		"windows of a row": {"t1,t2,t3,t4,t5,label\n1,3,5,7,9,a\n", Options{Window: 3, Step: 2},
			"mean [source label] [3] [row 1 samples 1 to 3 a] [7] [row 1 samples 3 to 5 a]"},
		"samples out of order": {"t10,t11,t8,t9\n5,7,1,3\n", Options{Window: 2},
			"mean [source] [2] [row 1 samples 1 to 2] [6] [row 1 samples 3 to 4]"},
		"a log": {logText, Options{}, "ax_mean [time id label] [4 40] [0 p ] [8 80] [0 q sit]"},
		"windows of a log": {logText, Options{Window: 2},
			"ax_mean [source time id label] [2 20] [rows 1 to 3 0 p walk] [6 60] [rows 5 to 6 2 p ] [8 80] [rows 2 to 4 0 q sit]"},
	} {
		f, err := extract(t, c.text, c.o)
		if err != nil {
			t.Errorf("%s: %v", name, err)
			continue
		}
		got := fmt.Sprint(f.Statistics[0], " ", f.Carried)
		for _, row := range f.Rows {
			var means []float64
			for channel := range slices.Chunk(row.Statistics, len(statNames)) {
				means = append(means, channel[0])
			}
			got += fmt.Sprint(" ", means, row.Carried)
		}
		if got != c.want {
			t.Errorf("%s:\n got %s\nwant %s", name, got, c.want)
		}
	}
}

func TestRefusals(t *testing.T) {
	const good = "t1,t2,t3\n1,2,3\n4,5,6\n"
	for _, c := range []struct {
		text string
		o    Options
		want string
	}{
		{"t1,t2,t3\n1,2,3\n4,oops,6\n", Options{}, "oops"},
		{"t1,t2,t3,label\n1,2,3,a\n4,,,b\n", Options{}, "row 2"},
		{"t1,t2,t3\n1e300,-1e300,3\n", Options{}, "too large"},
		{"name,label\na,b\n", Options{}, "no column of samples"},
		{good, Options{Window: 4}, "the longest series has 3"},
		{good, Options{Step: 2}, "needs a window"},
		{good, Options{Keep: []string{"absent"}}, "absent"},
		{good, Options{Fence: -1}, "fence"},
		{good, Options{Layout: "diagonal"}, "unknown layout"},
	} {
		if _, err := extract(t, c.text, c.o); err == nil || !strings.Contains(err.Error(), c.want) {
			t.Errorf("%q, %+v: got %v, want %q", c.text, c.o, err, c.want)
		}
	}
}

func FuzzExtract(f *testing.F) {
	f.Add(logText, uint8(0), uint8(2), uint8(1))
	f.Add("x1,x2,y1,y2,y3\n1,2,3,,\n", uint8(1), uint8(0), uint8(0))
	f.Fuzz(func(t *testing.T, text string, layout, window, step uint8) {
		features, err := extract(t, text, Options{Layout: []Layout{Auto, Rows, Columns, Channels}[layout%4], Window: int(window), Step: int(step)})
		if err != nil {
			return
		}
		for _, row := range features.Rows {
			if len(row.Carried) != len(features.Carried) || len(row.Statistics) != len(features.Statistics) || slices.ContainsFunc(row.Statistics, math.IsNaN) {
				t.Fatalf("row %+v under %v and %v", row, features.Statistics, features.Carried)
			}
		}
	})
}

func TestGenerate(t *testing.T) {
	dir, recipe := t.TempDir(), Recipe{Steady: 12, Periodic: 9, Length: 256, Labelled: 5}
	if err := Generate(t.Context(), dir, recipe); err != nil {
		t.Fatal(err)
	}
	read := func(name string) (counts map[string]int, means []float64) {
		text, err := os.ReadFile(filepath.Join(dir, name))
		if err != nil {
			t.Fatal(err)
		}
		f, err := extract(t, string(text), Options{})
		if err != nil {
			t.Fatal(err)
		}
		counts = map[string]int{}
		for _, row := range f.Rows {
			label, entropy := row.Carried[0], row.Statistics[3]
			if label == "steady" && entropy < 0.8 || label == "periodic" && entropy > 0.8 {
				t.Errorf("a %s series has the entropy %v", label, entropy)
			}
			counts[label]++
			means = append(means, row.Statistics[0])
		}
		return counts, means
	}
	shown, train := read(TrainFile)
	all, truth := read(TruthFile)
	_, test := read(TestFile)
	if fmt.Sprint(shown, all) != "map[:16 periodic:2 steady:3] map[periodic:9 steady:12]" {
		t.Errorf("labels %v and %v", shown, all)
	}
	if !slices.Equal(train, truth) || slices.Contains(train, test[0]) {
		t.Error("truth.csv must hold the series of train.csv, and test.csv others")
	}
	if err := Generate(t.Context(), dir, recipe); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a second run into one folder: %v", err)
	}
}
