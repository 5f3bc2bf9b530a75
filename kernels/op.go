package kernels

import "reflect"

// Op is a pointer to one of this package's operation structs. Each Tensor field
// is tagged with how the op uses it: "in", "out" (every element is written) or
// "inout".
type Op interface{ op() }

// Operand is a tensor field of an op.
type Operand struct {
	Name          string
	Tensor        *Tensor // points into the op
	Read, Written bool
}

// Name returns the name of op's type.
func Name(op Op) string { return reflect.TypeOf(op).Elem().Name() }

// Operands lists the tensors present in op, in the order of its fields.
func Operands(op Op) []Operand {
	var operands []Operand
	value := reflect.ValueOf(op).Elem()
	for _, field := range reflect.VisibleFields(value.Type()) {
		use, ok := field.Tag.Lookup("use")
		if !ok {
			continue
		}
		if t := value.FieldByIndex(field.Index).Addr().Interface().(*Tensor); t.Present() {
			operands = append(operands, Operand{Name: field.Name, Tensor: t, Read: use != "out", Written: use != "in"})
		}
	}
	return operands
}

// Clone returns a copy of op, whose operands can be changed on their own.
func Clone(op Op) Op {
	clone := reflect.New(reflect.TypeOf(op).Elem())
	clone.Elem().Set(reflect.ValueOf(op).Elem())
	return clone.Interface().(Op)
}

// Work is what an op must do at the least.
type Work struct {
	FLOP  int // of a direct convolution or a matrix product; 0 for the other ops
	Bytes int // each operand read once, written once, or both
}

// WorkOf counts op's arithmetic and memory traffic.
func WorkOf(op Op) Work {
	var work Work
	switch op := op.(type) {
	case *Conv:
		work.FLOP = 2 * op.Y.Pixels() * op.W.Len()
	case *ConvTranspose:
		work.FLOP = 2 * op.X.Pixels() * op.W.Len()
	case *ConvWeightGrad:
		work.FLOP = 2 * op.DY.Pixels() * op.DW.Len()
	case *Pairwise:
		work.FLOP = 2 * op.Most(op.X) * op.Z.Len()
	case *KernelProduct:
		work.FLOP = 2 * op.Most(op.X) * (op.Z.Len() + op.Y.Len())
	case *Nearest:
		work.FLOP = 2 * op.X.N * op.Z.Len()
	}
	for _, operand := range Operands(op) {
		bytes := operand.Tensor.Len() * operand.Tensor.Type.Size()
		if operand.Read && operand.Written {
			bytes *= 2
		}
		work.Bytes += bytes
	}
	return work
}

// Epilogue is the work fused onto the end of an op. Each value v on its way to
// the output becomes, in this order:
//
//	v += Add[i]
//	v = max(v, 0)           if ReLU
//	v = min(v, Ceiling)     if ReLU, and Ceiling > 0
//	v = 0                   where Gate[i] <= 0
//	v = 0                   where Gate[i] >= Ceiling, if Ceiling > 0
//
// Add joins gradients and Gate is ReLU's backward pass. Both are optional
// activations of the output's shape. A Ceiling of 6 turns ReLU into ReLU6.
type Epilogue struct {
	Add     Tensor `use:"in"`
	ReLU    bool
	Gate    Tensor `use:"in"`
	Ceiling float32
}

// Copy moves X to Y through an epilogue; it is also the sum, ReLU and ReLU's
// gradient where those have no op to fuse with. X and Y agree in N and C. Rows
// and columns that only X has are dropped, and those that only Y has read as
// zero. Its operands need no alignment beyond their element size.
type Copy struct {
	X Tensor `use:"in"`
	Y Tensor `use:"out"`
	Epilogue
}

// Dropout zeroes each element with probability P and divides the rest by 1-P.
// The same op on a gradient is its backward pass. With e = (h·W + w)·C + c,
// element e of sample n is kept when
//
//	Philox(Step.Key, {e/4, Step.FirstSample + n, Step.Index, Purpose})[e%4] >= Threshold()
type Dropout struct {
	X       Tensor  `use:"in"`
	Step    Tensor  `use:"in"` // the bytes of one [Step]
	Y       Tensor  `use:"out"`
	P       float32 // in [0, 1)
	Purpose uint32  // tells one layer's masks from another's
	Epilogue
}

// Threshold returns P on the scale of a random word.
func (d *Dropout) Threshold() uint32 { return uint32(float64(d.P) * (1 << 32)) }

func (*Copy) op()    {}
func (*Dropout) op() {}
