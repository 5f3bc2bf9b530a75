package page

import (
	"fmt"
	"math"
	"slices"
	"strings"
)

const (
	// frameWidth is a plot's width in the units of its paths.
	frameWidth = 2000
	// A plot's series share maxMarks dots and segments, and each has at least minMarks.
	maxMarks = 12000
	minMarks = 400
)

// frame maps data to the units of an SVG path, whose y points down.
type frame struct {
	x, y   *scale
	height float64
}

type point struct{ x, y int }

var gap = point{math.MinInt32, math.MinInt32}

func (p point) missing() bool { return p == gap }

func (p point) cell(side int) point { return point{p.x / side, p.y / side} }

func (f frame) place(xs, ys []float64) []point {
	// Far outside the frame, where only a fixed range lets a point lie, it is held in.
	unit := func(share, length float64) int { return int(math.Round(length * min(max(share, -1000), 1000))) }
	points := make([]point, len(ys))
	for i := range ys {
		points[i] = gap
		if x, y := f.x.share(xs[i]), f.y.share(ys[i]); finite(x + y) {
			points[i] = point{unit(x, frameWidth), unit(1-y, f.height)}
		}
	}
	return points
}

// thinned calls draw with ever larger cells until it makes at most budget marks.
func thinned(budget int, draw func(path *strings.Builder, side int) (marks int)) string {
	for side := 1; ; side += (side + 1) / 2 {
		var path strings.Builder
		if draw(&path, side) <= budget {
			return path.String()
		}
	}
}

// dots draws the first point in each cell, so no outlier is lost.
func dots(points []point, budget int) string {
	return thinned(budget, func(path *strings.Builder, side int) int {
		seen := map[point]bool{}
		for _, p := range points {
			if cell := p.cell(side); !p.missing() && !seen[cell] && len(seen) <= budget {
				seen[cell] = true
				fmt.Fprintf(path, "M%d %dh0", p.x, p.y)
			}
		}
		return len(seen)
	})
}

// line draws the first segment between each two cells.
func line(points []point, budget int) string {
	points = envelope(points, budget)
	return thinned(budget, func(path *strings.Builder, side int) int {
		seen := map[[2]point]bool{}
		from, pen := gap, gap
		for _, to := range points {
			segment := [2]point{from.cell(side), to.cell(side)}
			if segment[0] == segment[1] {
				continue
			}
			if !from.missing() && !to.missing() && !seen[segment] && len(seen) <= budget {
				seen[segment] = true
				if pen != from {
					fmt.Fprintf(path, "M%d %d", from.x, from.y)
				}
				fmt.Fprintf(path, " %d %d", to.x, to.y)
				pen = to
			}
			from = to
		}
		return len(seen)
	})
}

// envelope reduces a long line that runs from left to right to the highest and
// the lowest point in each of some columns, so no spike is lost.
func envelope(points []point, budget int) []point {
	budget = min(budget, frameWidth)
	if len(points) <= budget || !slices.IsSortedFunc(points, func(a, b point) int { return a.x - b.x }) {
		return points
	}
	width := 2*frameWidth/budget + 1
	kept := []point{points[0]}
	for first, next := 0, 0; first < len(points); first = next {
		top, bottom := first, first
		for ; next < len(points) && points[next].x/width == points[first].x/width; next++ {
			if points[next].y < points[top].y {
				top = next
			} else if points[next].y > points[bottom].y {
				bottom = next
			}
		}
		kept = append(kept, points[min(top, bottom)], points[max(top, bottom)])
	}
	return append(kept, points[len(points)-1])
}

func (f frame) band(xs, low, high []float64) string {
	edge := func(ys []float64) []point {
		return envelope(slices.DeleteFunc(f.place(xs, ys), point.missing), minMarks)
	}
	upper, lower := edge(high), edge(low)
	if len(upper) == 0 || len(lower) == 0 {
		return ""
	}
	slices.Reverse(lower)
	var path strings.Builder
	for _, p := range append(upper, lower...) {
		fmt.Fprintf(&path, " %d %d", p.x, p.y)
	}
	return "M" + path.String() + "z"
}

func (f frame) ellipses(list []Ellipse) string {
	var path strings.Builder
	across, down := frameWidth/(f.x.high-f.x.low), -f.height/(f.y.high-f.y.low)
	count := min(len(list), maxEllipses)
	for i := range count {
		e := list[i*len(list)/count]
		xx, xy, yy := e.XX*across*across, e.XY*across*down, e.YY*down*down
		mean, spread := (xx+yy)/2, math.Hypot((xx-yy)/2, xy)
		major, minor, angle := math.Sqrt(mean+spread), math.Sqrt(max(mean-spread, 0)), math.Atan2(2*xy, xx-yy)/2
		x, y := frameWidth*f.x.share(e.X), f.height*(1-f.y.share(e.Y))
		if !finite(major + angle + x + y) {
			continue
		}
		// Two arcs, between the ends of the major axis.
		dx, dy := major*math.Cos(angle), major*math.Sin(angle)
		arc := fmt.Sprintf("a%.1f %.1f %.1f 0 0", major, minor, angle*180/math.Pi)
		fmt.Fprintf(&path, "M%.1f %.1f%s %.1f %.1f%s %.1f %.1f", x-dx, y-dy, arc, 2*dx, 2*dy, arc, -2*dx, -2*dy)
	}
	return path.String()
}
