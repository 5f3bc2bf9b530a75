package sparse

import (
	"context"
	"math"
	"slices"

	"github.com/quell/quell/solvers/locate/geom"
)

// shape returns a panel's values, its columns, and its rows below the diagonal block.
func (m *Matrix) shape(p *panel) (values []float64, width, below int) {
	width, below = int(p.width)*m.dim, (len(p.rows)-int(p.width))*m.dim
	return m.values[p.offset:][:(width+below)*width], width, below
}

// meeting is where the square of a panel's lower rows meets a later panel.
// Indices count scalars from the first lower row.
type meeting struct {
	from, to int   // the rows that are columns of the later panel
	rows     []int // for each row from there on, its offset in Matrix.values
	columns  []int // for each of [from, to), its column in the later panel
}

// meet calls visit for each later panel that p touches.
func (m *Matrix) meet(p *panel, at *meeting, visit func()) {
	lower := p.rows[p.width:]
	for from, to := 0, 0; from < len(lower); from = to {
		target := &m.panels[m.owner[lower[from]]]
		stride := int(target.width) * m.dim
		at.rows, at.columns = at.rows[:0], at.columns[:0]
		k := 0
		for _, row := range lower[from:] {
			for target.rows[k] != row {
				k++
			}
			for d := range m.dim {
				at.rows = append(at.rows, target.offset+(k*m.dim+d)*stride)
				if k < int(target.width) {
					at.columns = append(at.columns, k*m.dim+d)
				}
			}
		}
		to = from + len(at.columns)/m.dim
		at.from, at.to = from*m.dim, to*m.dim
		visit()
	}
}

// Factor replaces the matrix with its Cholesky factor. A pivot that rounding has
// eaten is raised, so that a direction with no information gets a huge variance.
func (m *Matrix) Factor(ctx context.Context) error {
	floor := m.work
	for s := range m.panels {
		values, width, _ := m.shape(&m.panels[s])
		for j := range width {
			floor[int(m.panels[s].first)*m.dim+j] = 1e-12 * values[j*width+j]
		}
	}
	var at meeting
	var update []float64
	for s := range m.panels {
		if s%64 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		p := &m.panels[s]
		values, width, _ := m.shape(p)
		factorPanel(values, width, floor[int(p.first)*m.dim:])
		lower := values[width*width:]
		m.meet(p, &at, func() {
			update = product(update, lower[at.from*width:], lower[at.from*width:at.to*width], width)
			for i, offset := range at.rows {
				target, source := m.values[offset:], update[i*len(at.columns):][:len(at.columns)]
				for j, column := range at.columns {
					target[column] -= source[j]
				}
			}
		})
	}
	return nil
}

// Solve replaces b with the solution of A x = b. The matrix must be factored.
func (m *Matrix) Solve(b []geom.Vec) {
	x, dim := m.work, m.dim
	for i, j := range m.place {
		c := b[i].Array()
		copy(x[int(j)*dim:], c[:dim])
	}
	for s := range m.panels {
		p := &m.panels[s]
		values, width, _ := m.shape(p)
		own := x[int(p.first)*dim:][:width]
		for i := range own {
			own[i] = (own[i] - dot(own[:i], values[i*width:])) / values[i*width+i]
		}
		values = values[width*width:]
		for _, row := range p.rows[p.width:] {
			for d := range dim {
				x[int(row)*dim+d] -= dot(own, values)
				values = values[width:]
			}
		}
	}
	for s := range slices.Backward(m.panels) {
		p := &m.panels[s]
		values, width, _ := m.shape(p)
		own, lower := x[int(p.first)*dim:][:width], values[width*width:]
		for _, row := range p.rows[p.width:] {
			for d := range dim {
				subtract(own, lower, x[int(row)*dim+d])
				lower = lower[width:]
			}
		}
		for i := width - 1; i >= 0; i-- {
			own[i] /= values[i*width+i]
			subtract(own[:i], values[i*width:], own[i])
		}
	}
	for i, j := range m.place {
		b[i] = geom.VecOf(x[int(j)*dim:][:dim])
	}
}

// Invert replaces the factor with the inverse's entries in the same pattern, by
// Takahashi's recurrence. For a panel [D; B], with Y = B D⁻¹ and Z the inverse
// among its lower rows, the panel's own are [(D Dᵀ)⁻¹ + Yᵀ Z Y; -Z Y].
func (m *Matrix) Invert(ctx context.Context) error {
	var at meeting
	var dT, yT, z, yTz, corner, own []float64
	for s := range slices.Backward(m.panels) {
		if s%64 == 0 && ctx.Err() != nil {
			return ctx.Err()
		}
		p := &m.panels[s]
		values, width, below := m.shape(p)
		dT = slices.Grow(dT[:0], width*width)[:width*width] // D⁻ᵀ
		clear(dT)
		for j := range width {
			column := dT[j*width:][:width]
			column[j] = 1
			for i := j; i < width; i++ {
				column[i] = (column[i] - dot(column[j:i], values[i*width+j:])) / values[i*width+i]
			}
		}
		own = product(own, dT, dT, width)
		if below > 0 {
			lower := values[width*width:]
			z = slices.Grow(z[:0], below*below)[:below*below]
			m.meet(p, &at, func() {
				for i, offset := range at.rows {
					for j, column := range at.columns {
						v := m.values[offset+column]
						z[(at.from+i)*below+at.from+j], z[(at.from+j)*below+at.from+i] = v, v
					}
				}
			})
			yT = product(yT, dT, lower, width)
			yTz = product(yTz, yT, z, below)
			corner = product(corner, yT, yTz, below)
			subtract(own, corner, -1)
			for i := range below {
				for j := range width {
					lower[i*width+j] = -yTz[j*below+i]
				}
			}
		}
		copy(values, own)
	}
	return nil
}

// factorPanel factors the top square of a panel, and divides the rows below by that factor.
func factorPanel(values []float64, width int, floor []float64) {
	finish := func(row []float64, columns int) {
		for j := range columns {
			row[j] = (row[j] - dot(row[:j], values[j*width:])) / values[j*width+j]
		}
	}
	for i := range width {
		row := values[i*width:]
		finish(row, i)
		row[i] = math.Sqrt(max(row[i]-dot(row[:i], row), floor[i]))
	}
	rest := values[width*width:]
	for ; len(rest) >= 4*width; rest = rest[4*width:] { // four rows hide each other's latency
		a, b, c, d := rest[:width], rest[width:][:width], rest[2*width:][:width], rest[3*width:][:width]
		for j := range a {
			p, q, r, s := a[j], b[j], c[j], d[j]
			for k, l := range values[j*width:][:j] {
				p, q, r, s = p-a[k]*l, q-b[k]*l, r-c[k]*l, s-d[k]*l
			}
			inverse := 1 / values[j*width+j]
			a[j], b[j], c[j], d[j] = p*inverse, q*inverse, r*inverse, s*inverse
		}
	}
	for ; len(rest) > 0; rest = rest[width:] {
		finish(rest, width)
	}
}
