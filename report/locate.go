package report

import (
	"fmt"
	"io"
	"math"
	"strings"

	"github.com/quell/quell/solvers/locate"
	"github.com/quell/quell/solvers/locate/files"
	"github.com/quell/quell/solvers/locate/model"
	"github.com/quell/quell/solvers/locate/score"
)

// Located is a localization as it is shown.
type Located struct {
	Method      locate.Method  `json:"method"`
	Dimensions  int            `json:"dimensions"`
	Nodes       int            `json:"nodes"`
	Times       int            `json:"times"`
	Ranges      int            `json:"ranges"`
	Radio       model.Ranging  `json:"radio"`
	MotionSigma float64        `json:"motion_sigma"`
	Seconds     float64        `json:"seconds"`
	Sent        float64        `json:"numbers_sent_per_node_step"`
	Statuses    map[string]int `json:"statuses"`
	Score       *score.Score   `json:"score,omitempty"`
	// Positions is nil until [Located.ListPositions].
	Positions []LocatedNode `json:"positions,omitempty"`

	result *locate.Result
}

// LocatedNode is a row of the result. What is not known is nil.
type LocatedNode struct {
	Time   float64  `json:"time"`
	ID     string   `json:"id"`
	X      *float64 `json:"x"`
	Y      *float64 `json:"y"`
	SXX    *float64 `json:"sxx"`
	SXY    *float64 `json:"sxy"`
	SYY    *float64 `json:"syy"`
	Status string   `json:"status"`
	Z      *float64 `json:"z,omitempty"`
	SXZ    *float64 `json:"sxz,omitempty"`
	SYZ    *float64 `json:"syz,omitempty"`
	SZZ    *float64 `json:"szz,omitempty"`
}

// NewLocated sums up a result. s may be nil.
func NewLocated(r *locate.Result, s *score.Score) *Located {
	l := &Located{Method: r.Method, Dimensions: r.Dim, Nodes: len(r.Nodes), Times: len(r.Times), Ranges: len(r.Ranges), Radio: r.Radio.Ranging,
		MotionSigma: r.MotionSigma, Seconds: r.Seconds, Sent: r.Sent, Statuses: map[string]int{}, Score: s, result: r}
	for _, tally := range r.Tally() {
		l.Statuses[tally.Status.String()] = tally.Positions
	}
	return l
}

// ListPositions fills Positions.
func (l *Located) ListPositions() {
	r := l.result
	l.Positions = make([]LocatedNode, len(r.Status))
	for k, s := range r.Status {
		row, numbers := &l.Positions[k], files.Numbers(r, k)
		row.Time, row.ID, row.Status = r.Times[k/l.Nodes], r.Nodes[k%l.Nodes].ID, s.String()
		for c, field := range []**float64{&row.X, &row.Y, &row.SXX, &row.SXY, &row.SYY, &row.Z, &row.SXZ, &row.SYZ, &row.SZZ}[:4*r.Dim-3] {
			if !math.IsNaN(numbers[c]) {
				*field = &numbers[c]
			}
		}
	}
}

// ScoreLine says in a line how the result compares with the truth. It needs a Score.
func (l *Located) ScoreLine() string {
	s := l.Score
	line := fmt.Sprintf("RMSE %.3f m, median %.3f m, largest %.3f m, over %d positions", s.RMSE, s.Median, s.Max, s.Positions)
	if s.Positions == 0 {
		line = "no position to score"
	}
	if s.Coverage != nil {
		line += fmt.Sprintf("; %.1f%% inside the 95%% ellipse", 100**s.Coverage)
	}
	if s.OK.Positions > 0 && s.OK.Positions < s.Positions {
		line += fmt.Sprintf("; RMSE %.3f m over the %d that are ok", s.OK.RMSE, s.OK.Positions)
	}
	if s.Unplaced > 0 {
		line += fmt.Sprintf("; left out: %d with no coordinates", s.Unplaced)
	}
	if s.Unmatched > 0 {
		line += fmt.Sprintf("; left out: %d at a time with no range or move", s.Unmatched)
	}
	return line
}

// LocatedSummary writes what a localization found, without the positions.
func LocatedSummary(w io.Writer, l *Located) error {
	var p sheet
	p.line("method\t%s, in %.3g s", l.Method, l.Seconds)
	p.line("network\t%s", l.size())
	p.line("radio\t%s", l.radio())
	for _, tally := range l.result.Tally() {
		p.line("%s\t%d positions, of %d nodes", tally.Status, tally.Positions, len(tally.Nodes))
	}
	if l.Score != nil {
		p.line("truth\t%s", l.ScoreLine())
	}
	return p.writeTo(w)
}

func (l *Located) size() string {
	return fmt.Sprintf("%d-D; nodes: %d, times: %d, ranges: %d", l.Dimensions, l.Nodes, l.Times, l.Ranges)
}

func (l *Located) radio() string {
	r := l.Radio
	return fmt.Sprintf("range = %.4f × distance %+.3g m, sigma %.3g m; %.0f%% too long, by %.2g m on average", r.Scale, r.Offset, r.Sigma, 100*r.Long, r.Excess)
}

// LocateComparisons writes a table for each comparison.
func LocateComparisons(w io.Writer, comparisons []score.Comparison) error {
	var p sheet
	for _, c := range comparisons {
		header, rows := comparisonCells(c)
		header[0] = c.Title
		for _, cells := range append([][]string{header}, rows...) {
			p.line("%s", strings.Join(cells, "\t"))
		}
		p.line("")
	}
	p.line("Time and numbers sent are for one node and step.")
	return p.writeTo(w)
}

func comparisonCells(c score.Comparison) (header []string, rows [][]string) {
	for _, r := range c.Rows {
		sent := "-"
		if r.Sent > 0 {
			sent = fmt.Sprintf("%.0f", r.Sent)
		}
		rows = append(rows, []string{r.Name, fmt.Sprintf("%.3f", r.RMSE), fmt.Sprintf("%.3f", r.Median), fmt.Sprintf("%.3f", r.P95),
			ellipseCoverage(r.Summary), fmt.Sprintf("%.1f", 1e6*r.Seconds), sent})
	}
	return []string{"", "RMSE (m)", "median (m)", "95th percentile (m)", "in the 95% ellipse", "time (µs)", "numbers sent"}, rows
}

func ellipseCoverage(s score.Summary) string {
	if s.Coverage == nil {
		return "-"
	}
	return fmt.Sprintf("%.1f%%", 100**s.Coverage)
}
