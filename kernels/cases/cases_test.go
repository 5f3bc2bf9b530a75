package cases

import (
	"math"
	"os"
	"path/filepath"
	"reflect"
	"regexp"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/reference"
)

var dtypes = []kernels.DType{kernels.F32, kernels.BF16}

func ordinary() []Case { return slices.DeleteFunc(All(), func(c Case) bool { return c.Large }) }

func TestNames(t *testing.T) {
	seen := map[string]bool{}
	for _, c := range All() {
		if seen[c.Name] || strings.ContainsAny(c.Name, " \t") {
			t.Errorf("name %q is repeated or has a space", c.Name)
		}
		seen[c.Name] = true
	}
}

// aligned is the reference with another alignment.
type aligned struct {
	kernels.Device
	align int
}

func (d aligned) Info() kernels.Info {
	info := d.Device.Info()
	info.Align = d.align
	return info
}

// An error of exactly zero shows that a case's values do not depend on the layout.
func TestReferencePassesAtAnotherAlignment(t *testing.T) {
	device := aligned{reference.New(), 32}
	for _, c := range ordinary() {
		for _, dtype := range dtypes {
			if kernels.WorkOf(c.Build(newMaker(c, dtype, 4))).FLOP > 10e6 {
				continue
			}
			if relative, err := Check(device, c, dtype); err != nil || relative != 0 {
				t.Errorf("%s: relative error %g, %v", c.Name, relative, err)
			}
		}
	}
	if used := device.Memory().Used; used != 0 {
		t.Errorf("%d bytes are still allocated", used)
	}
}

func TestOperandsKeepTheContract(t *testing.T) {
	const align = 64
	for _, c := range ordinary() {
		op := c.Build(newMaker(c, kernels.BF16, align))
		for _, operand := range kernels.Operands(op) {
			x := *operand.Tensor
			ok := x.Offset%denseAlign == 0 && x.Stride == x.C
			if x.Type == kernels.BF16 {
				ok = x.Offset%align == 0 && 2*x.Stride%align == 0 || strings.Contains(c.Name, "unaligned")
			}
			if !ok || x.Len() == 0 {
				t.Errorf("%s: %s is %v at offset %d with stride %d", c.Name, operand.Name, x.Shape, x.Offset, x.Stride)
			}
			poisoned := slices.ContainsFunc(contents(x), math.IsNaN)
			if operand.Read && poisoned && !strings.HasSuffix(c.Name, "/nan") {
				t.Errorf("%s: input %s holds NaN", c.Name, operand.Name)
			}
		}
	}
}

func TestListCoversEveryOperandWithinItsBudget(t *testing.T) {
	flop, ops, present := 0, map[string]reflect.Type{}, map[string]bool{}
	for _, c := range ordinary() {
		op := c.Build(newMaker(c, kernels.F32, 4))
		flop += kernels.WorkOf(op).FLOP
		ops[kernels.Name(op)] = reflect.TypeOf(op).Elem()
		for _, operand := range kernels.Operands(op) {
			present[kernels.Name(op)+"."+operand.Name] = true
		}
	}
	if flop > 2.2e9 {
		t.Errorf("ordinary cases hold %d FLOP, too much for an emulator", flop)
	}
	for _, name := range opNames(t) {
		if ops[name] == nil {
			t.Errorf("%s has no case", name)
			continue
		}
		for _, field := range reflect.VisibleFields(ops[name]) {
			if field.Tag.Get("use") != "" && !present[name+"."+field.Name] {
				t.Errorf("no case gives %s.%s", name, field.Name)
			}
		}
	}
	t.Logf("%d ordinary cases, %d FLOP; %d in all", len(ordinary()), flop, len(All()))
}

// opNames reads the names of all ops from the source of package kernels.
func opNames(t *testing.T) []string {
	t.Helper()
	files, err := filepath.Glob("../*.go")
	if err != nil {
		t.Fatal(err)
	}
	var names []string
	for _, file := range files {
		source, err := os.ReadFile(file)
		if err != nil {
			t.Fatal(err)
		}
		for _, match := range regexp.MustCompile(`func \(\*(\w+)\) op\(\)`).FindAllSubmatch(source, -1) {
			names = append(names, string(match[1]))
		}
	}
	if len(names) == 0 {
		t.Fatal("found no ops")
	}
	return names
}

func TestTime(t *testing.T) {
	timing, err := Time(reference.New(), Layer{shape(1, 4, 5, 3), 2, same(3), 0}.Conv(), kernels.F32)
	if want := 2 * 4 * 5 * 2 * 9 * 3; err != nil || timing.Duration <= 0 || timing.FLOP != want {
		t.Errorf("Time = %+v, %v; want a duration and %d FLOP", timing, err, want)
	}
}
