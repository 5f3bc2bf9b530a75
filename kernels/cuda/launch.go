package cuda

import (
	"cmp"
	"embed"
	"fmt"
	"strings"

	"github.com/quell/quell/kernels"
	"github.com/quell/quell/kernels/cuda/driver"
)

//go:embed fatbin/*.fatbin
var fatbins embed.FS

// blockThreads is the size of a block in the kernels that do not multiply matrices.
const blockThreads = 256

// launch is one run of a kernel.
type launch struct {
	kernel  string // the source file and the function: "pool/pool_grad_fp32"
	blocks  [2]int
	threads int
	shared  int // bytes of dynamic shared memory
	params  []byte
	// alone, if set, replaces blocks[0] outside a graph, where nothing runs beside the launch.
	alone int
}

// onGrid returns a launch of rows rows of across blocks.
func onGrid[P any](kernel string, across, rows, threads int, params P) launch {
	return launch{kernel: kernel, blocks: [2]int{across, rows}, threads: threads, params: kernels.AsBytes([]P{params})}
}

// forEach returns a launch with a thread for each of count items.
func forEach[P any](kernel string, count int, params P) launch {
	return onGrid(kernel, kernels.CeilDiv(count, blockThreads), 1, blockThreads, params)
}

// typed names the version of a kernel for t's type.
func typed(kernel string, t kernels.Tensor) string { return kernel + "_" + t.Type.String() }

// function is a loaded kernel.
type function struct {
	driver.Function
	shared int // the most dynamic shared memory that it may have
}

// resolve finds l's kernel, loading its file on first use.
func (d *Device) resolve(l launch) (*driver.Launch, error) {
	f, ok := d.functions[l.kernel]
	if !ok {
		file, name, _ := strings.Cut(l.kernel, "/")
		module, err := d.module(file)
		if err != nil {
			return nil, err
		}
		if f.Function, err = module.Function(name); err != nil {
			return nil, fmt.Errorf("kernel %s: %w", l.kernel, err)
		}
	}
	if l.shared > f.shared {
		if err := f.SetMaxShared(l.shared); err != nil {
			return nil, fmt.Errorf("kernel %s: %w", l.kernel, err)
		}
		f.shared = l.shared
	}
	d.functions[l.kernel] = f
	return &driver.Launch{
		Func: f.Function, Grid: [3]int{l.blocks[0], l.blocks[1], 1}, Block: [3]int{l.threads, 1, 1},
		Shared: l.shared, Params: l.params,
	}, nil
}

func (d *Device) module(file string) (driver.Module, error) {
	if module, ok := d.modules[file]; ok {
		return module, nil
	}
	image, err := fatbins.ReadFile("fatbin/" + file + ".fatbin")
	if err != nil {
		return 0, err
	}
	module, err := driver.LoadModule(image)
	if err != nil {
		return 0, fmt.Errorf("loading the %s kernels on %s: %w", file, d.card.Name, err)
	}
	d.modules[file] = module
	return module, nil
}

// enqueue runs launches one after another.
func (d *Device) enqueue(launches ...launch) error {
	for _, l := range launches {
		l.blocks[0] = cmp.Or(l.alone, l.blocks[0])
		resolved, err := d.resolve(l)
		if err != nil {
			return err
		}
		if err := d.stream.Launch(resolved); err != nil {
			return fmt.Errorf("kernel %s: %w", l.kernel, err)
		}
	}
	return nil
}
