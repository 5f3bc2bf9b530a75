package status

import (
	"maps"
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/batch"
	"github.com/quell/quell/solvers/locate/coldstart"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/model"
)

// Verdict is the status of a point of a cold start.
type Verdict struct {
	Status Status
	// Doubt is a variance on each axis whose ellipse covers every place where a
	// point that is not OK could be.
	Doubt float64
}

// A body is a set of points whose shape the ranges fix. The held points begin the ground.
const (
	ground = 0
	alone  = -1
)

type certifier struct {
	*coldstart.Scene
	incident [][]*batch.Range
	play     []float64 // a point's variance on each axis, relative to its surroundings
	body     []int32
	size     []int   // of each body
	count    []int32 // scratch, zero between uses
	site     model.Site
	vague    float64
}

// Certify judges the points of a placed scene. A point is OK only if there is a
// proof of it: a chain from the held points, in which each link is a point with
// one clear place among those before it, or a rigid body joined to them by more
// ranges than it has freedoms, and by no hinge. Ranges that do not fit prove nothing.
// vague is the variance past which a place is not clear.
func Certify(s *coldstart.Scene, vague float64) []Verdict {
	n := len(s.X)
	c := &certifier{Scene: s, incident: s.Incident(), play: make([]float64, n), body: make([]int32, n), count: make([]int32, n),
		size: []int{math.MaxInt32}, site: model.Site{Model: s.Model, Dim: s.Dim}, vague: vague}
	var held []int32
	for i, st := range s.Standing {
		c.body[i], c.play[i] = alone, min(1.5*c.spread(int32(i), func(*batch.Range) bool { return true })/float64(s.Dim), vague)
		if !st.Loose {
			c.body[i], c.play[i], held = ground, st.Prior.Cov.Trace()/float64(s.Dim), append(held, int32(i))
		}
	}
	if len(held) > 0 && !c.symmetric(held) {
		c.grow(ground, held)
		for i := range int32(n) {
			c.seed(i)
		}
		for merged := true; merged; {
			merged = c.merge()
		}
	}
	var fixed []int32
	for i, b := range c.body {
		if b == ground {
			fixed = append(fixed, int32(i))
		}
	}
	verdicts := make([]Verdict, n)
	for i, reach := range s.Reach(fixed) {
		if c.body[i] == ground {
			continue
		}
		// The truth and the estimate are both within reach of a fixed point.
		v := Verdict{Ambiguous, reach*reach + s.Model.Noise*s.Model.Noise}
		if prior := s.Standing[i].Prior; prior.Mean.Placed() {
			v.Doubt = min(v.Doubt, 2*prior.Cov.Trace()/float64(s.Dim))
		}
		if len(held) == 0 {
			v.Status = Unanchored
		} else if len(c.neighbours(int32(i), func(*batch.Range) bool { return true })) < s.Dim {
			v.Status = Underdetermined
		}
		verdicts[i] = v
	}
	return verdicts
}

func (c *certifier) variance(r *batch.Range) float64 { return c.Model.Noise*c.Model.Noise + r.Slack }

func (c *certifier) fits(r *batch.Range) bool {
	return model.Fits((c.Model.Distance(r.Measured) - r.Span(c.X).Norm()) / math.Sqrt(c.variance(r)))
}

// spread returns the total variance of point i, given its prior and those of its fitting ranges that use accepts.
func (c *certifier) spread(i int32, use func(*batch.Range) bool) float64 {
	information := c.Priors[i].Precision
	for _, r := range c.incident[i] {
		if use(r) && c.fits(r) {
			u, _ := r.Span(c.X).Unit()
			information.AddOuter(u, 1/c.variance(r))
		}
	}
	return information.Inverse(c.Dim).Trace()
}

// neighbours returns the other ends of the ranges of point i that use accepts, once each.
func (c *certifier) neighbours(i int32, use func(*batch.Range) bool) (points []int32) {
	for _, r := range c.incident[i] {
		if use(r) {
			points = append(points, r.Other(i))
		}
	}
	slices.Sort(points)
	return slices.Compact(points)
}

