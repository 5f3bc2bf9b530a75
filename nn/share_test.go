package nn

import (
	"bytes"
	"fmt"
	"slices"
	"sync"
	"testing"
	"unsafe"

	"github.com/quell/quell/kernels"
)

// pretendRank sums with other goroutines. It puts off all that is begun until End,
// with NaN in its place, so a bucket that is begun too early or read too soon shows.
type pretendRank struct {
	rank      int
	mail      [][]chan []byte // by sender and receiver
	late      []func()
	overtaken int // whole sums that came while a bucket was under way
	buckets   int
}

func pretendRanks(count int) (ranks []*pretendRank) {
	mail := make([][]chan []byte, count)
	for from := range mail {
		for range count {
			mail[from] = append(mail[from], make(chan []byte, 1))
		}
		ranks = append(ranks, &pretendRank{rank: from, mail: mail})
	}
	return ranks
}

func accumulate[T float32 | float64](sum, term []byte) {
	view := func(b []byte) []T { return unsafe.Slice((*T)(unsafe.Pointer(&b[0])), len(b)/int(unsafe.Sizeof(T(0)))) }
	for i, value := range view(term) {
		view(sum)[i] += value
	}
}

func (r *pretendRank) Sum(t kernels.DType, values []byte) {
	r.overtaken += min(len(r.late), 1)
	for _, to := range r.mail[r.rank] {
		to <- slices.Clone(values)
	}
	clear(values)
	for _, from := range r.mail {
		if t == kernels.F32 {
			accumulate[float32](values, <-from[r.rank])
		} else {
			accumulate[float64](values, <-from[r.rank])
		}
	}
}

func (r *pretendRank) Begin(t kernels.DType, values []byte) {
	own := slices.Clone(values)
	copy(values, bytes.Repeat([]byte{0xff}, len(values)))
	r.buckets++
	r.late = append(r.late, func() { r.Sum(t, own); copy(values, own) })
}

func (r *pretendRank) End() {
	late := r.late
	r.late = nil
	for _, finish := range late {
		finish()
	}
}

// trainInParts takes some steps of SGD with a trainer for each part of the batch.
func trainInParts(t *testing.T, model *Model, steps int, parts ...int) (models []*Model, losses Losses, ranks []*pretendRank) {
	spec, total := model.Spec(), 0
	for _, part := range parts {
		total += part
	}
	models, ranks = make([]*Model, len(parts)), pretendRanks(len(parts))
	each, next, own := spec.images(1).Len(), 0, make([]Losses, len(parts))
	var group sync.WaitGroup
	for rank, count := range parts {
		options, first := TrainOptions{Batch: count, MSEWeight: 2, Update: kernels.Update{MaxNorm: 3}}, next
		if next += count; len(parts) > 1 {
			options.Share = Share{Ranks: ranks[rank], Batch: total}
		}
		trainer := newTrainer(t, newCPU(t), model, options)
		group.Go(func() {
			for index := range steps {
				b, step := randomBatch(spec, total, uint64(index)), adamStep(index)
				step.FirstSample = uint32(first)
				part := Batch{Images: b.Images[first*each:][:count*each], Labels: b.Labels[first:][:count], Weights: b.Weights[first:][:count]}
				if err := trainer.Step(part, step); err != nil {
					panic(err) // the other ranks would wait for ever
				}
			}
			own[rank], models[rank] = must(trainer.Losses()), must(trainer.Snapshot(true))
		})
	}
	group.Wait()
	for _, l := range own {
		losses = Losses{losses.Samples + l.Samples, losses.CrossEntropy + l.CrossEntropy, losses.MSE + l.MSE}
	}
	return models, losses, ranks
}

func TestRanksTrainAsOne(t *testing.T) {
	small := must(NewModel(testSpec("small", 2, "batch", 24, 24), 1))
	for name, model := range map[string]*Model{
		"every layer": zooModel(), "small": small,
		"frozen denoiser": must(small.freeze("", []string{Denoiser})),
		"frozen middle":   must(small.freeze("", []string{"features.4", "features.5"})),
	} {
		t.Run(name, func(t *testing.T) {
			want, wantLosses, _ := trainInParts(t, model, 2, 7)
			got, losses, ranks := trainInParts(t, model, 2, 4, 2, 1)
			expectClose(t, "losses", []float64{losses.CrossEntropy, losses.MSE}, []float64{wantLosses.CrossEntropy, wantLosses.MSE}, 1e-5)
			for p, of := range model.layout.entries(firstMoment) {
				expectClose(t, fmt.Sprint(p.name, " part ", of), valuesOf(got[0], p, of), valuesOf(want[0], p, of), 1e-3)
			}
			for rank, other := range got {
				if !bytes.Equal(stateOf(other), stateOf(got[0])) {
					t.Errorf("rank %d has drifted from rank 0", rank)
				}
			}
			if r := ranks[0]; name == "small" && (r.buckets < 2*3 || r.overtaken == 0) {
				t.Errorf("two steps had %d buckets, with %d layers' sums while one was under way", r.buckets, r.overtaken)
			}
		})
	}
}

// Ranks with uneven parts compile different programs, whose sums must still match.
func TestEveryPresetSumsAlikeAtAnyBatch(t *testing.T) {
	for _, name := range []string{"paper", "alexnet", "resnet18", "mobilenetv2"} {
		model := must(NewModel(testSpec(name, 2, "none", 64, 64), 1))
		n := &network{
			device: pose("cuda:0", 16, 1<<30), spec: model.spec, layout: model.layout, last: firstMoment,
			options: TrainOptions{Share: Share{Ranks: new(pretendRank), Batch: 3}},
		}
		var sums [2][]string
		for i := range sums {
			covered := 0
			for _, call := range must(n.compile(training, i+1)).Calls {
				if op, ok := call.Op.(*kernels.AllReduce); ok {
					sums[i] = append(sums[i], fmt.Sprint(op.Phase, op.X.Type, op.X.Len()))
					if op.Phase == kernels.BeginSum {
						covered += kernels.RoundUp(op.X.Len(), parameterAlign)
					}
				}
			}
			if covered != model.layout.trained() {
				t.Errorf("%s: the buckets hold %d of %d gradients", name, covered, model.layout.trained())
			}
		}
		if !slices.Equal(sums[0], sums[1]) {
			t.Errorf("%s: one image sums\n%v\nand two sum\n%v", name, sums[0], sums[1])
		}
	}
}
