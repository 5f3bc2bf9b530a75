// Package files reads a network from a folder of tables, and writes networks and results.
//
//	nodes.csv   id,x,y,sigma,anchor
//	ranges.csv  time,from,to,range
//	motion.csv  time,id,dx,dy (optional)
//	truth.csv   time,id,x,y (optional)
//
// A column z in nodes.csv makes the network 3-D; the others then need dz and z.
package files

import (
	"fmt"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/network"
)

// The tables' names, less their extension.
const (
	nodesFile  = "nodes"
	rangesFile = "ranges"
	motionFile = "motion"
	truthFile  = "truth"
)

// Folder is what a folder holds.
type Folder struct {
	Network *network.Network
	// Truth is nil if there is none. It is kept apart, so that no method can see it.
	Truth []network.Sample
	// Notes say what the reader passed over or assumed.
	Notes []string

	dir     string
	entries []fs.DirEntry
	ids     map[string]int32
}

// Read reads the tables in dir.
func Read(dir string) (*Folder, error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, fmt.Errorf("%w: name the folder that holds nodes.csv and ranges.csv", err)
	}
	f := &Folder{Network: &network.Network{Dim: 2}, dir: dir, entries: entries}
	if err := f.read(nodesFile, true, f.nodes); err != nil {
		return nil, err
	}
	if err := f.read(rangesFile, true, f.ranges); err != nil {
		return nil, err
	}
	if err := f.read(motionFile, false, f.samples(&f.Network.Moves, "d", (*table.Table).Matrix)); err != nil {
		return nil, err
	}
	if err := f.read(truthFile, false, f.samples(&f.Truth, "", (*table.Table).MatrixOrNaN)); err != nil {
		return nil, err
	}
	f.Truth = slices.DeleteFunc(f.Truth, func(s network.Sample) bool { return math.IsNaN(s.Time + s.Norm()) }) // gaps in the reference
	return f, nil
}

// read finds a table under any extension that the reader knows, and gives it to parse.
func (f *Folder) read(name string, needed bool, parse func(*table.Table) error) error {
	for _, extension := range []string{".csv", ".csv.gz", ".tsv", ".tsv.gz", ".xlsx"} {
		k := slices.IndexFunc(f.entries, func(e fs.DirEntry) bool { return strings.EqualFold(e.Name(), name+extension) })
		if k < 0 {
			continue
		}
		t, err := table.Read(filepath.Join(f.dir, f.entries[k].Name()))
		if err != nil {
			return err
		}
		f.Notes = append(f.Notes, t.Notes...)
		return parse(t)
	}
	if needed {
		return fmt.Errorf("%s has no %s.csv: a network is nodes.csv (id,x,y,sigma,anchor) and ranges.csv (time,from,to,range)", f.dir, name)
	}
	return nil
}

func axes(dim int, prefix string) []string {
	return []string{prefix + "x", prefix + "y", prefix + "z"}[:dim]
}

