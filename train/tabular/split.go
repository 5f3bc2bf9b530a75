package tabular

import (
	"cmp"
	"math/rand/v2"
	"slices"
)

// split is rows to fit on, and rows to predict.
type split struct{ train, test []int }

// splits deals rows at random into k folds of like size, or one for each group
// if those are fewer, and returns the splits that hold out the first few.
// Groups stay whole, and each class is spread over the folds.
func (d *dataset) splits(rows []int, k, few int, random *rand.Rand) []split {
	keys := make([]int, len(rows))
	for i, row := range rows {
		keys[i] = d.groups[row]
	}
	groupOf, count := number(keys)
	sizes, classes := make([]int, count), make([]int, count)
	for i, group := range groupOf {
		if sizes[group]++; d.classes != nil {
			classes[group] = d.class(rows[i])
		}
	}
	order := random.Perm(count)
	slices.SortStableFunc(order, func(a, b int) int { return cmp.Compare(classes[a], classes[b]) })

	filled, foldOf := make([]int, min(k, count)), make([]int, count)
	for _, group := range order {
		fold := slices.Index(filled, slices.Min(filled))
		foldOf[group], filled[fold] = fold, filled[fold]+sizes[group]
	}
	// The first folds get the first group of the first class, and any surplus.
	folds := random.Perm(len(filled))
	splits := make([]split, min(few, len(folds)))
	for at := range splits {
		s := &splits[at]
		for i, row := range rows {
			if foldOf[groupOf[i]] == folds[at] {
				s.test = append(s.test, row)
			} else {
				s.train = append(s.train, row)
			}
		}
	}
	return splits
}

// thin returns about n of rows, drawn at random. A rare class keeps a few.
func (d *dataset) thin(rows []int, n int, random *rand.Rand) []int {
	const fewest = 5
	if len(rows) <= n {
		return rows
	}
	var kept []int
	counts := make([]int, len(d.classes))
	for _, i := range random.Perm(len(rows)) {
		row := rows[i]
		if len(kept) < n || d.classes != nil && counts[d.class(row)] < fewest {
			if kept = append(kept, row); d.classes != nil {
				counts[d.class(row)]++
			}
		}
	}
	slices.Sort(kept)
	return kept
}

// countGroups returns how many groups rows fall in.
func (d *dataset) countGroups(rows []int) int {
	seen := map[int]bool{}
	for _, row := range rows {
		seen[d.groups[row]] = true
	}
	return len(seen)
}

// countClasses returns how many classes rows fall in; in a regression, none.
func (d *dataset) countClasses(rows []int) (count int) {
	if d.classes != nil {
		_, count = number(d.labels(rows))
	}
	return count
}
