package data

import (
	"cmp"
	"fmt"
	"path"
	"path/filepath"
	"regexp"
	"slices"
	"strings"

	"github.com/quell/quell/data/table"
)

// listName matches the files that are read as lists of images.
var listName = regexp.MustCompile(`(?i)\.(csv|tsv|txt|xlsx)(\.gz)?$`)

// imageList is a table with a row for each image.
type imageList struct {
	*table.Table
	dir                  string // that relative paths start from
	paths, labels, clean column
	rows                 map[Part][]int
}

// column is the cells of a column, or none if the table lacks it.
type column struct {
	index int
	cells []string
}

// listLayout divides the rows of the table in file among parts.
func listLayout(file string) (layout, error) {
	t, err := table.Read(file)
	if err != nil {
		return nil, err
	}
	list := &imageList{Table: t, dir: filepath.Dir(table.File(file)), rows: map[Part][]int{}}
	var splits column
	for c, names := range map[*column][]string{
		&list.paths: {"path", "noisy", "file", "filename", "file name", "image"}, &list.labels: {"label", "class"},
		&list.clean: {"clean"}, &splits: {"split"},
	} {
		if *c, err = list.column(names...); err != nil {
			return nil, err
		}
	}
	if t.Rows() == 0 || list.paths.cells == nil || list.labels.cells == nil {
		return nil, fmt.Errorf("%s has the columns %s and %d rows: a list of images needs a header with path and label, and a row for each image",
			file, table.List(t.Names), t.Rows())
	}
	l := layout{}
	for row := range t.Rows() {
		part := WholeFolder
		if splits.cells != nil {
			if part = partNames[strings.ToLower(splits.cells[row])]; part == "" {
				return nil, t.Errorf(row, splits.index, "%q is no split: write train, val or test", splits.cells[row])
			}
		}
		list.rows[part], l[part] = append(list.rows[part], row), listPart{list, part}
	}
	return l, nil
}

// column returns the first of the named columns that is there.
func (l *imageList) column(names ...string) (column, error) {
	i := slices.IndexFunc(names, l.Has)
	if i < 0 {
		return column{}, nil
	}
	index, err := l.Column(names[i])
	if err != nil {
		return column{}, err
	}
	return column{index, l.Texts(index)}, nil
}

// item returns the image whose path is in a cell. A list that was made on
// Windows has backslashes.
func (l *imageList) item(cell string) item {
	written := path.Clean(strings.ReplaceAll(cell, `\`, "/"))
	it := item{name: portable(written), path: filepath.FromSlash(written)}
	if filepath.IsAbs(cell) {
		it.path = cell
	} else {
		it.path = filepath.Join(l.dir, it.path)
	}
	return it
}

// listPart is the rows of one part.
type listPart struct {
	*imageList
	part Part
}

func (p listPart) list(warn func(string)) (*listing, error) {
	place, rows := p.Path, p.rows[p.part]
	if p.part != WholeFolder {
		place = fmt.Sprintf("%s (%s)", p.Path, p.part)
	}
	if p.part != ValPart { // which is only listed beside another part
		for _, note := range p.Notes {
			warn(note)
		}
	}
	// Sorting the table does not make it another data set.
	slices.SortStableFunc(rows, func(a, b int) int { return strings.Compare(p.paths.cells[a], p.paths.cells[b]) })
	paired := p.clean.cells != nil && slices.ContainsFunc(rows, func(row int) bool { return p.clean.cells[row] != "" })
	var items, partners []item
	for _, row := range rows {
		switch file := p.paths.cells[row]; {
		case file == "":
			return nil, p.Errorf(row, p.paths.index, "the path is empty: fill it in, or remove the row")
		case table.NoLabel(p.labels.cells[row]):
			return nil, p.Errorf(row, p.labels.index, "%s has no label, only %q: fill it in, or remove the row", file, p.labels.cells[row])
		case paired && p.clean.cells[row] == "":
			return nil, p.Errorf(row, p.clean.index, "%s has no clean partner, as other rows do: fill it in, or remove the row", file)
		case paired:
			partners = append(partners, p.item(p.clean.cells[row]))
		}
		it := p.item(p.paths.cells[row])
		it.class = portable(p.labels.cells[row])
		items = append(items, it)
	}
	l := fileListing(place, items)
	if paired {
		l.clean = fileListing(place+" as clean partners", partners)
	}
	l.grouper = func(name string) error { return p.group(l.items, name, warn) }
	return l, nil
}

// group gives items, which are p's, their groups from the named column.
func (p listPart) group(items []item, name string, warn func(string)) error {
	if _, err := p.Column(name); name != "" && err != nil {
		return fmt.Errorf("--group: %w", err)
	}
	groups, err := p.column(cmp.Or(name, "group"))
	if err != nil || groups.cells == nil {
		return err
	}
	for i, row := range p.rows[p.part] {
		if items[i].group = groups.cells[row]; table.NoLabel(items[i].group) {
			return p.Errorf(row, groups.index, "%s has no group: fill it in, with a name of its own if it has no relatives", items[i].name)
		}
	}
	if p.part == TrainPart {
		var test []item
		for _, row := range p.rows[TestPart] {
			test = append(test, item{group: groups.cells[row]})
		}
		warn(sharedGroups(items, test, "test"))
	}
	return nil
}
