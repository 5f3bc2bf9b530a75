package cuda

import (
	"bytes"
	"errors"
	"math/rand/v2"
	"slices"
	"strings"
	"sync"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cases"
	"github.com/quell/quell/kernels/cuda/standin"
)

func TestACardThatCannotBeUsedSaysWhy(t *testing.T) {
	for want, change := range map[string]func(*standin.Card){
		"needs 6.1":          func(c *standin.Card) { c.Major, c.Minor = 5, 2 },
		"install driver 525": func(c *standin.Card) { c.Driver = 11080 },
		"install driver 575": func(c *standin.Card) { c.Major, c.Minor, c.Driver = 12, 0, 12080 },
		"NO_DEVICE":          func(c *standin.Card) { c.Count = 0 },
	} {
		card := standin.GTX1080()
		change(&card)
		pose(t, card)
		if _, err := Open(0, Options{}); err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, without %q", err, want)
		}
	}
}

func TestMisuseIsAnError(t *testing.T) {
	pose(t, standin.GTX1080())
	d := open(t, nil)
	expect := func(err error, want string) {
		t.Helper()
		if err == nil || !strings.Contains(err.Error(), want) {
			t.Errorf("the error is %v, without %q", err, want)
		}
	}
	_, err := Open(1, Options{})
	expect(err, "there is no GPU 1")
	_, err = cases.Check(d, tunedLayer.Conv(), kernels.BF16)
	expect(err, "has no bf16")
	_, err = d.Alloc(9 << 30)
	if shortage, ok := errors.AsType[*kernels.OutOfMemoryError](err); !ok || shortage.Need != 9<<30 || shortage.Free == 0 {
		t.Errorf("9 GiB give %v", err)
	}

	b, err := d.Alloc(8)
	if err != nil {
		t.Fatal(err)
	}
	expect(d.Write(b, 4, make([]byte, 8)), "outside a buffer")
	b.Free()
	expect(d.Read(make([]byte, 8), b, 0), "was freed")
	if err := d.Close(); err != nil {
		t.Error(err)
	}
	expect(d.Wait(), "closed")
}

// More than the ring of upload slots holds, from several goroutines, each of which reuses its source at once.
func TestWritesArriveWhole(t *testing.T) {
	inEachPrecision(t, func(t *testing.T, d *Device, _ kernels.DType) {
		var group sync.WaitGroup
		for seed := range byte(3) {
			group.Go(func() {
				want := make([]byte, uploadSlots*uploadBytes+12345)
				_, _ = rand.NewChaCha8([32]byte{seed}).Read(want)
				b, err := d.Alloc(len(want) + 3)
				if err != nil {
					t.Error(err)
					return
				}
				source := slices.Clone(want)
				err = d.Write(b, 3, source)
				clear(source)
				if err = errors.Join(err, d.Read(source, b, 3)); err != nil || !bytes.Equal(source, want) {
					t.Errorf("other bytes came back, with error %v", err)
				}
			})
		}
		group.Wait()
	})
}

func TestDependenciesAreTheConflictsThatOthersDoNotImply(t *testing.T) {
	reads := func(at pointer) access { return access{at, at + 1, false} }
	writes := func(at pointer) access { return access{at, at + 1, true} }
	got := dependencies([]task{
		{accesses: []access{writes(0)}},
		{accesses: []access{reads(0), writes(1)}},
		{accesses: []access{reads(0), writes(2)}},
		{accesses: []access{reads(1), writes(0)}},
		{accesses: []access{writes(3)}},
	})
	if want := [][]int{nil, {0}, {0}, {2, 1}, nil}; !slices.EqualFunc(got, want, slices.Equal) {
		t.Errorf("got %v, want %v", got, want)
	}
}

func TestDivisorsDivide(t *testing.T) {
	random := rand.New(rand.NewPCG(1, 1))
	for range 100_000 {
		d, n := 1+random.IntN(1<<random.IntN(31)), random.IntN(1<<31)
		v := by(d)
		for _, n := range []int{n, n / d * d, max(n/d*d-1, 0)} {
			if got := (uint32(uint64(n)*uint64(v.Magic)>>32) + uint32(n)) >> v.Shift; int(got) != n/d {
				t.Fatalf("%d / %d gives %d", n, d, got)
			}
		}
	}
}
