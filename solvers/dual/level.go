package dual

import (
	"context"
	"math"
	"slices"
)

// level is a problem on some variables, with all others held where they are.
// Each level but the root is a part of the one above.
type level struct {
	*Solver
	depth  int
	vars   []variable
	host   hostMatrix
	remote *deviceMatrix // nil on the host

	// The least rising slope, the greatest falling one, and the violation.
	least, most, gap float64
	// Variables that have moved since the outputs were updated, and by how much.
	moved []int32
	moves []float64

	set []int32 // the variables of the level below
	chooser
	descent
}

const (
	// workingSet is the most variables that a level on a device hands to the host at once.
	workingSet = 1024
	// A very large level instead hands this fraction of itself to another on the device.
	fanOut = 6
	// A working set, and the unsettled part of a level, are solved until the
	// violation has fallen to these shares. The rest of the level then has a say.
	workingShare   = 0.2
	unsettledShare = 0.05
	// A level larger than this shrinks to its unsettled variables, once they are at most half.
	leastShrunk = 64
	// sweeps is the steps of SMO for each variable between two updates in float64.
	sweeps = 4
)

func (l *level) open(k *Kernel) {
	l.moved, l.moves, l.kept = l.moved[:0], l.moves[:0], l.kept[:0]
	if l.host.open(l, k); !k.OnHost(len(l.vars)) {
		l.remote = newDeviceMatrix(l, k)
	}
}

func (l *level) close() {
	if l.host.kernel = nil; l.remote != nil {
		l.remote.close()
		l.remote = nil
	}
}

// note records that variable i has moved.
func (l *level) note(i int, move float64) {
	if move != 0 {
		l.moved, l.moves = append(l.moved, int32(i)), append(l.moves, move)
	}
}

// update brings the outputs up to date with the moves.
func (l *level) update(ctx context.Context) (err error) {
	if l.remote != nil {
		err = l.remote.update(ctx, l.moved, l.moves)
	} else {
		l.host.update(l.moved, l.moves)
	}
	l.moved, l.moves = l.moved[:0], l.moves[:0]
	return err
}

// add adds a product with the kernel to the outputs.
func (l *level) add(product []float64) {
	for i := range l.vars {
		l.vars[i].output += product[i]
	}
}

// survey finds the violation. It returns the outputs' mean size, which is not
// finite if any of them is not, or the kernel's diagonal.
func (l *level) survey() (scale float64) {
	least, most := math.Inf(1), math.Inf(-1)
	for i := range l.vars {
		v := &l.vars[i]
		if slope := v.output + v.up; slope < least {
			least = slope
		}
		if slope := v.output + v.down; slope > most {
			most = slope
		}
		scale += math.Abs(v.output) + 0*float64(v.diagonal)
	}
	l.least, l.most, l.gap = least, most, max(most-least, 0)
	if !l.balanced {
		l.gap = max(most, -least, 0)
		l.least, l.most = -l.gap, l.gap
	}
	return scale / float64(len(l.vars))
}

// commonSlope is the slope that the free variables of a balanced problem share at the optimum.
func (l *level) commonSlope() float64 {
	var sum, count float64
	for i := range l.vars {
		if v := &l.vars[i]; v.free() {
			sum, count = sum+v.output+v.up, count+1
		}
	}
	if count > 0 {
		return sum / count
	}
	for _, slope := range []float64{l.least, l.most} {
		if finite(slope) {
			sum, count = sum+slope, count+1
		}
	}
	return sum / max(count, 1)
}

// minimize works until the violation is at most tolerance.
func (l *level) minimize(ctx context.Context, tolerance float64) (Stop, error) {
	for {
		scale := l.survey()
		if !finite(scale) {
			return NotFinite, nil
		}
		if l.depth == 0 {
			l.report(l.gap)
		}
		switch {
		case ctx.Err() != nil:
			return Cancelled, nil
		case l.gap <= tolerance:
			return Converged, nil
		case l.gap <= roundoff*scale:
			return Stalled, nil
		case l.steps >= l.options.MaxSteps:
			return StepLimit, nil
		}
		if err := l.round(ctx, tolerance); err != nil {
			return "", err
		}
		if len(l.moved) == 0 && ctx.Err() == nil {
			return Stalled, nil
		}
		if err := l.update(ctx); err != nil {
			return "", err
		}
	}
}

// round moves some variables.
func (l *level) round(ctx context.Context, tolerance float64) error {
	if l.remote == nil && l.newtonIsDue() {
		if l.newtonStep(); len(l.moved) > 0 {
			return nil
		}
	}
	l.findUnsettled()
	n, k := len(l.vars), l.host.kernel
	// A smaller level on the device would take the cache from one that is using it well.
	divisible := l.remote == nil || !l.remote.cacheSuffices()
	switch {
	case divisible && n > leastShrunk && 2*len(l.set) <= n:
		return l.delegate(ctx, k, max(tolerance, unsettledShare*l.gap))
	case l.remote == nil:
		l.descend(tolerance)
		return nil
	case divisible && n/fanOut > 2*hostRows:
		l.chooseWorst(n / fanOut)
	default:
		l.chooseWorst(l.remote.workingSet)
		var err error
		if k, err = l.remote.block(l.set); err != nil {
			return err
		}
	}
	l.effort = 0 // a Newton step here would not help the working sets before
	return l.delegate(ctx, k, max(tolerance, workingShare*l.gap))
}

// findUnsettled sets l.set to the variables that are part of some violation, or
// in a problem without balance within the violation of becoming one.
func (l *level) findUnsettled() {
	set, count := slices.Grow(l.set[:0], len(l.vars))[:len(l.vars)], 0
	for i := range l.vars {
		v := &l.vars[i]
		set[count] = int32(i)
		count += one(v.output+v.up < l.most) | one(v.output+v.down > l.least)
	}
	l.set = set[:count]
}

// one compiles to no branch, which on these tests would often be mispredicted.
func one(b bool) int {
	if b {
		return 1
	}
	return 0
}

// delegate has the level below solve for l.set. Its kernel is l's, or else one
// with a row for each of those variables.
func (l *level) delegate(ctx context.Context, k *Kernel, tolerance float64) error {
	part := l.level(l.depth + 1)
	part.vars = part.vars[:0]
	for at, i := range l.set {
		if part.vars = append(part.vars, l.vars[i]); k != l.host.kernel {
			part.vars[at].row = int32(at)
		}
	}
	part.open(k)
	defer part.close()
	_, err := part.minimize(ctx, tolerance) // l's own survey finds any reason to stop
	for at, i := range l.set {
		l.note(int(i), part.vars[at].value-l.vars[i].value)
		l.vars[i].set(part.vars[at].value)
	}
	return err
}
