package report

import (
	"cmp"
	"fmt"
	"math"
	"slices"
	"strconv"

	"github.com/quell/quell/report/page"
	"github.com/quell/quell/solvers/locate/geom"
	"github.com/quell/quell/solvers/locate/score"
	"github.com/quell/quell/solvers/locate/status"
)

// Page returns the map, the tracks, the ellipses and, given the truth, the errors.
func (l *Located) Page(name string) *page.Page {
	r := l.result
	p := page.New("Localization of "+name, l.size())
	figures := []page.Figure{{Label: "Method", Value: string(l.Method)},
		{Label: "Fixed by the data", Value: fmt.Sprintf("%.1f%%", math.Floor(1000*float64(l.Statuses[status.OK.String()])/float64(len(r.Status)))/10), Note: "of the positions"}}
	scored := l.Score != nil && l.Score.Positions > 0
	if scored {
		figures = append(figures, page.Figure{Label: "RMSE", Value: fmt.Sprintf("%.3g m", l.Score.RMSE), Note: fmt.Sprintf("median %.3g m", l.Score.Median)})
	}
	if scored && r.Ellipses {
		figures = append(figures, page.Figure{Label: "Truth in the 95% ellipse", Value: ellipseCoverage(l.Score.Summary)})
	}
	p.Figures(figures...)
	for _, warning := range r.Warnings {
		p.Warning(warning)
	}

	p.Section("Map")
	views := []mapView{{l, "From above", 1}, {l, "From the side", 2}}[:r.Dim-1]
	for _, v := range views {
		p.Plots(v.lastPositions())
	}
	if len(r.Times) > 1 {
		p.Section("Tracks")
		for _, v := range views {
			p.Plots(v.tracks())
		}
	}
	if scored {
		p.Section("Errors")
		p.Text(l.ScoreLine() + ".")
		plots := []page.Plot{errorCDF(errorSeries("", l.Score.Matches))}
		if len(r.Times) > 1 {
			plots = append(plots, l.errorsOverTime())
		}
		p.Plots(plots...)
	}
	p.Section("Nodes")
	p.Table(l.nodeTable())
	p.Section("Model")
	p.Text("The radio: " + l.radio() + ".")
	if len(r.Times) > 1 {
		p.Text(fmt.Sprintf("Motion: %.3g m per root second on each axis.", l.MotionSigma))
	}
	for _, note := range r.Notes {
		p.Text(note)
	}
	return p
}

// mapView is the projection onto x and one other axis.
type mapView struct {
	*Located
	title string
	up    int
}

func (v mapView) plot(note string, series ...page.Series) page.Plot {
	return page.Plot{Title: v.title, Note: note, Equal: true, X: page.Axis{Label: "x (m)"}, Y: page.Axis{Label: "xyz"[v.up:v.up+1] + " (m)"},
		Series: slices.DeleteFunc(series, func(s page.Series) bool { return len(s.X) == 0 })}
}

func (v mapView) point(s *page.Series, p geom.Vec) {
	s.X, s.Y = append(s.X, p.X), append(s.Y, p.Array()[v.up])
}

func (v mapView) ellipse(s *page.Series, b geom.Gaussian) {
	c := b.Cov.Scale(geom.Ellipse95(v.Dimensions))
	if v.up == 2 {
		c.XY, c.YY = c.XZ, c.ZZ
	}
	if c.Trace() > 0 && b.Mean.Placed() {
		s.Ellipses = append(s.Ellipses, page.Ellipse{X: b.Mean.X, Y: b.Mean.Array()[v.up], XX: c.XX, XY: c.XY, YY: c.YY})
	}
}

func (v mapView) lastPositions() page.Plot {
	r, last := v.result, v.Times-1
	anchors, truth := page.Series{Name: "anchors", Style: page.Squares, Colour: 3}, page.Series{Name: "truth", Style: page.Points, Colour: page.Grey}
	fixed, doubtful := page.Series{Name: "ok", Style: page.Points, Colour: 1}, page.Series{Name: "not fixed by the data", Style: page.Points, Colour: 2}
	for i, node := range r.Nodes {
		s, b := &fixed, r.Beliefs[last*v.Nodes+i]
		if node.Anchor {
			s = &anchors
		} else if r.Status[last*v.Nodes+i] != status.OK {
			s = &doubtful
		}
		if b.Mean.Placed() {
			v.point(s, b.Mean)
			v.ellipse(s, b)
			s.Labels = append(s.Labels, node.ID)
		}
	}
	for _, m := range v.matches() {
		if m.Step == last {
			v.point(&truth, m.Truth)
		}
	}
	note := "The positions at the last time"
	if r.Ellipses {
		note += ", with their 95% ellipses"
	}
	return v.plot(note+".", truth, fixed, doubtful, anchors)
}

func (l *Located) matches() []score.Match {
	if l.Score == nil {
		return nil
	}
	return l.Score.Matches
}

