package cpu

import (
	"unsafe"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cpu/internal/micro"
)

// packWeights lays out the panels, and adds the stage that fills them.
func (d *direct) packWeights(p *planner) {
	stride, bytes := 4*d.panel, 0
	for panel := range (span{0, d.columns}).by(d.panel).each {
		first, last := panel.from/d.y.C, (panel.to-1)/d.y.C
		down, across := span{first / d.cols.phases, last/d.cols.phases + 1}, span{0, d.cols.phases}
		if down.len() == 1 {
			across = span{first % d.cols.phases, last%d.cols.phases + 1}
		}
		w := window{rows: d.rows.reach(down), cols: d.cols.reach(across), offset: bytes}
		w.segment = kernels.CeilDiv(w.cols.len()*d.x.C*d.x.size, 4)
		d.windows = append(d.windows, w)
		bytes += p.vectors(w.rows.len()*w.segment) * stride
	}
	// Large layers have whole words of inputs and one phase to a panel. Their
	// weights go from memory to their places in one pass.
	plain := d.x.C*d.x.size%4 == 0 && (d.columns == d.y.C || d.transposed && d.cols.step == 1 && d.y.C%d.panel == 0)
	switch {
	case plain && d.transposed:
		inputs := atMost(d.x.C, 2, max(8, grain/(4*d.Rows.Size*d.Cols.Size*d.y.C)))
		d.packed = p.pack(bytes, inputs.parts, func(w *worker, i int) { d.packInputs(w, inputs.part(i)) })
	case plain:
		d.unpaired = p.slot(p.set.Lanes * padded(4*turnedWords))
		d.packed = p.pack(bytes, len(d.windows), d.packOutputs)
	default:
		if !d.transposed {
			d.turned = p.slot(p.vectors(d.Cols.Size*d.x.C) * stride)
		}
		if d.dtype == kernels.BF16 {
			d.unpaired = p.slot((d.cols.taps*d.x.C + 1) * stride)
		}
		d.packed = p.pack(bytes, len(d.windows)*d.rows.taps, d.packSegment)
	}
}

// packInputs packs some inputs of a transposed convolution, whose outputs lie
// side by side already.
func (d *direct) packInputs(w *worker, inputs span) {
	stride, next := 4*d.panel, 4*d.Rows.Size*d.Cols.Size*d.y.C
	for i := range d.windows {
		window, phase, output := &d.windows[i], i*d.panel/d.y.C, i*d.panel%d.y.C
		for tap := range window.rows.len() * window.cols.len() {
			r, _ := d.rows.weight(phase/d.cols.phases, window.rows.from+tap/window.cols.len())
			s, _ := d.cols.weight(phase%d.cols.phases, window.cols.from+tap%window.cols.len())
			src := d.weights.ptr(inputs.from*next + 4*((r*d.Cols.Size+s)*d.y.C+output))
			dst := d.packed.ptr(window.offset + (tap*d.x.C+inputs.from)*d.x.size*d.panel)
			if d.dtype == kernels.BF16 {
				w.pair(dst, src, inputs.len()/2, stride, next)
			} else {
				w.move(micro.Strided{At: dst, Stride: stride}, micro.Strided{At: src, Stride: next}, d.dtype, d.dtype, inputs.len(), min(d.panel, d.y.C-output))
			}
		}
	}
}

// turnedWords is how much of each output's weights is rounded at a time.
const turnedWords = 512

// packOutputs transposes the weights of one panel of a convolution.
func (d *direct) packOutputs(w *worker, panel int) {
	stride, length, perWord := 4*d.panel, d.Rows.Size*d.Cols.Size*d.x.C, 4/d.x.size
	for outputs := range (span{panel * d.panel, min((panel+1)*d.panel, d.y.C)}).by(w.set.Lanes).each {
		for words := range (span{0, length / perWord}).by(turnedWords).each {
			src := micro.Strided{At: d.weights.ptr(4 * (outputs.from*length + words.from*perWord)), Stride: 4 * length}
			if d.dtype == kernels.BF16 {
				rounded := w.strided(d.unpaired, 0, padded(4*turnedWords))
				w.move(rounded, src, kernels.BF16, kernels.F32, outputs.len(), words.len()*perWord)
				src = rounded
			}
			dst := d.packed.ptr(d.windows[panel].offset + words.from*stride + 4*(outputs.from%d.panel))
			w.transpose(micro.Strided{At: dst, Stride: stride}, src, outputs.len(), words.len())
		}
	}
}

// packSegment packs one row of taps of one panel, of any layer.
func (d *direct) packSegment(w *worker, i int) {
	window, row := &d.windows[i/d.rows.taps], i%d.rows.taps
	if row < window.rows.from || row >= window.rows.to || window.segment == 0 {
		return
	}
	first, stride := i/d.rows.taps*d.panel, 4*d.panel
	packed := d.packed.ptr(window.offset + (row-window.rows.from)*window.segment*stride)
	dst := packed
	if d.dtype == kernels.BF16 {
		dst = w.ptr(d.unpaired, 0)
	}
	zero(dst, window.segment*4/d.dtype.Size()*stride)
	panel := span{first, min(first+d.panel, d.columns)}
	for phase := first / d.y.C; phase*d.y.C < panel.to; phase++ {
		outputs := panel.share(phase, d.y.C)
		r, ok := d.rows.weight(phase/d.cols.phases, row)
		if !ok {
			continue
		}
		src := d.weightRow(w, r, outputs)
		for tap := range window.cols.len() {
			if s, ok := d.cols.weight(phase%d.cols.phases, window.cols.from+tap); ok {
				to := unsafe.Add(dst, tap*d.x.C*stride+4*(phase*d.y.C+outputs.from-first))
				w.move(micro.Strided{At: to, Stride: stride}, micro.Strided{At: unsafe.Add(src.At, s*src.Col), Stride: src.Next},
					kernels.F32, kernels.F32, d.x.C, outputs.len())
			}
		}
	}
	if d.dtype == kernels.BF16 {
		w.pair(packed, dst, window.segment, stride, stride)
	}
}

// weightRow returns row r of the weights with some outputs side by side. Col
// leads to the next tap and Next to the next input.
func (d *direct) weightRow(w *worker, r int, outputs span) micro.Grid {
	if d.transposed {
		row := 4 * d.Cols.Size * d.y.C
		return micro.Grid{At: d.weights.ptr(r*row + 4*outputs.from), Col: 4 * d.y.C, Next: d.Rows.Size * row}
	}
	row, turned := d.Cols.Size*d.x.C, w.strided(d.turned, 0, 4*d.panel)
	w.transpose(turned, micro.Strided{At: d.weights.ptr(4 * (outputs.from*d.Rows.Size + r) * row), Stride: 4 * d.Rows.Size * row}, outputs.len(), row)
	return micro.Grid{At: turned.At, Col: d.x.C * turned.Stride, Next: turned.Stride}
}
