package data

import (
	"testing"

	"github.com/quell/quell/data/picture"
)

func FuzzIDX(f *testing.F) {
	f.Add(idxPixels, idxLabels)
	f.Add(gzipped(idxPixels), gzipped(idxLabels))
	f.Add(idx(nil, MaxIDXImages, picture.MaxSide, picture.MaxSide), idx(nil, MaxIDXImages))
	pair := idxPair{f.TempDir(), "train-images-idx3-ubyte"}
	f.Fuzz(func(t *testing.T, images, labels []byte) {
		tree{pair.images: images, "train-labels-idx1-ubyte": labels}.write(t, pair.dir)
		l, err := pair.list(nil)
		if err != nil {
			return
		}
		count := 0
		for decode, err := range l.decoders {
			if err != nil {
				return
			}
			_, err = decode(make([]uint8, 4), picture.Format{Width: 2, Height: 2, Channels: 1})
			must(t, err)
			count++
		}
		if count != len(l.items) {
			t.Fatalf("%d images for %d labels", count, len(l.items))
		}
	})
}
