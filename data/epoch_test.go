package data_test

import (
	"os"
	"testing"

	"github.com/quell/quell/data"
)

// BenchmarkEpoch opens the data set that $QUELL_IMAGES names and loads each of
// its images once, for bench/images.py. $QUELL_CACHE_DIR says whether they are
// decoded already.
func BenchmarkEpoch(b *testing.B) {
	root := os.Getenv("QUELL_IMAGES")
	if root == "" {
		b.Skip("QUELL_IMAGES names no data set")
	}
	check := func(err error) {
		if err != nil {
			b.Fatal(err)
		}
	}
	for b.Loop() {
		set, err := data.OpenTraining(b.Context(), root, data.HoldOut{}, data.Options{Width: 96, Height: 96})
		check(err)
		loader, err := data.NewLoader(set.Train, data.LoaderOptions{})
		check(err)
		batch := data.NewBatch(32, set.Train.Format)
		for position := 0; position < set.Train.Len(); position += len(batch.Labels) {
			check(loader.Fill(batch, int64(position)))
		}
		loader.Close()
		check(set.Close())
	}
}
