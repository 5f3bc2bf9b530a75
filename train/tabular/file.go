package tabular

import (
	"encoding/binary"
	"encoding/json"
	"errors"
	"fmt"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"slices"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/semisup"
	"github.com/quell/quell/solvers/svm"
)

// Version is the format that [Model.Save] writes, and the newest that [Load] reads.
const Version = 1

// A model file is a checkpoint file whose state is a header, and whose blocks
// are little-endian arrays. The block named first is the mark of a table model,
// so that IsModel reads only the start of a file.
const (
	markBlock  = "!mark"
	mark       = "quell table model"
	markOffset = 12 // a checkpoint's magic and version
)

type header struct {
	Version int      `json:"version"`
	Method  Method   `json:"method"`
	Inputs  []Input  `json:"inputs"`
	Targets []string `json:"targets"`
	Classes []string `json:"classes,omitempty"`

	InputScaling  scaling       `json:"input_scaling,omitzero"`
	TargetScaling scaling       `json:"target_scaling,omitzero"`
	Kernels       []gram.Kernel `json:"kernels,omitempty"`
	Bias          []float64     `json:"bias,omitempty"`
	Counts        []int         `json:"vectors_by_class,omitempty"`
	Sizes         []int         `json:"rows_by_class,omitempty"`

	FewLabels *semisup.Model `json:"few_labels,omitempty"` // less its arrays
}

// IsModel reports whether path is a file that [Model.Save] wrote, intact or not.
func IsModel(path string) bool {
	start, err := checkpoints.ReadStart(path, markOffset+len(mark))
	return err == nil && len(start) > markOffset && string(start[markOffset:]) == mark
}

// CheckPath returns the error with which [Model.Save] would refuse path,
// so that a command can fail before its work.
func CheckPath(path string) error {
	info, err := os.Stat(path)
	switch {
	case err != nil && !errors.Is(err, fs.ErrNotExist):
		return err
	case err != nil, IsModel(path), info.Mode().IsRegular() && info.Size() == 0:
		return checkpoints.CheckWritable(path)
	}
	return fmt.Errorf("%s exists and is not a table model, so it is left alone: give --out another file name", path)
}

func block[T float32 | float64 | uint64 | byte](values []T) func(io.Writer) error {
	return func(w io.Writer) error { return binary.Write(w, binary.LittleEndian, values) }
}

// Save writes the model to a file, atomically. It replaces an earlier table model, and nothing else.
func (m *Model) Save(path string) error {
	if err := CheckPath(path); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(path), 0o777); err != nil {
		return err
	}
	h := header{Version: Version, Method: m.Method, Inputs: m.Inputs, Targets: m.Targets, Classes: m.Classes, InputScaling: m.inputs, TargetScaling: m.targets}
	blocks := map[string]func(io.Writer) error{markBlock: block([]byte(mark)), "rows": block(m.prints), "errors": block(slices.Concat(m.misses...))}
	switch m.Method {
	case SVR:
		h.Kernels, h.Bias = m.svr.Kernels, m.svr.Bias
	case SVM:
		h.Kernels, h.Bias, h.Counts, h.Sizes = []gram.Kernel{m.svc.Kernel}, m.svc.Bias, m.svc.Counts, m.svc.Sizes
	case Semisup:
		few := *m.few
		blocks["vectors"], blocks["coefficients"] = block(few.Points), block(few.Coefficients)
		few.Points, few.Coefficients, h.FewLabels = nil, nil, &few
	}
	if m.few == nil {
		if vectors, coefficients := m.support(); *vectors != nil {
			blocks["vectors"], blocks["coefficients"] = block(mat.DenseCopyOf(*vectors).RawMatrix().Data), block(mat.DenseCopyOf(*coefficients).RawMatrix().Data)
		}
	}
	return checkpoints.WriteFile(path, checkpoints.Draft{State: h, Blocks: blocks}.Encode)
}

// Load reads a model file.
func Load(path string) (*Model, error) {
	c, err := checkpoints.Read(path)
	if errors.Is(err, checkpoints.ErrDamaged) {
		return nil, fmt.Errorf("%s is damaged, or is no table model: copy it again, or fit it again", path)
	} else if err != nil {
		return nil, err
	}
	m, err := decode(c)
	if err != nil {
		return nil, fmt.Errorf("%s: %w", path, err)
	}
	return m, nil
}

func array[T float32 | float64 | uint64](block []byte) []T {
	values := make([]T, len(block)/binary.Size(T(0)))
	_, _ = binary.Decode(block, binary.LittleEndian, values) // the block is long enough
	return values
}

var errInconsistent = errors.New("the parts of the model do not fit together: fit it again")

// matrix reads a block of so many columns; an empty block is nil.
func matrix(block []byte, columns int) (*mat.Dense, error) {
	values := array[float64](block)
	if len(values) == 0 {
		return nil, nil
	} else if columns < 1 || len(values)%columns != 0 {
		return nil, errInconsistent
	}
	return mat.NewDense(len(values)/columns, columns, values), nil
}

func decode(c checkpoints.Checkpoint) (*Model, error) {
	var h header
	err := json.Unmarshal(c.State, &h) // it fills what it can
	switch {
	case string(c.Blocks[markBlock]) != mark:
		return nil, errors.New("this is not a table model: give a file that quell fit wrote")
	case h.Version > Version:
		return nil, fmt.Errorf("the model has format %d, and this release reads up to %d: upgrade Quell", h.Version, Version)
	case err != nil:
		return nil, err
	}
	m := &Model{Method: h.Method, Inputs: h.Inputs, Targets: h.Targets, Classes: h.Classes, inputs: h.InputScaling, targets: h.TargetScaling, prints: array[uint64](c.Blocks["rows"])}
	features, targets, sizes := width(m.Inputs), len(m.Targets), array[float64](c.Blocks["errors"])
	if features == 0 || targets == 0 || len(sizes)%targets != 0 || (m.Method == SVR) != (len(m.Classes) == 0) || m.Method != SVR && targets > 1 {
		return nil, errInconsistent
	}
	if len(sizes) > 0 {
		m.misses = slices.Collect(slices.Chunk(sizes, len(sizes)/targets))
	}
	if m.Method == Semisup && h.FewLabels != nil {
		m.few = h.FewLabels
		m.few.Points, m.few.Coefficients = array[float32](c.Blocks["vectors"]), array[float32](c.Blocks["coefficients"])
		if m.few.Classes != len(m.Classes) {
			return nil, errInconsistent
		}
		return m, m.few.Validate()
	}

	columns := targets
	if m.Method == SVM {
		columns = len(m.Classes) - 1
	}
	vectors, badVectors := matrix(c.Blocks["vectors"], features)
	coefficients, badCoefficients := matrix(c.Blocks["coefficients"], columns)
	switch {
	case badVectors != nil, badCoefficients != nil, !m.inputs.covers(features):
	case m.Method == SVR && m.targets.covers(targets) && len(h.Bias) == targets:
		m.svr = &svm.SVR{Vectors: vectors, Coef: coefficients, Bias: h.Bias, Kernels: h.Kernels}
		return m, m.svr.Validate()
	case m.Method == SVM && len(h.Kernels) == 1 && len(h.Counts) == len(m.Classes):
		m.svc = &svm.SVC{Vectors: vectors, Coef: coefficients, Bias: h.Bias, Kernel: h.Kernels[0], Counts: h.Counts, Sizes: h.Sizes}
		return m, m.svc.Validate()
	}
	return nil, errInconsistent
}