func (v mapView) tracks() page.Plot {
	const most, coloured, ellipses = 300, 6, 12 // tracks; those that get a colour each; ellipses along such a track
	r := v.result
	anchors, truth := page.Series{Name: "anchors", Style: page.Squares, Colour: 3}, page.Series{Name: "truth", Colour: page.Grey}
	var moving []int
	for i, node := range r.Nodes {
		if r.Moves(i) {
			moving = append(moving, i)
		} else {
			v.point(&anchors, r.Beliefs[(v.Times-1)*v.Nodes+i].Mean)
			anchors.Labels = append(anchors.Labels, node.ID)
		}
	}
	note, drawn := "", map[int]bool{}
	if len(moving) > most {
		note, moving = fmt.Sprintf("The first %d of %d tracks.", most, len(moving)), moving[:most]
	}
	tracks := []page.Series{{Name: "estimate", Colour: 1}}
	for k, i := range moving {
		if drawn[i] = true; len(moving) <= coloured {
			tracks = append(tracks, page.Series{Name: r.Nodes[i].ID, Colour: []int{1, 2, 4, 5, 6, 7}[k]})
		}
		s := &tracks[len(tracks)-1]
		for t := range r.Times {
			v.point(s, r.Beliefs[t*v.Nodes+i].Mean)
			if len(moving) <= coloured && t%(v.Times/ellipses+1) == 0 {
				v.ellipse(s, r.Beliefs[t*v.Nodes+i])
			}
		}
		v.point(s, geom.Nowhere())
	}
	matches := v.matches()
	for k, m := range matches {
		if drawn[m.Node] {
			v.point(&truth, m.Truth)
			if k+1 < len(matches) && matches[k+1].Node != m.Node {
				v.point(&truth, geom.Nowhere())
			}
		}
	}
	return v.plot(note, slices.Concat([]page.Series{truth}, tracks, []page.Series{anchors})...)
}

// errorSeries is the share of matches within each error.
func errorSeries(name string, matches []score.Match) page.Series {
	s := page.Series{Name: name, X: append([]float64{0}, score.Errors(matches)...)}
	for k := range s.X {
		s.Y = append(s.Y, float64(k)/float64(len(matches)))
	}
	return s
}

func errorCDF(series ...page.Series) page.Plot {
	var reach float64 // a few far errors would squeeze the rest against the axis
	for _, s := range series {
		reach = max(reach, s.X[len(s.X)*995/1000])
	}
	return page.Plot{Title: "Distribution of the errors", Series: series,
		X: page.Axis{Label: "error (m)", Max: 1.05 * reach}, Y: page.Axis{Label: "positions within it", Percent: true, Max: 1}}
}

func (l *Located) errorsOverTime() page.Plot {
	r := l.result
	counts, squares, variances := make([]float64, l.Times), make([]float64, l.Times), make([]float64, l.Times)
	for _, m := range l.Score.Matches {
		counts[m.Step]++
		squares[m.Step] += m.Error * m.Error
		variances[m.Step] += r.Beliefs[m.Step*l.Nodes+m.Node].Cov.Trace()
	}
	actual, expected := page.Series{Name: "against the truth"}, page.Series{Name: "as the ellipses expect", Style: page.Dashed}
	for t, count := range counts {
		if count > 0 {
			actual.X, actual.Y = append(actual.X, r.Times[t]-r.Times[0]), append(actual.Y, math.Sqrt(squares[t]/count))
			expected.X, expected.Y = actual.X, append(expected.Y, math.Sqrt(variances[t]/count))
		}
	}
	plot := page.Plot{Title: "Error over time", X: page.Axis{Label: "seconds from the first time"}, Y: page.Axis{Label: "RMSE (m)"}, Series: []page.Series{actual}}
	if r.Ellipses {
		plot.Series = append(plot.Series, expected)
	}
	return plot
}

// nodeTable lists the nodes at the last time, the least certain first.
func (l *Located) nodeTable() page.Table {
	const most = 200
	r, first := l.result, (l.Times-1)*l.Nodes
	order := make([]int, l.Nodes)
	for i := range order {
		order[i] = first + i
	}
	slices.SortStableFunc(order, func(a, b int) int {
		return cmp.Or(cmp.Compare(r.Status[b], r.Status[a]), cmp.Compare(r.Beliefs[b].Cov.Trace(), r.Beliefs[a].Cov.Trace()))
	})
	t := page.Table{Title: "At the last time, the least certain first", Header: append([]string{"id", "status"}, []string{"x", "y", "z"}[:r.Dim]...)}
	if len(order) > most {
		t.Title += fmt.Sprintf(" (%d of %d)", most, len(order))
	}
	if r.Ellipses {
		t.Header = append(t.Header, "expected error (m)")
	}
	for _, k := range order[:min(len(order), most)] {
		b, row := r.Beliefs[k], make([]string, len(t.Header))
		row[0], row[1] = r.Nodes[k-first].ID, r.Status[k].String()
		numbers := b.Mean.Array()
		for c, number := range append(numbers[:r.Dim], math.Sqrt(b.Cov.Trace()))[:len(row)-2] {
			if b.Mean.Placed() {
				row[c+2] = strconv.FormatFloat(number, 'f', 3, 64)
			}
		}
		t.Rows = append(t.Rows, row)
	}
	return t
}

// LocateComparisonPage returns the error distributions and the table of each comparison.
func LocateComparisonPage(comparisons []score.Comparison, runs int) *page.Page {
	p := page.New("Cooperative localization", fmt.Sprintf("Generated networks: %d. The second half of the steps is scored; time and numbers sent are for one node and step.", runs))
	for _, c := range comparisons {
		var series []page.Series
		for _, row := range c.Rows {
			series = append(series, errorSeries(row.Name, row.Matches))
		}
		header, rows := comparisonCells(c)
		p.Section(c.Title)
		p.Plots(errorCDF(series...))
		p.Table(page.Table{Header: header, Rows: rows})
	}
	return p
}
