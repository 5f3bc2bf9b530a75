package series

import (
	"bytes"
	"encoding/json"
	"reflect"
	"strings"
	"testing"

	"github.com/quell/quell/data/table"
)

func featuresOf(t *testing.T, text string, o Options) (*Features, error) {
	parsed, err := table.Parse("log.csv", strings.NewReader(text))
	if err != nil {
		t.Fatal(err)
	}
	return Extract(t.Context(), parsed, o)
}

func TestMostlyBadChannelIsNamed(t *testing.T) {
	const log = "time,a,b\n0,1,2\n1,2,ERR\n2,3,ERR\n3,5,ERR\n"
	for _, o := range []Options{{}, {Ignore: []string{"a"}}} {
		if _, err := featuresOf(t, log, o); err == nil || !strings.Contains(err.Error(), `row 2 (line 3), column "b": "ERR"`) {
			t.Errorf("%+v: %v", o, err)
		}
	}
	f, err := featuresOf(t, log, Options{Keep: []string{"b"}})
	if err != nil || !strings.HasSuffix(f.Notes[0], "carried through: time, b") {
		t.Errorf("kept: %+v, %v", f, err)
	}
}

func TestWindowPassesOverMissingLabels(t *testing.T) {
	f, err := featuresOf(t, "time,a,label\n0,1,NA\n1,2,walk\n2,3,NA\n3,1,-\n4,2,+\n5,4,+\n", Options{Window: 3})
	if err != nil {
		t.Fatal(err)
	}
	if first, second := f.Rows[0].Carried[2], f.Rows[1].Carried[2]; first != "walk" || second != "" {
		t.Errorf("the windows' labels are %q and %q", first, second)
	}

	var text bytes.Buffer
	var read Features
	if err := f.WriteJSON(&text); err != nil {
		t.Fatal(err)
	}
	if err := json.Unmarshal(text.Bytes(), &read); err != nil || !reflect.DeepEqual(&read, f) {
		t.Errorf("%v in %s", err, &text)
	}
}
