package report_test

import (
	"context"
	"encoding/csv"
	"fmt"
	"image"
	"math/rand/v2"
	"os"
	"os/exec"
	"path/filepath"
	"slices"
	"strings"
	"testing"
	"time"

	"github.com/chromedp/chromedp"

	"github.com/quell/quell/data"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/nn"
	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

// awkward are names that a browser or a spreadsheet could take for something else.
var awkward = []string{"<script>window.ran=1</script>", "=1+1", "снимок 1", `"><img src=x onerror=window.ran=1>`, strings.Repeat("長い名前", 30)}

// madeUpReview has every part of a review, with the awkward names for its first classes and its files.
func madeUpReview(classes int) train.Review {
	random, confusion, names := rand.New(rand.NewPCG(1, 2)), metrics.NewConfusion(classes), make([]string, classes)
	for i := range names {
		names[i] = fmt.Sprint("class ", i)
		confusion[i][i] = 5 + random.IntN(20)
		confusion[i][random.IntN(classes)] += random.IntN(9)
	}
	copy(names, awkward)
	quality := train.Quality{PSNR: 30, SSIM: 0.9}
	scores := train.Scores{Scores: confusion.Scores(names), Restoration: &train.Restoration{Quality: quality}}
	r := train.Review{Model: awkward[0], Data: awkward[3], Warnings: awkward[:1], Spec: nn.Spec{Classes: names, Width: 16, Height: 16, Channels: 1}}
	blank := image.NewGray(image.Rect(0, 0, 16, 16))
	for _, name := range awkward {
		answer := train.Answer{Path: name + ".png", Truth: names[0], Predicted: names[1], Probability: 0.9}
		scores.Mistakes = append(scores.Mistakes, answer)
		r.Pictures.Mistakes = append(r.Pictures.Mistakes, train.Picture{Answer: answer, Clean: blank, Input: blank, Restored: blank, Map: blank})
	}
	r.Pictures.Noisy, r.Pictures.Classes = r.Pictures.Mistakes, r.Pictures.Mistakes
	r.Evaluation = train.Evaluation{Split: train.TestSplit, Decision: &nn.Decision{Class: names[0], Threshold: 0.2, Recall: 0.9}, Results: []train.Scores{scores}}
	r.Curves = []train.Curve{{Class: names[0], Points: []metrics.CurvePoint{{Precision: 1, Recall: 0.5}, {Precision: 0.6, Recall: 1}}}}
	for i, noise := range append([]data.Noise{{}}, train.HeavyNoises()...) {
		r.Sweep = append(r.Sweep, train.SweepPoint{Noise: noise, Accuracy: 1 / float64(i+1), Restoration: scores.Restoration})
		r.History = append(r.History, train.Epoch{Epoch: i + 1, Loss: 1 / float32(i+1), Validation: &train.Validation{Loss: 0.5, F1: 0.9}})
	}
	return r
}

func TestReviewCSVKeepsNamesAsText(t *testing.T) {
	files := report.Files{CSV: filepath.Join(t.TempDir(), "figures")}
	for range 2 {
		if err := files.Save(madeUpReview(5)); err != nil {
			t.Fatal(err)
		}
	}
	for name, suffix := range map[string]string{"classes": "", "confusion": "", "mistakes": ".png", "curves": "", "scores": "", "sweep": ""} {
		content, err := os.ReadFile(filepath.Join(files.CSV, name+".csv"))
		if err != nil {
			t.Fatal(err)
		}
		rows, err := csv.NewReader(strings.NewReader(string(content))).ReadAll() // which wants rows of one length
		if err != nil || len(rows) < 2 {
			t.Fatalf("%s: %d rows, error %v", name, len(rows), err)
		}
		for _, want := range []string{awkward[0], "'=1+1", awkward[2], awkward[3]} {
			if name != "curves" && rows[0][1] != "samples" && rows[0][1] != "level" && !slices.Contains(slices.Concat(rows...), want+suffix) {
				t.Errorf("%s lacks the cell %s", name, want+suffix)
			}
		}
	}
	if err := os.WriteFile(filepath.Join(files.CSV, "classes.csv"), []byte("id,name\n"), 0o666); err != nil {
		t.Fatal(err)
	}
	if err := files.Save(madeUpReview(5)); err == nil || !strings.Contains(err.Error(), "classes.csv exists") {
		t.Errorf("got the error %v for a user's file", err)
	}
}

func startBrowser(t *testing.T) context.Context {
	path, err := exec.LookPath("chromium")
	if err != nil {
		t.Skip("there is no chromium on PATH")
	}
	options := append(chromedp.DefaultExecAllocatorOptions[:], chromedp.ExecPath(path), chromedp.DisableGPU, chromedp.WSURLReadTimeout(time.Minute),
		chromedp.Flag("disable-quic", true), chromedp.Flag("disable-component-update", true), chromedp.Flag("no-sandbox", os.Geteuid() == 0))
	ctx, stop := chromedp.NewExecAllocator(t.Context(), options...)
	t.Cleanup(stop)
	ctx, stop = chromedp.NewContext(ctx)
	t.Cleanup(stop)
	return ctx
}

// inspection opens every fold, and says what the browser made of a page.
const inspection = `(async () => {
	const all = selector => [...document.querySelectorAll(selector)];
	all("details").forEach(fold => fold.open = true);
	await Promise.all(all("img").map(img => img.decode()));
	const texts = all("main *").filter(e => e.firstChild?.nodeType == Node.TEXT_NODE && e.firstChild.data.trim());
	return {
		Text: document.body.innerText,
		Scripts: all("script, [onerror]").length + (window.ran ?? 0),
		Requests: performance.getEntriesByType("resource").length,
		Overflow: document.documentElement.scrollWidth - document.documentElement.clientWidth,
		Height: document.documentElement.scrollHeight,
		SmallestFont: Math.min(...texts.map(e => parseFloat(getComputedStyle(e).fontSize))),
		Plots: all(".plot svg").filter(svg => svg.clientWidth > 200 && svg.getBBox().width > 500).length,
		Matrices: all(".matrix, .heat").length,
	};
})()`

func TestReviewInABrowser(t *testing.T) {
	type seen struct {
		Text                                                 string
		Scripts, Requests, Overflow, Height, Plots, Matrices int
		SmallestFont                                         float64
	}
	ctx := startBrowser(t)
	for _, classes := range []int{2, 26, 200, 1000} {
		path := filepath.Join(t.TempDir(), "report.html")
		if err := (report.Files{Page: path}).Save(madeUpReview(classes)); err != nil {
			t.Fatal(err)
		}
		if info, err := os.Stat(path); err != nil || info.Size() > 400<<10 {
			t.Errorf("%d classes: the page is too large, or %v", classes, err)
		}
		for _, width := range []int64{1280, 360} {
			if err := chromedp.Do(ctx, chromedp.EmulateViewport(width, 800), chromedp.Navigate("file://"+filepath.ToSlash(path))); err != nil {
				t.Fatal(err)
			}
			got, err := chromedp.Run(ctx, chromedp.Evaluate[seen](inspection, chromedp.EvalAwaitPromise))
			if err != nil {
				t.Fatal(err)
			}
			for _, name := range awkward {
				if !strings.Contains(got.Text, name+".png") || classes > 2 && !strings.Contains(got.Text, "\n"+name+"\t") {
					t.Errorf("%d classes: the page does not show %s as a file and as a class", classes, name)
				}
			}
			if got.Text = ""; got.Scripts+got.Requests+got.Overflow > 0 || got.Plots != 8 || got.Matrices != 1 || got.SmallestFont < 11 || got.Height > 15000 {
				t.Errorf("%d classes, %d pixels wide: %+v", classes, width, got)
			}
		}
	}
}