// symmetric reports whether the whole scene has a mirror image: the held points
// are flat as far as is known, and neither motion nor a prior tells the sides apart.
func (c *certifier) symmetric(held []int32) bool {
	points := make([]geom.Vec, len(held))
	for k, i := range held {
		points[k] = c.Standing[i].Prior.Mean
	}
	mirror, _ := geom.FitPlane(c.Dim, points)
	for k, i := range held {
		if h := mirror.Height(points[k]); h*h > 9*c.play[i]+c.Model.Noise*c.Model.Noise/4 {
			return false
		}
	}
	return !slices.ContainsFunc(c.Ranges, func(r batch.Range) bool { return math.Abs(r.Shift.Dot(mirror.Normal)) > 2*math.Sqrt(c.variance(&r)) }) &&
		!slices.ContainsFunc(c.Standing, func(st coldstart.Standing) bool { return st.Loose && st.Prior.Mean.Placed() })
}

// clear reports whether the ranges to a body give point i one place, its own.
func (c *certifier) clear(i, body int32) bool {
	within := func(r *batch.Range) bool { return c.body[r.Other(i)] == body }
	good := 0
	c.site.Reset(geom.Vec{}, geom.Sym{})
	if body == ground && c.Standing[i].Prior.Mean.Placed() {
		good++
		c.site.Reset(c.Priors[i].Mean, c.Priors[i].Precision)
	}
	for _, r := range c.incident[i] {
		if within(r) && c.fits(r) {
			good++
		}
	}
	if good <= c.Dim || c.spread(i, within) > c.vague/2 {
		return false
	}
	for _, r := range c.incident[i] {
		c.count[r.Other(i)]++
	}
	for _, r := range c.incident[i] {
		if j := r.Other(i); within(r) { // a neighbour's error is common to the ranges to it
			c.site.Add(r.Centre(i, c.X), c.Model.Distance(r.Measured), r.Slack+float64(c.count[j])*c.play[j])
		}
	}
	for _, r := range c.incident[i] {
		c.count[r.Other(i)] = 0
	}
	here := c.site.Descend(c.X[i], 10)
	best, rival := c.site.Search(here.At)
	needed := float64(margin)
	if rival.At.Sub(here.At).Norm() < 8*c.Model.Noise {
		needed = math.Log(19) // so near a rival is only the tail that a 95% ellipse leaves out
	}
	return best.Cost > here.Cost-0.5 && rival.Cost > here.Cost+needed
}

// grow adds to a body the points that it fixes, beginning with the neighbours of from.
// It takes them from smaller bodies too: what is left of those is still rigid.
func (c *certifier) grow(body int32, from []int32) {
	for k := 0; k < len(from); k++ {
		for _, r := range c.incident[from[k]] {
			i := r.Other(from[k])
			if old := c.body[i]; old != body && (old == alone || c.size[old] < c.size[body]) && c.clear(i, body) {
				c.assign(i, body)
				from = append(from, i)
			}
		}
	}
}

func (c *certifier) assign(i, body int32) {
	if old := c.body[i]; old != alone {
		c.size[old]--
	}
	if c.body[i] = body; body != ground {
		c.size[body]++
	}
}

// seed grows a new body from a triangle, or tetrahedron, of free points that includes i.
func (c *certifier) seed(i int32) {
	free := func(i int32) []int32 {
		return c.neighbours(i, func(r *batch.Range) bool { return c.body[r.Other(i)] == alone && c.fits(r) })
	}
	var extend func(clique, common []int32) []int32
	extend = func(clique, common []int32) []int32 {
		if len(clique) > c.Dim {
			var corners []geom.Vec
			for _, j := range clique {
				corners = append(corners, c.X[j])
			}
			if _, thickness := geom.FitPlane(c.Dim, corners); thickness < c.Model.Noise*c.Model.Noise {
				return nil
			}
			return clique
		}
		for k, j := range common[:min(len(common), 8)] {
			shared := slices.DeleteFunc(free(j), func(p int32) bool { return !slices.Contains(common[k:], p) })
			if found := extend(append(clique, j), shared); found != nil {
				return found
			}
		}
		return nil
	}
	if c.body[i] != alone {
		return
	}
	if clique := extend([]int32{i}, free(i)); clique != nil {
		body := int32(len(c.size))
		c.size = append(c.size, 0)
		for _, j := range clique {
			c.assign(j, body)
		}
		c.grow(body, clique)
	}
}

