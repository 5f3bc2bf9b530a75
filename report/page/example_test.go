package page_test

import (
	"fmt"
	"log"
	"strings"

	"github.com/quell/quell/report/page"
)

func Example() {
	p := page.New("Weld depth", "103 rows")
	p.Figures(page.Figure{Label: "RMSE", Value: "0.21 mm", Note: "held out"})
	p.Section("Fit")
	p.Plots(page.Plot{
		Title: "Predicted against true", X: page.Axis{Label: "true"}, Y: page.Axis{Label: "predicted"}, Equal: true,
		Series: []page.Series{
			{X: []float64{1, 3}, Y: []float64{1, 3}, Style: page.Dashed, Colour: page.Grey},
			{X: []float64{1, 2, 3}, Y: []float64{1.1, 1.8, 3.2}, Style: page.Points},
		},
	})
	p.Table(page.Table{Header: []string{"target", "R²"}, Rows: [][]string{{"<depth>", "0.97"}}})

	var html strings.Builder
	if err := p.Write(&html); err != nil { // or p.Save("report.html")
		log.Fatal(err)
	}
	fmt.Println(strings.Contains(html.String(), `<td>&lt;depth&gt;</td><td class="n">0.97</td>`))
	// Output: true
}
