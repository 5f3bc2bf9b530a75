package report

import (
	"bytes"
	"cmp"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"math"
	"os"
	"path/filepath"
	"strings"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/metrics"
	"github.com/quell/quell/report/page"
	"github.com/quell/quell/train"
)

// Files says where a review is saved. An empty field saves nothing.
type Files struct {
	Page string // an HTML file
	CSV  string // a folder for the figures
}

// Check reports whether [Files.Save] would have to replace a file that is no
// earlier report, so that a command can fail before its work and not after.
func (f Files) Check() error {
	if f.Page != "" {
		if err := page.CheckPath(f.Page); err != nil {
			return err
		}
	}
	if f.CSV == "" {
		return nil
	}
	for _, file := range csvFiles {
		var header bytes.Buffer
		if err := file.writer(&header).Flush(); err != nil {
			return err
		}
		path := filepath.Join(f.CSV, file.name)
		if start, err := checkpoints.ReadStart(path, header.Len()); !errors.Is(err, fs.ErrNotExist) && !bytes.Equal(start, header.Bytes()) {
			return cmp.Or(err, fmt.Errorf("%s exists and is not part of an earlier report: give --csv another folder", path))
		}
	}
	return checkpoints.CheckWritable(filepath.Join(f.CSV, csvFiles[0].name))
}

// Save writes the page and the CSV files.
func (f Files) Save(r train.Review) error {
	err := f.Check()
	if err == nil && f.Page != "" {
		err = ReviewPage(r).Save(f.Page)
	}
	if err != nil || f.CSV == "" {
		return err
	}
	if err := os.MkdirAll(f.CSV, 0o777); err != nil {
		return err
	}
	for _, file := range csvFiles {
		err := checkpoints.WriteFile(filepath.Join(f.CSV, file.name), func(w io.Writer) error {
			rows := file.writer(w)
			file.rows(rows, r)
			return rows.Flush()
		})
		if err != nil {
			return err
		}
	}
	return nil
}

type csvFile struct {
	name, header string
	rows         func(*table.Writer, train.Review)
}

func (f csvFile) writer(w io.Writer) *table.Writer {
	return table.NewWriter(w, strings.Split(f.header, ",")...)
}

const (
	accuracyColumns    = "accuracy,accuracy_low,accuracy_high"
	f1Columns          = "f1,f1_low,f1_high"
	classColumns       = "precision,precision_low,precision_high,recall,recall_low,recall_high," + f1Columns
	restorationColumns = "psnr,ssim,input_psnr,input_ssim"
)

var csvFiles = []csvFile{
	{"scores.csv", "noise,samples," + accuracyColumns + "," + classColumns + "," + restorationColumns, scoreRows},
	{"classes.csv", "noise,class,support," + classColumns, classRows},
	{"confusion.csv", "noise,true,predicted,count", confusionRows},
	{"mistakes.csv", "noise,path,true,predicted,probability", mistakeRows},
	{"sweep.csv", "noise,level,samples," + accuracyColumns + "," + f1Columns + "," + restorationColumns, sweepRows},
	{"curves.csv", "noise,class,threshold,precision,recall", curveRows},
}

func writeClassScores(w *table.Writer, precision, recall, f1 float64, i metrics.ClassIntervals) {
	w.Float(precision, i.Precision[0], i.Precision[1], recall, i.Recall[0], i.Recall[1], f1, i.F1[0], i.F1[1])
}

func writeRestoration(w *table.Writer, r *train.Restoration) {
	values := []float64{math.NaN(), math.NaN(), math.NaN(), math.NaN()}
	if r != nil {
		if values[0], values[1] = r.PSNR, r.SSIM; r.Input != nil {
			values[2], values[3] = r.Input.PSNR, r.Input.SSIM
		}
	}
	w.Float(values...)
}

func scoreRows(w *table.Writer, r train.Review) {
	for _, s := range r.Results {
		w.Text(s.Noise.String())
		w.Int(s.Samples)
		w.Float(s.Accuracy, s.Intervals.Accuracy[0], s.Intervals.Accuracy[1])
		writeClassScores(w, s.Precision, s.Recall, s.F1, s.Intervals.ClassIntervals)
		writeRestoration(w, s.Restoration)
		w.EndRow()
	}
}

func classRows(w *table.Writer, r train.Review) {
	for _, s := range r.Results {
		for _, c := range s.Classes {
			w.Text(s.Noise.String(), c.Name)
			w.Int(c.Support)
			writeClassScores(w, c.Precision, c.Recall, c.F1, c.Intervals)
			w.EndRow()
		}
	}
}

func confusionRows(w *table.Writer, r train.Review) {
	for _, s := range r.Results {
		for truth, row := range s.Confusion {
			for predicted, count := range row {
				if count > 0 {
					w.Text(s.Noise.String(), s.Classes[truth].Name, s.Classes[predicted].Name)
					w.Int(count)
					w.EndRow()
				}
			}
		}
	}
}

func mistakeRows(w *table.Writer, r train.Review) {
	for _, s := range r.Results {
		for _, m := range s.Mistakes {
			w.Text(s.Noise.String(), m.Path, m.Truth, m.Predicted)
			w.Float(m.Probability)
			w.EndRow()
		}
	}
}

func sweepRows(w *table.Writer, r train.Review) {
	for _, s := range r.Sweep {
		kind, level, _ := strings.Cut(s.Noise.String(), ":")
		w.Text(kind, cmp.Or(level, "0"))
		w.Int(s.Samples)
		w.Float(s.Accuracy, s.Intervals.Accuracy[0], s.Intervals.Accuracy[1], s.F1, s.Intervals.F1[0], s.Intervals.F1[1])
		writeRestoration(w, s.Restoration)
		w.EndRow()
	}
}

func curveRows(w *table.Writer, r train.Review) {
	for _, curve := range r.Curves {
		for _, point := range curve.Points {
			w.Text(curve.Noise.String(), curve.Class)
			w.Float(point.Threshold, point.Precision, point.Recall)
			w.EndRow()
		}
	}
}
