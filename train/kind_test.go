package train

import (
	"path/filepath"
	"strings"
	"testing"
)

func TestTableModelIsNotCalledDamaged(t *testing.T) {
	path := filepath.Join("tabular", "testdata", "svr-v1.model")
	if _, _, err := (Config{Init: path}).openWeights(); err == nil || !strings.Contains(err.Error(), "is a table model") {
		t.Errorf("fine-tuning: %v", err)
	}
	if _, err := LoadModel(path); err == nil || !strings.Contains(err.Error(), "is a table model") {
		t.Errorf("loading: %v", err)
	}
}
