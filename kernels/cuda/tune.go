package cuda

import (
	"cmp"
	"fmt"
	"slices"
	"strings"
	"time"

	"github.com/quell/quell/kernels"
)

// hopeless is how many times the least estimated cost a variant may have and still be tried.
const hopeless = 2.1

// describe returns all that decides an op's speed: its shapes and options.
func describe(op kernels.Op) string {
	words := []string{kernels.Name(op)}
	for i, operand := range kernels.Operands(op) {
		t := operand.Tensor
		if i == 0 {
			words = append(words, t.Type.String())
		}
		word := fmt.Sprintf("%s=%v", operand.Name, t.Shape)
		if t.Stride != t.C {
			word += fmt.Sprintf("/%d", t.Stride)
		}
		words = append(words, word)
	}
	c, ok := convolutionOf(op)
	if grad, isGrad := op.(*kernels.ConvWeightGrad); isGrad {
		c.Window, ok = grad.Window, true
	}
	if ok {
		words = append(words, fmt.Sprintf("stride=%dx%d pad=%dx%d", c.Rows.Stride, c.Cols.Stride, c.Rows.Pad, c.Cols.Pad))
	}
	if c.ReLU {
		words = append(words, "relu")
	}
	if c.Ceiling > 0 {
		words = append(words, "ceiling")
	}
	return strings.Join(words, " ")
}

// tune returns the name of the fastest variant of the family that passes the
// self-check, or "" if none does.
func (d *Device) tune(op kernels.Op, family []variant) (string, error) {
	key := describe(op)
	known := d.tuning.of(d, key)
	fastest := func() string {
		best := ""
		for _, v := range family {
			if t, ok := known[v.name]; ok && (best == "" || t < known[best]) {
				best = v.name
			}
		}
		return best
	}
	if best := fastest(); best != "" {
		return best, nil
	}

	t, err := d.newTrial(op)
	if err != nil {
		return "", err
	}
	defer t.memory.release()
	candidates := slices.DeleteFunc(slices.Concat(d.families(t.op)...), func(v variant) bool {
		return !slices.ContainsFunc(family, func(member variant) bool { return member.name == v.name })
	})
	slices.SortStableFunc(candidates, func(a, b variant) int { return cmp.Compare(a.cost, b.cost) })
	var first *result // to pass
	for _, v := range candidates {
		if first != nil && v.cost > hopeless*candidates[0].cost {
			break
		}
		r, err := t.try(v)
		if err != nil {
			return "", err
		}
		if r.fault == "" && first != nil && r.digest != first.digest {
			r.fault = "its bits differ from those of the other variants"
		}
		if r.fault != "" {
			d.log(fmt.Sprintf("%s: set aside kernel variant %s for %s: %s", d.card.Name, v.name, key, r.fault))
			continue
		}
		first = cmp.Or(first, &r)
		known[v.name], d.tuning.changed = float64(r.time.Nanoseconds())/1e3, true
	}
	return fastest(), nil
}

// result is how a variant did in a trial.
type result struct {
	digest uint32
	fault  string
	time   time.Duration
}

// try checks a variant and, if it is right, times it.
func (t *trial) try(v variant) (r result, err error) {
	d := t.device
	p, err := d.assemble([]step{{op: t.op, variant: v}})
	if err != nil {
		return r, err
	}
	defer p.release()
	if r.digest, r.fault, err = t.check(p); err != nil || r.fault != "" {
		return r, err
	}
	// A graph of several runs keeps the host's speed out of a short kernel's time.
	graph, err := d.record(slices.Repeat(p.tasks, d.tuningRuns))
	if err != nil {
		return r, err
	}
	defer func() { _ = graph.Destroy() }()
	times, err := d.timed(d.tuningRuns, func(int) error { return d.stream.LaunchGraph(graph) })
	if err == nil {
		r.time = slices.Min(times) / time.Duration(d.tuningRuns)
	}
	return r, err
}
