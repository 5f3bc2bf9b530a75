package data_test

import (
	"context"
	"fmt"
	"os"
	"path/filepath"

	"github.com/quell/quell/data"
	"github.com/quell/quell/data/morse"
)

func check(err error) {
	if err != nil {
		panic(err)
	}
}

func Example() {
	ctx := context.Background()
	dir, err := os.MkdirTemp("", "example")
	check(err)
	defer func() { check(os.RemoveAll(dir)) }()
	check(os.Setenv(data.CacheEnv, filepath.Join(dir, "cache")))
	root := filepath.Join(dir, "morse")
	check(morse.Generate(ctx, root, morse.Options{Train: 5, Size: 64}))

	images, err := data.OpenTraining(ctx, root, data.HoldOut{Share: 0.2}, data.Options{Width: 32, Height: 32})
	check(err)
	defer func() { check(images.Close()) }()
	loader, err := data.NewLoader(images.Train, data.LoaderOptions{Seed: 1, Augmentation: data.DefaultAugmentation()})
	check(err)
	defer loader.Close()

	batch := data.NewBatch(8, images.Train.Format)
	check(loader.Fill(batch, 0))
	fmt.Println(images.Train.Len(), "to train on,", images.Val.Len(), "to validate on,", len(batch.Images), "bytes a batch")
	// Output: 104 to train on, 26 to validate on, 8192 bytes a batch
}
