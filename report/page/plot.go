package page

import (
	"fmt"
	"math"
	"slices"
)

// Style is how a [Series] is drawn.
type Style int

// The styles.
const (
	Line Style = iota
	Dashed
	LinePoints // a line with a dot at each point
	Points
	Squares // larger than Points, for a few places that matter
)

// Grey is the [Series.Colour] of guides and backgrounds.
const Grey = -1

// colours is the number of colours in the style sheet.
const colours = 8

// Series is points in one style and colour. A point that is NaN or infinite is
// left out and breaks the line, so one series can hold many tracks. Points that
// the eye could not tell apart are drawn once, which bounds the page's size.
type Series struct {
	Name      string // for the legend; optional
	X, Y      []float64
	Style     Style
	Colour    int       // from 1 to 8, or Grey; 0 goes by the series' place in the plot
	Low, High []float64 // optional: a band around Y
	Labels    []string  // optional: text beside each point, shown for up to 60 points
	Ellipses  []Ellipse // optional, on linear axes; of more than 1,500, an even sample
}

// Ellipse is the offsets d from (X, Y) with dᵀ C⁻¹ d = 1, where C is the matrix
// [XX XY; XY YY]. A covariance times 5.991 gives its 95% region.
type Ellipse struct{ X, Y, XX, XY, YY float64 }

// Plot is series over common axes, drawn in their order.
type Plot struct {
	Title  string
	Note   string // under the plot
	X, Y   Axis
	Equal  bool // a unit is as long on both axes, as on a map
	Series []Series
}

const (
	maxLabels   = 60
	maxEllipses = 1500
)

// Plots adds plots, side by side where they fit.
func (p *Page) Plots(plots ...Plot) {
	views := make([]map[string]any, len(plots))
	for i, plot := range plots {
		for _, s := range plot.Series {
			lengths := []int{len(s.Low), len(s.High), len(s.Labels)}
			if len(s.X) != len(s.Y) || len(s.Low) != len(s.High) || slices.ContainsFunc(lengths, func(n int) bool { return n != 0 && n != len(s.X) }) {
				p.fail(fmt.Errorf("the series %q of the plot %q has slices of different lengths", s.Name, plot.Title))
				return
			}
		}
		views[i] = plot.view()
	}
	p.add("plots", views)
}

func (p Plot) frame() frame {
	f := frame{x: newScale(p.X), y: newScale(p.Y), height: 0.6 * frameWidth}
	for _, s := range p.Series {
		f.x.include(s.X...)
		f.y.include(slices.Concat(s.Y, s.Low, s.High)...)
		for _, e := range s.Ellipses {
			f.x.include(e.X)
			f.y.include(e.Y)
		}
	}
	f.x.settle()
	f.y.settle()
	if p.Equal {
		across, up := f.x.high-f.x.low, f.y.high-f.y.low
		f.height = math.Round(frameWidth * min(max(up/across, 0.5), 1))
		unit := max(across/frameWidth, up/f.height)
		f.x.widen(unit * frameWidth)
		f.y.widen(unit * f.height)
	}
	return f
}

func (p Plot) view() map[string]any {
	type mark struct{ Class, Path string }
	type label struct{ Left, Bottom, Text string }
	var marks []mark
	var labels []label
	var legend []map[string]string
	f, points := p.frame(), 0
	for _, s := range p.Series {
		points += len(s.X)
	}
	for i, s := range p.Series {
		colour := fmt.Sprint("c", i%colours)
		if s.Colour > 0 {
			colour = fmt.Sprint("c", (s.Colour-1)%colours)
		} else if s.Colour < 0 {
			colour = "grey"
		}
		draw := func(class, path string) {
			if path != "" {
				marks = append(marks, mark{colour + " " + class, path})
			}
		}
		class := [...]string{"line", "line dashed", "line", "dots", "dots squares"}[s.Style]
		budget := max(maxMarks*len(s.X)/max(points, 1), minMarks)
		draw("band", f.band(s.X, s.Low, s.High))
		draw("ellipses", f.ellipses(s.Ellipses))
		placed := f.place(s.X, s.Y)
		switch {
		case s.Style == Points && len(placed) > 300:
			draw("dots many", dots(placed, budget))
		case s.Style >= Points:
			draw(class, dots(placed, budget))
		case slices.ContainsFunc(placed, point.missing) && len(placed) > 300:
			draw(class+" many", line(placed, budget))
		default:
			draw(class, line(placed, budget))
		}
		if s.Style == LinePoints || s.Style < LinePoints && len(placed) == 1 {
			draw("dots", dots(placed, budget))
		}
		for j, text := range s.Labels {
			if x, y := f.x.share(s.X[j]), f.y.share(s.Y[j]); len(s.Labels) <= maxLabels && text != "" && min(x, y) >= 0 && max(x, y) <= 1 {
				labels = append(labels, label{percent(x), percent(y), text})
			}
		}
		if s.Name != "" {
			legend = append(legend, map[string]string{"Class": colour + " " + class, "Name": s.Name})
		}
	}
	xTicks, yTicks, margin := f.x.ticks(), f.y.ticks(), 0
	for _, t := range yTicks {
		margin = max(margin, len(t.Text))
	}
	return map[string]any{
		"Plot": p, "Width": frameWidth, "Height": f.height, "Margin": margin + 2,
		"XTicks": xTicks, "YTicks": yTicks, "Marks": marks, "Labels": labels, "Legend": legend,
	}
}
