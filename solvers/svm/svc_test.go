package svm

import "testing"

func TestDecisionsFavourThePredictedClass(t *testing.T) {
	device, x := open(t), points(90, 2)
	model := must(FitSVC(t.Context(), device, x, labels(x, 2), 2, rbf(1, 10), Options{}))
	decisions := must(model.Decisions(t.Context(), device, x))
	for row, class := range must(model.Predict(t.Context(), device, x)) {
		if value := decisions.At(row, 0); (value > 0) != (class == 0) {
			t.Errorf("row %d has the decision %v and the class %d", row, value, class)
		}
	}
}
