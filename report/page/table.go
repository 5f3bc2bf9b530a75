package page

import (
	"fmt"
	"image"
	"image/color"
	"math"
	"slices"
	"strconv"
	"strings"
)

// Table is rows of text. A column of numbers is aligned to the right, and a long
// table scrolls under its header.
type Table struct {
	Title  string
	Header []string // optional
	Rows   [][]string
}

const maxWholeRows = 40

// Table adds a table.
func (p *Page) Table(t Table) {
	var words []bool // by column
	for _, row := range t.Rows {
		for i, text := range row {
			if i == len(words) {
				words = append(words, i == 0)
			}
			words[i] = words[i] || !numeric(text)
		}
	}
	type cell struct {
		Text   string
		Number bool
	}
	cells := func(row []string) []cell {
		list := make([]cell, len(row))
		for i, text := range row {
			list[i] = cell{text, i < len(words) && !words[i]}
		}
		return list
	}
	rows := make([][]cell, len(t.Rows))
	for i, row := range t.Rows {
		rows[i] = cells(row)
	}
	p.add("table", map[string]any{"Title": t.Title, "Header": cells(t.Header), "Rows": rows, "Long": len(rows) > maxWholeRows})
}

// numeric reports whether text is blank, or a short text that starts as a number does.
func numeric(text string) bool {
	text = strings.TrimLeft(text, " +-−–±<>≤≥∞")
	return text == "" || text[0] >= '0' && text[0] <= '9' && len(text) <= 28 && !strings.ContainsAny(text, `/\`)
}

// Bar is a labelled value.
type Bar struct {
	Label     string
	Value     float64
	Low, High float64 // an interval, drawn if High is above Low
	Text      string  // beside the bar; by default the value to three digits
}

// Bars is a chart of horizontal bars that start at zero.
type Bars struct {
	Title string
	Max   float64 // the scale reaches at least this
	Bars  []Bar
}

// Bars adds a bar chart.
func (p *Page) Bars(chart Bars) {
	low, high := 0.0, chart.Max
	for _, b := range chart.Bars {
		for _, value := range []float64{b.Value, b.Low, b.High} {
			if finite(value) {
				low, high = min(low, value), max(high, value)
			}
		}
	}
	type span struct{ Left, Width string }
	between := func(from, to float64) *span {
		if !finite(from+to) || to <= from {
			return nil
		}
		return &span{percent((from - low) / (high - low)), percent((to - from) / (high - low))}
	}
	rows := make([]map[string]any, len(chart.Bars))
	for i, b := range chart.Bars {
		if b.Text == "" {
			b.Text = strconv.FormatFloat(b.Value, 'g', 3, 64)
		}
		rows[i] = map[string]any{"Label": b.Label, "Text": b.Text, "Bar": between(min(b.Value, 0), max(b.Value, 0)), "Interval": between(b.Low, b.High)}
	}
	p.add("bars", map[string]any{"Title": chart.Title, "Rows": rows})
}

func finite(x float64) bool { return !math.IsNaN(x) && !math.IsInf(x, 0) }

// percent gives a share as a CSS length.
func percent(share float64) string { return strconv.FormatFloat(100*share, 'f', 2, 64) + "%" }

// MaxMatrixLabels is the most classes whose names and counts a [Page.Confusion] shows.
const MaxMatrixLabels = 40

// Confusion adds a confusion matrix: counts[t][p] samples of the true class t
// were predicted as p. A cell is shaded by its share of its row, blue on the
// diagonal and red off it. With more than [MaxMatrixLabels] classes it becomes
// a picture, in which a pixel shows the strongest of its cells.
func (p *Page) Confusion(title string, classes []string, counts [][]int) {
	n := len(classes)
	if n == 0 || len(counts) != n || slices.ContainsFunc(counts, func(row []int) bool { return len(row) != n }) {
		p.fail(fmt.Errorf("the matrix %q needs a row and a column for each of %d classes", title, n))
		return
	}
	side := min(n, maxMatrixPixels)
	shaded := image.NewPaletted(image.Rect(0, 0, side, side), matrixPalette())
	for truth, row := range counts {
		total := 0
		for _, count := range row {
			total += count
		}
		for predicted, count := range row {
			if count > 0 {
				// The root keeps a rare mistake visible.
				shade := uint8(math.Ceil(shades * math.Sqrt(float64(count)/float64(total))))
				if predicted != truth {
					shade += shades
				}
				if pixel := &shaded.Pix[shaded.PixOffset(predicted*side/n, truth*side/n)]; *pixel == 0 || (shade-1)%shades > (*pixel-1)%shades {
					*pixel = shade
				}
			}
		}
	}
	if n > MaxMatrixLabels {
		p.add("heat", map[string]any{"Title": title, "Source": p.embed(shaded), "First": classes[0], "Last": classes[n-1]})
		return
	}
	type cell struct {
		Count         int
		Predicted     string
		Colour, Class string
	}
	rows := make([]map[string]any, n)
	for truth, row := range counts {
		cells := make([]cell, n)
		for predicted, count := range row {
			c := shaded.At(predicted, truth).(color.RGBA)
			cells[predicted] = cell{count, classes[predicted], fmt.Sprintf("#%02x%02x%02x", c.R, c.G, c.B), "light"}
			if c.G < 135 {
				cells[predicted].Class = "dark"
			}
		}
		rows[truth] = map[string]any{"Name": classes[truth], "Cells": cells}
	}
	long := slices.ContainsFunc(classes, func(name string) bool { return len([]rune(name)) > max(2, 50/n) })
	p.add("matrix", map[string]any{"Title": title, "Classes": classes, "Rows": rows, "Turned": long, "Few": n <= 8})
}

const (
	shades = 16
	// maxMatrixPixels is few enough across for a screen to show each.
	maxMatrixPixels = 400
)

// matrixPalette is white, the shades of blue, and the shades of red.
func matrixPalette() color.Palette {
	palette := color.Palette{color.RGBA{255, 255, 255, 255}}
	for _, full := range [][3]float64{{30, 90, 170}, {190, 40, 30}} {
		for shade := range shades {
			mix := func(c int) uint8 { return uint8(255 + (full[c]-255)*(0.2+0.8*float64(shade)/(shades-1))) }
			palette = append(palette, color.RGBA{mix(0), mix(1), mix(2), 255})
		}
	}
	return palette
}