func (f *Folder) nodes(t *table.Table) error {
	if t.Rows() == 0 {
		return fmt.Errorf("%s has no rows: list every node there", t.Path)
	}
	if t.Has("z") {
		f.Network.Dim = 3
	}
	dim := f.Network.Dim
	columns, err := t.Columns(append(axes(dim, ""), "sigma", "anchor", "id")...)
	if err != nil {
		return err
	}
	values, err := t.MatrixOrNaN(columns[:dim+2])
	if err != nil {
		return err
	}
	f.ids, f.Network.Nodes = make(map[string]int32, t.Rows()), make([]network.Node, t.Rows())
	for row, id := range t.Texts(columns[dim+2]) {
		cells := values[row*(dim+2):]
		node := network.Node{ID: id, Known: !math.IsNaN(cells[0]), Anchor: cells[dim+1] == 1}
		for axis := range dim {
			if math.IsNaN(cells[axis]) == node.Known {
				return t.Errorf(row, columns[axis], "node %q has only part of a position: give every coordinate, or none", id)
			}
		}
		_, repeated := f.ids[id]
		switch {
		case id == "":
			return t.Errorf(row, columns[dim+2], "the node has no id")
		case repeated:
			return t.Errorf(row, columns[dim+2], "the id %q is there twice: list each node once", id)
		case cells[dim+1] != 0 && !node.Anchor && !math.IsNaN(cells[dim+1]):
			return t.Errorf(row, columns[dim+1], "anchor is %v, and must be 1 or 0", cells[dim+1])
		case node.Anchor && !node.Known:
			return t.Errorf(row, columns[0], "anchor %q has no position: give it one, or set its anchor to 0", id)
		case node.Known && !(cells[dim] >= 0):
			return t.Errorf(row, columns[dim], "node %q needs a sigma: the standard deviation of its position in metres, or 0 if that is exact", id)
		case node.Known:
			node.Position, node.Sigma = geom.VecOf(cells[:dim]), cells[dim]
		}
		f.ids[id], f.Network.Nodes[row] = int32(row), node
	}
	return nil
}

// indices turns a column of ids into nodes.
func (f *Folder) indices(t *table.Table, column int) ([]int32, error) {
	nodes := make([]int32, t.Rows())
	for row, id := range t.Texts(column) {
		node, ok := f.ids[id]
		if !ok {
			hint := "add it there, with empty coordinates if they are unknown"
			for _, n := range f.Network.Nodes {
				if strings.EqualFold(n.ID, id) {
					hint = fmt.Sprintf("spell it %q, as there", n.ID)
				}
			}
			return nil, t.Errorf(row, column, "unknown id %q, which is not in nodes.csv: %s", id, hint)
		}
		nodes[row] = node
	}
	return nodes, nil
}

func (f *Folder) ranges(t *table.Table) error {
	columns, err := t.Columns("time", "range", "from", "to")
	if err != nil {
		return err
	}
	values, err := t.Matrix(columns[:2])
	if err != nil {
		return err
	}
	from, err := f.indices(t, columns[2])
	if err != nil {
		return err
	}
	to, err := f.indices(t, columns[3])
	if err != nil {
		return err
	}
	f.Network.Ranges = make([]network.Range, t.Rows())
	for row := range f.Network.Ranges {
		r := network.Range{Time: values[2*row], From: from[row], To: to[row], Value: values[2*row+1]}
		if r.Value < 0 {
			return t.Errorf(row, columns[1], "the range %v is negative: remove the row, or write 0 if the nodes touch", r.Value)
		} else if r.From == r.To {
			return t.Errorf(row, columns[3], "the range is from node %q to itself: remove the row", f.Network.Nodes[r.To].ID)
		}
		f.Network.Ranges[row] = r
	}
	return nil
}

// samples returns the parser of a table of times, ids and vectors, whose axes have a prefix.
func (f *Folder) samples(into *[]network.Sample, prefix string, numbers func(*table.Table, []int) ([]float64, error)) func(*table.Table) error {
	return func(t *table.Table) error {
		dim := f.Network.Dim
		if dim == 2 && t.Has(prefix+"z") {
			return fmt.Errorf("%s has a column %sz, but nodes.csv has no z: add that for a 3-D network, or remove this", t.Path, prefix)
		}
		columns, err := t.Columns(append(axes(dim, prefix), "time", "id")...)
		if err != nil {
			return err
		}
		values, err := numbers(t, columns[:dim+1])
		if err != nil {
			return err
		}
		nodes, err := f.indices(t, columns[dim+1])
		if err != nil {
			return err
		}
		*into = make([]network.Sample, len(nodes))
		for row, node := range nodes {
			cells := values[row*(dim+1):]
			(*into)[row] = network.Sample{Time: cells[dim], Node: node, Vec: geom.VecOf(cells[:dim])}
		}
		return nil
	}
}
