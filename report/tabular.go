package report

import (
	"fmt"
	"io"
	"slices"
	"strconv"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/train/tabular"
)

// fourDigits writes a quantity of any size briefly, and without an exponent if it is large.
func fourDigits(value float64) string {
	if value >= 1e4 && value < 1e9 {
		return strconv.FormatFloat(value, 'f', 0, 64)
	}
	return strconv.FormatFloat(value, 'g', 4, 64)
}

// TableFit writes a table model's parameters, and its error if that was measured.
func TableFit(w io.Writer, r tabular.Result) error {
	var p sheet
	p.line("%s\n", plain(fitSummary(r)))
	if r.FewLabels != nil {
		if err := p.writeTo(w); err != nil {
			return err
		}
		return FewLabels(w, *r.FewLabels)
	}
	p.table(parameterTable(r))
	p.line("\n%s", plain(validationSummary(r.Validation)))
	if r.Validation != nil {
		p.line("")
		p.tableScores(r.Validation.Evaluation)
	}
	return p.writeTo(w)
}

// TableEvaluation writes a table model's scores.
func TableEvaluation(w io.Writer, e tabular.Evaluation) error {
	var p sheet
	for _, r := range e.Results {
		p.classes(r.Scores)
		p.line("")
	}
	p.line("%d rows\n", e.Rows)
	p.tableScores(e)
	return p.writeTo(w)
}

func (p *sheet) tableScores(e tabular.Evaluation) {
	if len(e.Targets) > 0 {
		p.table(errorTable(e))
	}
	for _, r := range e.Results {
		for _, figure := range scoreFigures(r.Scores) {
			p.line("%s\t%s\t%s", figure.Label, figure.Value, figure.Note)
		}
	}
}

func fitSummary(r tabular.Result) string {
	names := make([]string, len(r.Inputs))
	relevance := r.Relevance
	for i, in := range r.Inputs {
		if names[i] = in.Name; relevance != nil {
			width := max(1, len(in.Categories))
			names[i] += fmt.Sprintf(" ×%.2f", slices.Max(relevance[:width]))
			relevance = relevance[width:]
		}
	}
	text := fmt.Sprintf("Fitted %s on %d rows", r.Method, r.Rows)
	if r.FewLabels == nil {
		text += fmt.Sprintf(" (%s kernel, %d support vectors)", r.Kernel, r.SupportVectors)
	}
	return fmt.Sprintf("%s. Inputs: %s.", text, table.List(names))
}

func validationSummary(v *tabular.Validated) string {
	if v == nil {
		return "The error was not measured: give --folds 5, or run quell eval on other rows."
	}
	text := fmt.Sprintf("Scores on %d rows that were held out of tuning and fitting", v.Rows)
	if v.Nested {
		text = fmt.Sprintf("Scores by nested %d-fold cross-validation, tuning anew without each fold", v.Folds)
	} else if v.Kind == tabular.Cross {
		text = fmt.Sprintf("Scores by %d-fold cross-validation", v.Folds)
	}
	if v.Group != "" {
		text += ", with each " + v.Group + " held out whole"
	}
	return text + ":"
}

func parameterTable(r tabular.Result) page.Table {
	t := page.Table{Header: []string{"target", "C", "gamma", "epsilon", "annealing trials"}}
	for _, target := range r.Targets {
		t.Rows = append(t.Rows, []string{target.Name, fourDigits(target.C), fourDigits(target.Gamma), fourDigits(target.Epsilon), strconv.Itoa(len(target.Trials))})
	}
	drop := func(name string) {
		at := slices.Index(t.Header, name)
		t.Header = slices.Delete(t.Header, at, at+1)
		for i, row := range t.Rows {
			t.Rows[i] = slices.Delete(row, at, at+1)
		}
	}
	if r.Method != tabular.SVR {
		drop("epsilon")
	}
	if r.Kernel == gram.Linear {
		drop("gamma")
	}
	return t
}

func errorTable(e tabular.Evaluation) page.Table {
	t := page.Table{Header: []string{"target", "RMSE", "MAE", "R²"}}
	for _, target := range e.Targets {
		row := []string{target.Name, fourDigits(target.RMSE), fourDigits(target.MAE), fmt.Sprintf("%.4f", target.R2)}
		if target.Coverage != nil {
			row = append(row, share(*target.Coverage))
		}
		t.Rows = append(t.Rows, row)
	}
	if len(t.Rows[0]) > len(t.Header) {
		t.Header = append(t.Header, fmt.Sprintf("inside the %v%% interval", 100*tabular.CheckedLevel))
	}
	return t
}
