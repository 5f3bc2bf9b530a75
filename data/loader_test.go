package data

import (
	"fmt"
	"reflect"
	"slices"
	"testing"

	"github.com/quell/quell/kernels"
)

func newLoader(t testing.TB, s *Set, o LoaderOptions) *Loader {
	t.Helper()
	l, err := NewLoader(s, o)
	must(t, err)
	t.Cleanup(l.Close)
	return l
}

// onePixel returns a set in which image i is the single value i.
func onePixel(t *testing.T, sizes ...int) *Set {
	return open(t, classesOfSize(sizes...).create(t), HoldOut{}, Options{Width: 1, Height: 1}).Train
}

func batchAt(t *testing.T, l *Loader, position, n int) Batch {
	t.Helper()
	b := NewBatch(n, l.set.Format)
	must(t, l.Fill(b, int64(position)))
	return b
}

func TestShuffledIsAnEvenPermutation(t *testing.T) {
	for _, n := range []int{1, 2, 3, 63, 64, 65, 1000} {
		seen := make([]bool, n)
		for i := range n {
			seen[shuffled(draw(1, forImageOrder, uint64(n), 0), i, n)] = true
		}
		if slices.Contains(seen, false) {
			t.Errorf("not a permutation of %d", n)
		}
	}
	const n, each = 5, 400
	var pairs [n][n]int
	for epoch := range uint64(n * (n - 1) * each) {
		key := draw(1, forImageOrder, epoch, 0)
		pairs[shuffled(key, 0, n)][shuffled(key, 1, n)]++
	}
	for a := range n {
		for b, count := range pairs[a] {
			if a != b && (count < each*8/10 || count > each*12/10) {
				t.Errorf("%d then %d starts %d epochs, want about %d", a, b, count, each)
			}
		}
	}
}

func TestEachEpochHoldsEveryImageInANewOrder(t *testing.T) {
	set := onePixel(t, 12, 5)
	b := batchAt(t, newLoader(t, set, LoaderOptions{Seed: 1}), 0, 34)
	other := batchAt(t, newLoader(t, set, LoaderOptions{Seed: 2}), 0, 17)
	if slices.Equal(b.Images[:17], b.Images[17:]) || slices.Equal(b.Images[:17], other.Images) {
		t.Error("two epochs, or two seeds, have one order")
	}
	for epoch := range slices.Chunk(b.Images, 17) {
		expect(t, "epoch", slices.Sorted(slices.Values(epoch)), fmt.Sprint(levels(t, set)))
	}
	for i, image := range b.Images {
		if int(b.Labels[i]) != set.Label(int(image)) || b.Samples[i] != kernels.Unchanged() {
			t.Errorf("image %d has label %d and sample %v", image, b.Labels[i], b.Samples[i])
		}
	}
}

func TestStreamIsTheSameAtAnyBatchSize(t *testing.T) {
	set := onePixel(t, 12, 5)
	for _, balanced := range []bool{false, true} {
		o := LoaderOptions{Seed: 3, Balanced: balanced, Augmentation: DefaultAugmentation()}
		whole := batchAt(t, newLoader(t, set, o), 0, 60)
		resumed := newLoader(t, set, o)
		resumed.startReaders()
		for _, span := range [][2]int{{40, 60}, {0, 7}, {7, 8}, {8, 40}} {
			from, to := span[0], span[1]
			want := Batch{whole.Images[from:to], nil, whole.Labels[from:to], whole.Samples[from:to]}
			if got := batchAt(t, resumed, from, to-from); !reflect.DeepEqual(got, want) {
				t.Errorf("positions %v: got %v, want %v", span, got, want)
			}
		}
	}
}

func TestBalancedSampling(t *testing.T) {
	counts := make([]int, 9)
	for _, image := range batchAt(t, newLoader(t, onePixel(t, 6, 2, 1), LoaderOptions{Balanced: true}), 0, 36).Images {
		counts[image]++
	}
	expect(t, "draws of each image", counts, "[2 2 2 2 2 2 6 6 12]")
}

func TestFillDoesNotAllocate(t *testing.T) {
	files := classesOfSize(3, 3)
	files["a/colour.png"] = flat(1, 2, 3)
	set := open(t, files.create(t), HoldOut{}, small).Train
	l := newLoader(t, set, LoaderOptions{Balanced: true, Augmentation: DefaultAugmentation()})
	b := NewBatch(16, set.Format)
	expect(t, "allocations", testing.AllocsPerRun(20, func() { must(t, l.Fill(b, 5)) }), "0")
}

func TestSetFill(t *testing.T) {
	set, noise := onePixel(t, 3, 2), Noise{Kind: kernels.Gaussian, Level: 0.3}
	b := NewBatch(3, set.Format)
	n, err := set.Fill(b, 3, noise.Sample)
	must(t, err)
	expect(t, "last batch", []any{n, b.Images, b.Labels}, "[2 [3 4 4] [1 1 1]]")
	if b.Samples[1] != noise.Sample(4) || b.Samples[0].Key == b.Samples[1].Key {
		t.Errorf("samples %v are not keyed by image", b.Samples)
	}
	_, err = set.Fill(b, 5, noise.Sample)
	expectError(t, err, "no image 5")
	b.Images = b.Images[1:]
	_, err = set.Fill(b, 0, noise.Sample)
	expectError(t, err, "3 bytes of images")
}

func BenchmarkLoader(b *testing.B) {
	files := tree{}
	for i := range 1000 {
		files[fmt.Sprintf("%d/%d.png", i%10, i)] = flat(uint8(i), 0, 255)
	}
	set := open(b, files.create(b), HoldOut{}, Options{Width: 96, Height: 96}).Train
	l := newLoader(b, set, LoaderOptions{Balanced: true, Augmentation: DefaultAugmentation()})
	batch := NewBatch(32, set.Format)
	b.SetBytes(int64(len(batch.Images)))
	for position := int64(0); b.Loop(); position += 32 {
		must(b, l.Fill(batch, position))
	}
}
