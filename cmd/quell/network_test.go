package main

import (
	"os"
	"path/filepath"
	"strings"
	"testing"

	"github.com/quell/quell/report"
	"github.com/quell/quell/solvers/locate/score"
)

func TestLocate(t *testing.T) {
	for dim, header := range map[string]string{"2": "time,id,x,y,sxx,sxy,syy,status\n", "3": "time,id,x,y,sxx,sxy,syy,status,z,sxz,syz,szz\n"} {
		dir, page := filepath.Join(t.TempDir(), "net"), filepath.Join(t.TempDir(), "net.html")
		quell(t, 0, "generate", "network", dir, "--agents=30", "--anchors=8", "--steps=3", "--dim", dim)
		args := []string{"locate", dir, "--range-sigma=1", "--motion-sigma=1"}
		rows, said := quell(t, 0, append(args, "--report", page)...)
		if !strings.HasPrefix(rows, header) || strings.Count(rows, "\n") != 1+38*3 || !strings.Contains(said, "method: batch") || !strings.Contains(said, "RMSE") {
			t.Errorf("%s-D: printed %.200s\nand said %s", dim, rows, said)
		}
		if html, err := os.ReadFile(page); err != nil || !strings.Contains(string(html), "Distribution of the errors") {
			t.Errorf("%s-D: the page has no errors: %v", dim, err)
		}
		got := quellJSON[report.Located](t, append(args, "--method=bpmf", "--score-from=1")...)
		if got.Method != "bpmf" || len(got.Positions) != 38*3 || got.Score.Positions != 60 || !(got.Score.RMSE < 2.5) || (got.Positions[0].SZZ != nil) != (dim == "3") {
			t.Errorf("%s-D: %s gave %d positions and the score %+v", dim, got.Method, len(got.Positions), got.Score)
		}

		if err := os.Remove(filepath.Join(dir, "truth.csv")); err != nil {
			t.Fatal(err)
		}
		if blind, _ := quell(t, 0, args...); blind != rows {
			t.Errorf("%s-D: the result depends on truth.csv", dim)
		}
		quell(t, exitFailure, append(args, "--report", filepath.Join(dir, "nodes.csv"))...)
	}
}

func TestLocateStudy(t *testing.T) {
	got := quellJSON[[]score.Comparison](t, "locate-study", "--runs=1", "--steps=4", "--particles=20", "--report", filepath.Join(t.TempDir(), "study.html"))
	if len(got) != 3 {
		t.Fatalf("%d comparisons", len(got))
	}
	modelled, ignored, surveys, methods := got[0].Rows[0], got[0].Rows[1], got[1].Rows, got[2].Rows
	if !(modelled.RMSE < ignored.RMSE && surveys[0].RMSE < surveys[len(surveys)-1].RMSE && methods[0].Sent > 0 && methods[0].Sent < methods[2].Sent) {
		t.Errorf("%+v", got)
	}
}
