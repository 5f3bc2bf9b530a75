package cuda

import "github.com/quell/quell/kernels"

// layout names a packed copy of some weights; src/pack.cu describes it.
type layout struct {
	w          kernels.Tensor
	as         kernels.DType
	transposed bool
	phases     [2]int // of a transposed convolution: its strides
}

// taps returns the rows and columns of taps in one row of the packed matrix.
func (l layout) taps() (rows, cols int) {
	if l.transposed {
		return kernels.CeilDiv(l.w.H, l.phases[0]), kernels.CeilDiv(l.w.W, l.phases[1])
	}
	return l.w.H, l.w.W
}

// extent returns the rows of the packed matrix, and the chunks in one tap and in one row.
func (l layout) extent() (rows, tapChunks, rowChunks int) {
	rows, terms := l.w.N, l.w.C
	if l.transposed {
		rows, terms = l.phases[0]*l.phases[1]*kernels.RoundUp(l.w.C, lanes(l.as)), l.w.N
	}
	tapRows, tapCols := l.taps()
	tapChunks = kernels.CeilDiv(terms, lanes(l.as))
	return rows, tapChunks, tapRows * tapCols * tapChunks
}

// bytes returns the size of the copy: 0 if there are no weights, or the master weights will do.
func (l layout) bytes() int {
	if !l.w.Present() || l.as == kernels.F32 && !l.transposed && l.w.C%lanes(l.as) == 0 {
		return 0
	}
	rows, _, rowChunks := l.extent()
	return rows * rowChunks * chunkBytes
}

type packJob struct {
	W, Packed                     pointer
	FirstBlock                    int32
	Outputs, SizeH, SizeW, Inputs int32
	Transposed, Rows              int32
	RowChunks, TapChunks, TapCols divisor
	Channels, PhaseCols           divisor
	TapRows, PhaseRows            int32
}

// job returns the job that fills packed, and how many blocks it takes.
func (l layout) job(packed pointer, firstBlock int) (packJob, int) {
	rows, tapChunks, rowChunks := l.extent()
	tapRows, tapCols := l.taps()
	job := packJob{
		W: address(l.w), Packed: packed, FirstBlock: int32(firstBlock),
		Outputs: int32(l.w.N), SizeH: int32(l.w.H), SizeW: int32(l.w.W), Inputs: int32(l.w.C),
		Rows: int32(rows), RowChunks: by(rowChunks), TapChunks: by(tapChunks), TapCols: by(tapCols), TapRows: int32(tapRows),
	}
	if !l.transposed {
		return job, kernels.CeilDiv(rows*rowChunks, 4*blockThreads)
	}
	job.Transposed, job.Channels = 1, by(kernels.RoundUp(l.w.C, lanes(l.as)))
	job.PhaseRows, job.PhaseCols = int32(l.phases[0]), by(l.phases[1])
	return job, kernels.CeilDiv(rows, 32) * kernels.CeilDiv(rowChunks, 32)
}

type packParams struct {
	Jobs  pointer
	Count int32
}

// packer fills several packed copies, in one launch for each run of one type.
type packer struct {
	layouts []layout
	ends    []int // of each job's blocks
	table   *buffer
}

// newPacker puts the table of jobs on the card.
func (d *Device) newPacker(layouts []layout, at map[layout]pointer) (p packer, err error) {
	p.layouts = layouts
	jobs, end := make([]packJob, len(layouts)), 0
	for i, l := range layouts {
		var blocks int
		jobs[i], blocks = l.job(at[l], end)
		end += blocks
		p.ends = append(p.ends, end)
	}
	p.table, err = d.constant(kernels.AsBytes(jobs))
	return p, err
}

// launches packs layouts [from, to).
func (p packer) launches(from, to int) (launches []launch) {
	for from < to {
		as, end, blocks := p.layouts[from].as, from, 0
		for ; end < to && p.layouts[end].as == as; end++ {
			blocks = p.ends[end]
		}
		if from > 0 {
			blocks -= p.ends[from-1]
		}
		jobs := p.table.base + pointer(from*p.table.size/len(p.layouts))
		launches = append(launches, onGrid("pack/pack_weights_"+as.String(), blocks, 1, blockThreads, packParams{jobs, int32(end - from)}))
		from = end
	}
	return launches
}
