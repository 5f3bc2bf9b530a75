package files

import (
	"io"
	"math"
	"path/filepath"
	"slices"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
)

// Write saves a network and its truth in dir, which must be absent or empty.
func Write(dir string, n *network.Network, truth []network.Sample) error {
	return checkpoints.FillFolder(dir, func(staging string) error { return write(staging, n, truth) })
}

func write(dir string, n *network.Network, truth []network.Sample) (err error) {
	save := func(name string, header []string, rows int, row func(w *table.Writer, k int)) {
		if err != nil || rows == 0 && name != rangesFile {
			return
		}
		err = checkpoints.WriteFile(filepath.Join(dir, name+".csv"), func(out io.Writer) error {
			w := table.NewWriter(out, header...)
			for k := range rows {
				row(w, k)
				w.EndRow()
			}
			return w.Flush()
		})
	}
	vector := func(w *table.Writer, v geom.Vec) {
		c := v.Array()
		w.Float(c[:n.Dim]...)
	}
	samples := func(name, prefix string, samples []network.Sample) {
		save(name, append([]string{"time", "id"}, axes(n.Dim, prefix)...), len(samples), func(w *table.Writer, k int) {
			w.Float(samples[k].Time)
			w.Text(n.Nodes[samples[k].Node].ID)
			vector(w, samples[k].Vec)
		})
	}
	samples(truthFile, "", truth)
	samples(motionFile, "d", n.Moves)
	save(rangesFile, []string{"time", "from", "to", "range"}, len(n.Ranges), func(w *table.Writer, k int) {
		r := n.Ranges[k]
		w.Float(r.Time)
		w.Text(n.Nodes[r.From].ID, n.Nodes[r.To].ID)
		w.Float(r.Value)
	})
	save(nodesFile, slices.Concat([]string{"id"}, axes(n.Dim, ""), []string{"sigma", "anchor"}), len(n.Nodes), func(w *table.Writer, k int) {
		node, anchor := n.Nodes[k], 0
		if !node.Known {
			node.Position, node.Sigma = geom.Nowhere(), math.NaN()
		} else if node.Anchor {
			anchor = 1
		}
		w.Text(node.ID)
		vector(w, node.Position)
		w.Float(node.Sigma)
		w.Int(anchor)
	})
	return err
}

// Columns returns the names of a result's columns, for so many dimensions.
func Columns(dim int) []string {
	return []string{"time", "id", "x", "y", "sxx", "sxy", "syy", "status", "z", "sxz", "syz", "szz"}[:4*dim]
}

// Numbers returns the numbers of row k of a result: x, y, sxx, sxy, syy, then z,
// sxz, syz, szz. Those that are not known are NaN.
func Numbers(r *locate.Result, k int) [9]float64 {
	m, c := r.Beliefs[k].Mean, r.Beliefs[k].Cov
	if !r.Ellipses || !m.Placed() {
		c = c.Scale(math.NaN())
	}
	return [9]float64{m.X, m.Y, c.XX, c.XY + 0, c.YY, m.Z, c.XZ + 0, c.YZ + 0, c.ZZ} // -0 + 0 is 0
}

// WriteResult writes every node at every time, as CSV.
func WriteResult(out io.Writer, r *locate.Result) error {
	w := table.NewWriter(out, Columns(r.Dim)...)
	for k, s := range r.Status {
		numbers := Numbers(r, k)
		w.Float(r.Times[k/len(r.Nodes)])
		w.Text(r.Nodes[k%len(r.Nodes)].ID)
		w.Float(numbers[:5]...)
		w.Text(s.String())
		if r.Dim == 3 {
			w.Float(numbers[5:]...)
		}
		w.EndRow()
	}
	return w.Flush()
}