// merge joins the bodies that hold each other, and reports whether any did.
func (c *certifier) merge() bool {
	contacts, members := map[int64][]*batch.Range{}, make([][]int32, len(c.size))
	for k := range c.Ranges {
		r := &c.Ranges[k]
		if a, b := c.body[r.A], c.body[r.B]; a != b && min(a, b) != alone && c.fits(r) {
			key := int64(min(a, b))<<32 | int64(max(a, b))
			contacts[key] = append(contacts[key], r)
		}
	}
	for i, b := range c.body {
		if b != alone {
			members[b] = append(members[b], int32(i))
		}
	}
	absorbed, gained := make([]bool, len(c.size)), make([][]int32, len(c.size))
	for _, key := range slices.Sorted(maps.Keys(contacts)) {
		large, small := int32(key>>32), int32(key)
		if c.size[large] < c.size[small] {
			large, small = small, large
		}
		if absorbed[large] || absorbed[small] || len(gained[small]) > 0 || !c.rigid(contacts[key], small) {
			continue
		}
		for _, i := range members[small] {
			c.assign(i, large)
		}
		absorbed[small], gained[large] = true, append(gained[large], members[small]...)
	}
	for body, points := range gained {
		c.grow(int32(body), points)
	}
	return slices.Contains(absorbed, true)
}

// rigid reports whether ranges leave a body one pose against another.
func (c *certifier) rigid(ranges []*batch.Range, body int32) bool {
	// The pairs must outnumber the freedoms, with dim+1 of them sharing no end.
	var near, far []geom.Vec
	var variances []float64
	pairs, uses, matched := map[[2]int32]bool{}, map[int32]int{}, map[int32]bool{}
	constraints := 0
	for _, r := range ranges {
		uses[r.A]++
		uses[r.B]++
	}
	for _, r := range ranges {
		own := r.A
		if c.body[own] != body {
			own = r.B
		}
		near, far = append(near, c.X[own]), append(far, r.Centre(own, c.X))
		variances = append(variances, c.variance(r)+float64(uses[r.A])*c.play[r.A]+float64(uses[r.B])*c.play[r.B])
		if pair := [2]int32{r.A, r.B}; !pairs[pair] {
			pairs[pair] = true
			if c.count[r.A]++; c.count[r.A] <= int32(c.Dim) {
				if c.count[r.B]++; c.count[r.B] <= int32(c.Dim) {
					constraints++
				}
			}
		}
		if !matched[r.A] && !matched[r.B] {
			matched[r.A], matched[r.B] = true, true
		}
	}
	for i := range uses {
		c.count[i] = 0
	}
	if constraints <= c.Dim*(c.Dim+1)/2 || len(matched) <= 2*c.Dim {
		return false
	}
	// A hinge is a plane in which the body can be mirrored with little change to any range.
	hinge := func(points []geom.Vec) bool {
		mirror, _ := geom.FitPlane(c.Dim, points)
		evidence := 0.0
		for k := range near {
			change := mirror.Reflect(near[k]).Sub(far[k]).Norm() - near[k].Sub(far[k]).Norm()
			evidence += min(change*change/variances[k], 4*margin) // one range alone could be an outlier
		}
		return evidence < 6*margin
	}
	if hinge(near) || hinge(far) {
		return false
	}
	var ends []geom.Vec
	for k := 0; k < len(near); k += len(near)/12 + 1 {
		ends = append(ends, near[k], far[k])
	}
	for a := range ends {
		for b := range a {
			if c.Dim == 2 && hinge([]geom.Vec{ends[a], ends[b]}) ||
				c.Dim == 3 && slices.ContainsFunc(ends[:b], func(p geom.Vec) bool { return hinge([]geom.Vec{ends[a], ends[b], p}) }) {
				return false
			}
		}
	}
	return true
}
