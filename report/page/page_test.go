package page

import (
	"fmt"
	"math"
	"math/rand/v2"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"testing"
)

func render(t *testing.T, plots ...Plot) string {
	t.Helper()
	var html strings.Builder
	p := New("", "")
	p.Plots(plots...)
	if err := p.Write(&html); err != nil {
		t.Fatal(err)
	}
	return html.String()
}

func TestLargePlotsStaySmallAndKeepTheirOutlier(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 2))
	var steps, xs, ys []float64
	var ellipses []Ellipse
	for i := range 100_000 {
		steps, xs, ys = append(steps, float64(i)), append(xs, random.Float64()), append(ys, random.Float64())
		ellipses = append(ellipses, Ellipse{xs[i], ys[i], 1e-4, 0, 1e-4})
	}
	ys[54321] = 1.5
	for name, s := range map[string]Series{
		"dots": {X: xs, Y: ys, Style: Points}, "tangle": {X: xs, Y: ys}, "line": {X: steps, Y: ys, Low: xs, High: xs},
		"ellipses": {X: xs, Y: ys, Style: Points, Ellipses: ellipses},
	} {
		html := render(t, Plot{Series: []Series{s}})
		if len(html) > 300<<10 {
			t.Errorf("%s: %d bytes", name, len(html))
		}
		f := Plot{Series: []Series{s}}.frame()
		if top := f.place(s.X[54321:], ys[54321:54322])[0]; !strings.Contains(html, fmt.Sprint(top.x, top.y)) {
			t.Errorf("%s: the outlier at %v is lost", name, top)
		}
	}
}

func TestTicks(t *testing.T) {
	for _, test := range []struct {
		axis   Axis
		values []float64
		want   string
	}{
		{Axis{}, []float64{-0.31, 0.3}, "-0.3 -0.2 -0.1 0 0.1 0.2 0.3"},
		{Axis{}, []float64{1, 3}, "1 2 3"},
		{Axis{Percent: true, Max: 1}, []float64{0.5}, "0% 20% 40% 60% 80% 100%"},
		{Axis{Log: true}, []float64{0, 1e-8, 1}, "1e-08 1e-06 0.0001 0.01 1"},
		{Axis{Log: true}, []float64{0.5, 20}, "0.5 1 2 5 10 20"},
		{Axis{}, []float64{math.NaN(), 5}, "5"},
	} {
		s := newScale(test.axis)
		s.include(test.values...)
		s.settle()
		var texts []string
		for _, tick := range s.ticks() {
			texts = append(texts, tick.Text)
		}
		if got := strings.Join(texts, " "); got != test.want {
			t.Errorf("%v: ticks %s, want %s", test.values, got, test.want)
		}
	}
}

func TestMapKeepsShapes(t *testing.T) {
	f := Plot{Equal: true, Series: []Series{{X: []float64{0, 100}, Y: []float64{0, 10}}}}.frame()
	if corner := f.place([]float64{0, 10}, []float64{0, 10}); math.Abs(float64(corner[1].x-corner[0].x+corner[1].y-corner[0].y)) > 1 {
		t.Errorf("a square has the corners %v", corner)
	}
	// The half axes are 21 and 10.5, which is a tenth of the width, and the longer rises to the right.
	if path := f.ellipses([]Ellipse{{50, 5, 275.625, 165.375, 275.625}}); !strings.Contains(path, "a400.0 200.0 -45.0") {
		t.Error(path)
	}
}

func TestOddDataDrawsNoNaN(t *testing.T) {
	for _, values := range [][]float64{nil, {0}, {math.Inf(1), math.NaN()}, {1e300, -1e300}, {1, 1 + 1e-15}, {-1, 5e-324}} {
		s := []Series{{X: values, Y: values, Low: values, High: values, Style: LinePoints, Ellipses: []Ellipse{{XX: math.NaN()}}}}
		html := render(t, Plot{Series: s}, Plot{Series: s, Equal: true}, Plot{Series: s, Y: Axis{Log: true}})
		if slices.ContainsFunc([]string{"NaN", "Inf", "ZgotmplZ"}, func(word string) bool { return strings.Contains(html, word) }) {
			t.Errorf("%v: %s", values, html[strings.Index(html, "<main>"):])
		}
	}
}

func TestSaveReplacesOnlyAPage(t *testing.T) {
	path := filepath.Join(t.TempDir(), "new", "report.html")
	for range 2 {
		if err := New("", "").Save(path); err != nil {
			t.Fatal(err)
		}
	}
	if err := os.WriteFile(path, []byte("<!DOCTYPE html><p>mine"), 0o666); err != nil {
		t.Fatal(err)
	}
	if New("", "").Save(path) == nil || New("", "").Save(filepath.Dir(path)) == nil {
		t.Error("a user's file or folder was replaced")
	}
}
