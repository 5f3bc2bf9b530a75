package report

import (
	"fmt"
	"io"

	"github.com/quell/quell/report/page"
	"github.com/quell/quell/solvers/semisup"
)

// FewLabels writes what a fit from few labels used, and which kernels won.
func FewLabels(w io.Writer, s semisup.Summary) error {
	var p sheet
	p.line("%s\n", fewLabelsSetting(s))
	p.line("class\tlabelled\taimed at\tunlabelled rows given")
	for _, class := range s.Classes {
		p.line("%s\t%d\t%s\t%d", plain(class.Name), class.Labelled, percent(class.Ratio), class.Assigned)
	}
	p.line("\nkernel\tassumes\t weight")
	for _, k := range s.Kernels {
		p.line("%s\t%s\t%s", k.Name, assumption(k), percent(k.Weight))
	}
	p.line("\n%s", fewLabelsVerdict(s))
	return p.writeTo(w)
}

// fewLabelsBlocks is [FewLabels] on a page.
func fewLabelsBlocks(p *page.Page, s semisup.Summary) {
	p.Section("Clusters or manifold")
	p.Text(fewLabelsVerdict(s))
	weights := page.Bars{Title: "Kernel weights", Max: 1}
	for _, k := range s.Kernels {
		weights.Bars = append(weights.Bars, page.Bar{Label: k.Name + " (" + assumption(k) + ")", Value: k.Weight, Text: percent(k.Weight)})
	}
	p.Bars(weights)
	p.Text(fewLabelsSetting(s))
	classes := page.Table{Title: "Classes", Header: []string{"class", "labelled", "aimed at", "unlabelled rows given"}}
	for _, class := range s.Classes {
		classes.Rows = append(classes.Rows, []string{class.Name, fmt.Sprint(class.Labelled), percent(class.Ratio), fmt.Sprint(class.Assigned)})
	}
	p.Table(classes)
}

func fewLabelsSetting(s semisup.Summary) string {
	columns := "kept in their one unit"
	if s.Standardised {
		columns = "standardised"
	}
	balance := map[semisup.Balance]string{
		semisup.Given: "as given", semisup.Equal: "taken as equal", semisup.Estimated: "estimated", semisup.Labels: "as among the labels",
	}
	return fmt.Sprintf("%d labelled and %d unlabelled rows; columns %s; class shares %s", s.Labelled, s.UnlabelledUsed, columns, balance[s.Balance])
}

func assumption(k semisup.KernelSummary) string {
	if k.Manifold {
		return "manifold"
	}
	return "clusters"
}

func fewLabelsVerdict(s semisup.Summary) string {
	verdict := "clusters and the manifold both count"
	if s.ManifoldWeight > 2.0/3 {
		verdict = "the manifold won"
	} else if s.ManifoldWeight < 1.0/3 {
		verdict = "clusters won"
	}
	return fmt.Sprintf("%s: the graph kernels have %.0f%% of the weight", verdict, 100*s.ManifoldWeight)
}
