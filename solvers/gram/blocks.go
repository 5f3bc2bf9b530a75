package gram

import (
	"context"
	"fmt"

	"gonum.org/v1/gonum/mat"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/solvers/internal/session"
)

const (
	// blockElements is about the size of a block's points and results, which
	// stay in the host's last cache on their way.
	blockElements = 2 << 20
	// blockWork is about the most pairs times features in a block, which bounds
	// the wait for a cancellation.
	blockWork = 1 << 36
)

// blocks holds all of z on a device, and takes the rows of x there a block at a time.
type blocks struct {
	*session.Session
	x, z   kernels.Tensor
	source mat.Matrix
	rows   int // of source
	centre []float64
}

// newBlocks makes room for the given number of results for each row of x.
func newBlocks(device kernels.Device, x, z mat.Matrix, kind kernels.PairKind, results int) (*blocks, error) {
	rows, features := x.Dims()
	n, others := z.Dims()
	if min(rows, features, n) == 0 {
		return nil, errEmpty
	}
	if features != others {
		return nil, fmt.Errorf("gram: points of %d features cannot be compared with points of %d", features, others)
	}
	b := &blocks{Session: session.New(device), source: x, rows: rows}
	if kind.Radial() {
		b.centre = Centre(z)
	}
	points, err := Points(z, b.centre)
	if err != nil {
		return nil, err
	}
	b.z = session.Upload(b.Session, kernels.F32, n, points.Data)
	size := min(blockRows(rows, features+results, blockElements), blockRows(rows, n*features, blockWork))
	b.x = b.Matrix(kernels.F32, size, features)
	return b, nil
}

// each runs op on each block, and has collect read the results of its rows. The
// last block is filled up with rows of the one before.
func (b *blocks) each(ctx context.Context, op kernels.Op, collect func(first, count int) error) error {
	run, block := b.Compile(op), NewMatrix(b.x.N, b.x.C)
	for first := 0; first < b.rows; first += block.Rows {
		if err := ctx.Err(); err != nil {
			return err
		}
		block.Rows = min(block.Rows, b.rows-first)
		if err := block.fill(b.source, first, b.centre); err != nil {
			return err
		}
		session.Write(b.Session, b.x, block.Data)
		run()
		if err := collect(first, block.Rows); err != nil {
			return fmt.Errorf("gram: %w", err)
		}
	}
	return nil
}
