package devices

import (
	"errors"
	"fmt"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
)

type fakeDevice struct {
	kernels.Device
	id string
}

func (d fakeDevice) Info() kernels.Info { return kernels.Info{ID: d.id, Name: "fake", ISA: "go"} }
func (fakeDevice) Close() error         { return nil }

// fakeMachine has a GPU for each state: "good", "old" (listed with a problem) or
// "busy" (fails only when opened).
func fakeMachine(states ...string) machine {
	return machine{
		gpus: func() (gpus []Found, err error) {
			for i, state := range states {
				gpus = append(gpus, Found{ID: fmt.Sprint("cuda:", i), Name: "card"})
				if state == "old" {
					gpus[i].Problem = state
				}
			}
			return gpus, nil
		},
		openGPU: func(ordinal int, log func(string)) (kernels.Device, error) {
			log("opening")
			if ordinal >= len(states) {
				return nil, errors.New("no such GPU")
			}
			if states[ordinal] != "good" {
				return nil, errors.New(states[ordinal])
			}
			return fakeDevice{id: fmt.Sprint("cuda:", ordinal)}, nil
		},
		openCPU: func() (kernels.Device, error) { return fakeDevice{id: "cpu"}, nil },
	}
}

func driverless() machine {
	m := fakeMachine()
	m.gpus = func() ([]Found, error) { return nil, errors.New("no driver") }
	return m
}

func TestOpen(t *testing.T) {
	for _, test := range []struct {
		machine  machine
		spec     string
		id, says string // no id means an error
	}{
		{fakeMachine("good", "good"), "auto", "cuda:0", "the first usable GPU"},
		{fakeMachine("good"), "", "cuda:0", "the first usable GPU"},
		{fakeMachine("old", "busy", "good"), "auto", "cuda:2", "cuda:0 (card): old; cuda:1 (card): busy"},
		{fakeMachine("busy"), "auto", "cpu", "no usable GPU: cuda:0 (card): busy"},
		{fakeMachine(), "auto", "cpu", "found no GPU"},
		{driverless(), "auto", "cpu", "no driver"},
		{fakeMachine("good"), "cpu", "cpu", "as requested"},
		{fakeMachine("old", "good"), "cuda", "cuda:1", "the first usable GPU"},
		{fakeMachine("good", "good"), "cuda:1", "cuda:1", "as requested"},
		{driverless(), "cuda", "", "no driver"},
		{fakeMachine("old"), "cuda", "", "old"},
		{fakeMachine("busy", "good"), "cuda:0", "", "busy"},
		{fakeMachine("good"), "cuda:1", "", "no such GPU"},
		{fakeMachine("good"), "cuda:-1", "", "use auto, cpu, cuda or cuda:N"},
		{fakeMachine("good"), "cuda:", "", "unknown device"},
		{fakeMachine("good"), "0", "", "unknown device"},
	} {
		device, says, err := test.machine.open(test.spec, nil)
		var id string
		if err != nil {
			says = err.Error()
		} else {
			id = device.Info().ID
		}
		if id != test.id || !strings.Contains(says, test.says) {
			t.Errorf("%q gave device %q and %q; want %q and %q", test.spec, id, says, test.id, test.says)
		}
	}
}

func TestList(t *testing.T) {
	cpu := Found{ID: "cpu", Name: "fake", ISA: "go"}
	if got, want := driverless().list(), []Found{{ID: "cuda", Problem: "no driver"}, cpu}; !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
	want := []Found{{ID: "cuda:0", Name: "card", Problem: "old"}, {ID: "cuda:1", Name: "card"}, cpu}
	if got := fakeMachine("old", "good").list(); !slices.Equal(got, want) {
		t.Errorf("got %+v, want %+v", got, want)
	}
}
