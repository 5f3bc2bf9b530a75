// Package session keeps the tensors and programs of one piece of work on a
// device, so that they are released together and errors are checked once.
package session

import (
	"github.com/quell/quell/kernels"
)

// MaxElements is the most that a tensor may hold on every device.
const MaxElements = 1<<31 - 1<<24

// Session does nothing more after its first error, which Read and Err return.
type Session struct {
	device   kernels.Device
	buffers  []kernels.Buffer
	programs []kernels.Program
	err      error
}

// New starts a session.
func New(device kernels.Device) *Session { return &Session{device: device} }

// Err returns the first error.
func (s *Session) Err() error { return s.err }

// Matrix allocates a matrix of zeros.
func (s *Session) Matrix(t kernels.DType, rows, cols int) kernels.Tensor {
	var buffer kernels.Buffer
	if s.err == nil {
		if buffer, s.err = s.device.Alloc(rows * cols * t.Size()); s.err == nil {
			s.buffers = append(s.buffers, buffer)
		}
	}
	return kernels.Dense(buffer, 0, t, kernels.Matrix(rows, cols))
}

// Vector allocates a row of zeros.
func (s *Session) Vector(t kernels.DType, n int) kernels.Tensor { return s.Matrix(t, 1, n) }

// Upload allocates a matrix of the given rows that holds values, which are of type t.
func Upload[T any](s *Session, t kernels.DType, rows int, values []T) kernels.Tensor {
	matrix := s.Matrix(t, rows, len(values)/rows)
	Write(s, matrix, values)
	return matrix
}

// Write copies values to the start of t.
func Write[T any](s *Session, t kernels.Tensor, values []T) {
	if s.err == nil {
		s.err = s.device.Write(t.Buffer, t.Offset, kernels.AsBytes(values))
	}
}

// Read fills values from the start of t.
func Read[T any](s *Session, values []T, t kernels.Tensor) error {
	if s.err == nil {
		s.err = s.device.Read(kernels.AsBytes(values), t.Buffer, t.Offset)
	}
	return s.err
}

// Compile returns a function that runs ops.
func (s *Session) Compile(ops ...kernels.Op) (run func()) {
	var program kernels.Program
	if s.err == nil {
		if program, s.err = s.device.Compile(ops); s.err == nil {
			s.programs = append(s.programs, program)
		}
	}
	return func() {
		if s.err == nil {
			s.err = program.Run(true)
		}
	}
}

// Close releases the programs and tensors.
func (s *Session) Close() {
	for _, program := range s.programs {
		program.Close()
	}
	for _, buffer := range s.buffers {
		buffer.Free()
	}
	s.programs, s.buffers = nil, nil
}
