package series

import (
	"context"
	"fmt"
	"io"
	"math"
	"math/rand/v2"
	"path/filepath"
	"strconv"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data/table"
)

// The files that [Generate] writes, each with a series a row and a column "label".
const (
	TrainFile = "train.csv" // only a few rows are labelled
	TruthFile = "truth.csv" // the same series, all labelled
	TestFile  = "test.csv"  // as many other series, all labelled
)

// Recipe describes generated series.
type Recipe struct {
	Steady   int    `json:"steady"`   // series that hold a level
	Periodic int    `json:"periodic"` // series that swing about one
	Length   int    `json:"length"`   // samples in each
	Labelled int    `json:"labelled"` // half of them of each class
	Seed     uint64 `json:"seed"`
}

func (r Recipe) check() error {
	const shortest, mostSeries, mostSamples = 32, 1_000_000, 100_000_000
	switch {
	case r.Steady < 1 || r.Periodic < 1 || r.Steady > mostSeries || r.Periodic > mostSeries:
		return fmt.Errorf("%d steady and %d periodic series: give 1 to %d of each", r.Steady, r.Periodic, mostSeries)
	case r.Length < shortest || r.Length >= table.MaxColumns:
		return fmt.Errorf("the length is %d: give %d to %d samples", r.Length, shortest, table.MaxColumns-1)
	case r.Length > mostSamples/(r.Steady+r.Periodic):
		return fmt.Errorf("the series would hold more than %d samples: ask for fewer or shorter ones", mostSamples)
	case r.Labelled < 0 || r.Labelled-r.Labelled/2 > r.Steady || r.Labelled/2 > r.Periodic:
		return fmt.Errorf("%d labels, half of each class, do not fit %d steady and %d periodic series", r.Labelled, r.Steady, r.Periodic)
	}
	return nil
}

// Generate writes noisy series of the classes "steady" and "periodic" into dir,
// which must be new or empty.
func Generate(ctx context.Context, dir string, r Recipe) error {
	if err := r.check(); err != nil {
		return err
	}
	return checkpoints.FillFolder(dir, func(staging string) error {
		for _, part := range []struct {
			name   string
			stream uint64
			hide   bool
		}{{TrainFile, 0, true}, {TruthFile, 0, false}, {TestFile, 1, false}} {
			err := checkpoints.WriteFile(filepath.Join(staging, part.name), func(w io.Writer) error { return r.write(ctx, w, part.stream, part.hide) })
			if err != nil {
				return err
			}
		}
		return nil
	})
}

// write draws a set of series from one random stream, in shuffled order.
func (r Recipe) write(ctx context.Context, w io.Writer, stream uint64, hide bool) error {
	random := rand.New(rand.NewPCG(r.Seed, stream))
	header := make([]string, r.Length)
	for i := range header {
		header[i] = "t" + strconv.Itoa(i+1)
	}
	out := table.NewWriter(w, append(header, "label")...)
	samples := make([]float64, r.Length)
	for _, index := range random.Perm(r.Steady + r.Periodic) {
		if err := ctx.Err(); err != nil {
			return err
		}
		periodic := index >= r.Steady
		label, shown := "steady", index < r.Labelled-r.Labelled/2
		if periodic {
			label, shown = "periodic", index-r.Steady < r.Labelled/2
		}
		if hide && !shown {
			label = ""
		}
		draw(samples, random, periodic)
		out.Float(samples...)
		out.Text(label)
		out.EndRow()
	}
	return out.Flush()
}

// draw fills samples with a level, correlated noise, rare spikes and perhaps a
// swing with one overtone. Both classes have the same levels, noise and spikes.
func draw(samples []float64, random *rand.Rand, periodic bool) {
	between := func(low, high float64) float64 { return low + (high-low)*random.Float64() }
	level, noise, memory := between(40, 60), between(0.5, 1.5), between(0, 0.5)
	period, phase, overtone := between(8, float64(len(samples))/4), between(0, 2*math.Pi), between(0, 0.5)
	swing := 0.0
	if periodic {
		swing = noise * between(1.5, 4)
	}
	drift := random.NormFloat64()
	for i := range samples {
		drift = memory*drift + math.Sqrt(1-memory*memory)*random.NormFloat64()
		angle := phase + 2*math.Pi*float64(i)/period
		x := level + noise*drift + swing*(math.Sin(angle)+overtone*math.Sin(2*angle))
		if random.Float64() < 0.01 {
			x += math.Copysign(between(25, 50), random.NormFloat64())
		}
		samples[i] = math.Round(1000*x) / 1000
	}
}
