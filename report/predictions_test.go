package report_test

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strconv"
	"strings"
	"testing"

	"github.com/quell/quell/report"
	"github.com/quell/quell/train"
)

func TestPredictionsAreWrittenAsTheyCome(t *testing.T) {
	var all []train.Prediction
	for i := range 2500 {
		all = append(all, train.Prediction{Path: strconv.Itoa(i), Label: "scratch", Probability: 0.25, Probabilities: []float64{0.75, 0.25}})
	}
	written := func(asJSON bool) []byte {
		var out bytes.Buffer
		p := report.Predictions{Out: &out, JSON: asJSON}
		for _, one := range all {
			if err := p.Add(one); err != nil {
				t.Fatal(err)
			}
		}
		if out.Len() == 0 {
			t.Error("every answer was held until the end")
		}
		if err := p.Close(); err != nil {
			t.Fatal(err)
		}
		return out.Bytes()
	}
	var read []train.Prediction
	if err := json.Unmarshal(written(true), &read); err != nil || !reflect.DeepEqual(read, all) {
		t.Errorf("%d of %d answers came back from JSON, or others: %v", len(read), len(all), err)
	}
	if lines := strings.Count(string(written(false)), "scratch   25.00%\n"); lines != len(all) {
		t.Errorf("%d lines give the label's own probability, want %d", lines, len(all))
	}
}
