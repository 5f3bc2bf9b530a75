package files_test

import (
	"context"
	"fmt"
	"log"
	"math"
	"os"
	"path/filepath"
	"reflect"
	"strings"
	"testing"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/files"
	"github.com/quell/quell/solvers/locate/simulate"
)

const sample = "testdata/network"

func Example() {
	folder, err := files.Read(sample)
	if err != nil {
		log.Fatal(err)
	}
	r, err := locate.Solve(context.Background(), folder.Network, locate.Options{RangeSigma: 0.1, MotionSigma: new(0.1), PositionsOnly: true})
	if err != nil {
		log.Fatal(err)
	}
	for k := range r.Beliefs {
		at := &r.Beliefs[k].Mean
		at.X, at.Y = math.Abs(math.Round(at.X)), math.Abs(math.Round(at.Y))
	}
	if err := files.WriteResult(os.Stdout, r); err != nil {
		log.Fatal(err)
	}
	fmt.Println(folder.Truth)
	// Output:
	// time,id,x,y,sxx,sxy,syy,status
	// 0,a,0,0,,,,ok
	// 0,b,6,0,,,,ok
	// 0,c,0,8,,,,ok
	// 0,lost,,,,,,unanchored
	// 0,tag,3,4,,,,ok
	// 1.5,a,0,0,,,,ok
	// 1.5,b,6,0,,,,ok
	// 1.5,c,0,8,,,,ok
	// 1.5,lost,,,,,,unanchored
	// 1.5,tag,6,4,,,,ok
	// [{0 4 {3 4 0}} {1.5 4 {6 4 0}}]
}

func TestRoundTrip(t *testing.T) {
	for dim := 2; dim <= 3; dim++ {
		s := simulate.Resized(dim, 10)
		s.Steps, s.Cold = 3, dim == 3
		n, truth, err := simulate.Generate(t.Context(), s)
		if err != nil {
			t.Fatal(err)
		}
		dir := t.TempDir()
		if err := files.Write(dir, n, truth); err != nil {
			t.Fatal(err)
		}
		if got, err := files.Read(dir); err != nil || !reflect.DeepEqual(got.Network, n) || !reflect.DeepEqual(got.Truth, truth) {
			t.Errorf("%d-D: read back something else: %v", dim, err)
		}
		if err := files.Write(dir, n, truth); err == nil {
			t.Error("a folder that is not empty was written to")
		}
	}
}

// with returns a copy of the sample in which one table is replaced.
func with(t *testing.T, name, text string) string {
	dir := t.TempDir()
	if err := os.CopyFS(dir, os.DirFS(sample)); err != nil {
		t.Fatal(err)
	}
	if err := os.WriteFile(filepath.Join(dir, name+".csv"), []byte(text), 0o666); err != nil {
		t.Fatal(err)
	}
	return dir
}

const nodes, ranges = "id,x,y,sigma,anchor\n", "time,from,to,range\n"

var faults = []struct{ name, text, want string }{
	{"ranges", ranges + "0,tag,a,5\n0,tag,d,5\n", `unknown id "d"`},
	{"ranges", ranges + "0,Tag,a,5\n", `spell it "tag"`},
	{"ranges", ranges + "0,tag,a,-5\n", "negative"},
	{"ranges", ranges + "0,tag,tag,5\n", "to itself"},
	{"ranges", "time,from,to,metres\n0,tag,a,5\n", "range"},
	{"nodes", nodes + "a,0,0,0,1\na,1,1,0,1\n", "twice"},
	{"nodes", nodes + "a,0,,0,1\n", "part of a position"},
	{"nodes", nodes + "a,0,0,,1\n", "needs a sigma"},
	{"nodes", nodes + "a,,,,1\n", "no position"},
	{"nodes", nodes + "a,0,0,0,2\n", "1 or 0"},
	{"motion", "time,id,dx,dy,dz\n1,tag,0,0,0\n", "no z"},
}

func TestTruthMayHaveGaps(t *testing.T) {
	if got, err := files.Read(with(t, "truth", "time,id,x,y\n0,tag,,\n1.5,tag,6,4\n")); err != nil || len(got.Truth) != 1 {
		t.Errorf("%+v, %v", got, err)
	}
}

func TestFaultsAreNamed(t *testing.T) {
	for _, c := range faults {
		if _, err := files.Read(with(t, c.name, c.text)); err == nil || !strings.Contains(err.Error(), c.want) || !strings.Contains(err.Error(), c.name+".csv") {
			t.Errorf("want an error about %q in %s, got %v", c.want, c.name, err)
		}
	}
}

// Whatever can be read must be refused, or solved with finite numbers.
func FuzzRead(f *testing.F) {
	names := []string{"nodes", "ranges", "motion", "truth"}
	for k, name := range names {
		text, err := os.ReadFile(filepath.Join(sample, name+".csv"))
		if err != nil {
			f.Fatal(err)
		}
		f.Add(uint8(k), string(text))
	}
	f.Fuzz(func(t *testing.T, which uint8, text string) {
		folder, err := files.Read(with(t, names[which%4], text))
		if err != nil {
			return
		}
		r, err := locate.Solve(t.Context(), folder.Network, locate.Options{Method: []locate.Method{locate.Batch, locate.BPMF}[which/4%2], RangeSigma: 0.1})
		if err != nil {
			return
		}
		for k, b := range r.Beliefs {
			if (b.Mean.Placed() || r.Nodes[k%len(r.Nodes)].Known) && !(b.Mean.Norm()+b.Cov.Trace() < math.Inf(1)) {
				t.Errorf("position %d is %v", k, b)
			}
		}
	})
}
