package standin

import (
	"context"
	"crypto/sha256"
	"embed"
	"errors"
	"fmt"
	"io/fs"
	"maps"
	"os"
	"os/exec"
	"path"
	"path/filepath"
	"regexp"
	"runtime"
	"slices"
	"strings"

	"github.com/gofrs/flock"
	"golang.org/x/sync/errgroup"
	"golang.org/x/sys/cpu"
)

//go:embed src
var embedded embed.FS

// ErrUnavailable is wrapped by the error of a machine that cannot build or run the stand-in.
var ErrUnavailable = errors.New("the CUDA stand-in is unavailable")

const libraryName = "libcuda.so.1"

const commonFlags = "-std=c++20 -O2 -march=x86-64-v3 -fPIC -fno-plt -fvisibility=hidden -fno-strict-aliasing"

// The sanitizers turn every access into a call that src/runtime/access.cc answers.
const kernelFlags = "-g1 -fno-exceptions -fno-gnu-unique -fno-math-errno -Wno-psabi -Werror=return-type " +
	"-fsanitize=kernel-address,alignment,bounds,integer-divide-by-zero " +
	"-fno-sanitize-recover=alignment,bounds,integer-divide-by-zero " +
	"--param=asan-instrumentation-with-call-threshold=0 --param=asan-stack=0 --param=asan-globals=0"

// files holds sources by their slash-separated names.
type files map[string][]byte

func readFiles(folder fs.FS, patterns ...string) (files, error) {
	read := files{}
	for _, pattern := range patterns {
		names, err := fs.Glob(folder, pattern)
		if err != nil {
			return nil, err
		}
		for _, name := range names {
			if read[name], err = fs.ReadFile(folder, name); err != nil {
				return nil, err
			}
		}
	}
	return read, nil
}

var include = regexp.MustCompile(`(?m)^\s*#\s*include\s+"([^"]+)"`)

// unroll matches nvcc's request to unroll a loop fully. Passing it on to g++ keeps
// arrays in registers, where no access needs a check. A file that uses the tensor
// cores would only compile slowly, since their emulation needs its arrays in memory.
var (
	unroll      = regexp.MustCompile(`(?m)(#pragma |_Pragma\(")unroll("|$)`)
	tensorCores = regexp.MustCompile(`\b(mma\(|wgmma<)`)
)

// collect adds a file to needed, with those that it includes.
func (f files) collect(name string, needed files) {
	text, exists := f[name]
	if _, seen := needed[name]; seen || !exists {
		return
	}
	needed[name] = text
	for _, match := range include.FindAllSubmatch(text, -1) {
		f.collect(path.Join(path.Dir(name), string(match[1])), needed)
	}
}

// target is a shared library, and the arguments of the runs of g++ that make it.
type target struct {
	name     string
	sources  files
	commands []string
}

// runtimeTarget is the driver itself, which is one translation unit because
// that compiles several times faster.
func runtimeTarget(own files) target {
	t := target{name: libraryName, sources: files{}}
	command := commonFlags + " -fno-semantic-interposition -shared -Wl,-soname," + libraryName + " -o " + libraryName
	for _, name := range slices.Sorted(maps.Keys(own)) {
		if path.Dir(name) == "src/runtime" && path.Ext(name) == ".cc" {
			own.collect(name, t.sources)
			command += " -include " + name
		}
	}
	t.commands = []string{command + " -x c++ /dev/null"}
	return t
}

// ncclTarget is the stand-in for NCCL, which finds the driver when it is used.
func ncclTarget(own files) target {
	const name, source = "libnccl.so.2", "src/nccl/nccl.cc"
	return target{name: name, sources: files{source: own[source]}, commands: []string{
		commonFlags + " -shared -Wl,-soname," + name + " -o " + name + " " + source + " -ldl -lrt",
	}}
}

// kernelTargets has a library for each .cu file in the folder, with the twin in
// the place of its ptx.cuh. A file that includes other .cu files is left out.
func kernelTargets(own files, folder string) ([]target, error) {
	if folder == "" {
		return nil, nil
	}
	all, err := readFiles(os.DirFS(folder), "*.cu", "*.cuh", "*.h")
	if err != nil {
		return nil, err
	}
	for name, text := range own {
		if header, ok := strings.CutPrefix(name, "src/include/"); ok {
			all[header] = text
		}
	}
	var targets []target
	for _, name := range slices.Sorted(maps.Keys(all)) {
		if path.Ext(name) != ".cu" || strings.Contains(string(all[name]), `.cu"`) {
			continue
		}
		t := target{name: name + ".so", sources: files{}, commands: []string{
			commonFlags + " " + kernelFlags + " -c -o kernels.o -x c++ " + name,
			"-shared -nostartfiles -o " + name + ".so kernels.o",
		}}
		all.collect(name, t.sources)
		if !tensorCores.Match(all[name]) {
			for source, text := range t.sources {
				t.sources[source] = unroll.ReplaceAll(text, []byte("${1}GCC unroll 128$2"))
			}
		}
		targets = append(targets, t)
	}
	if len(targets) == 0 {
		return nil, fmt.Errorf("no .cu file in %s", folder)
	}
	return targets, nil
}

// make returns the path of the library, in a folder of the cache that is named
// after everything that goes into it.
func (t target) make(ctx context.Context, cache string, compiler []byte) (string, error) {
	key := sha256.Sum256(fmt.Appendf(nil, "%q %q %q", compiler, t.commands, t.sources))
	folder := filepath.Join(cache, fmt.Sprintf("%x", key[:12]))
	library := filepath.Join(folder, t.name)
	if err := os.MkdirAll(folder, 0o750); err != nil {
		return "", err
	}
	// Tests of several packages build at once.
	lock := flock.New(filepath.Join(folder, "lock"))
	if err := lock.Lock(); err != nil {
		return "", err
	}
	defer func() { _ = lock.Unlock() }()
	if _, err := os.Stat(library); err == nil {
		return library, nil
	}

	work := filepath.Join(folder, "work")
	defer func() { _ = os.RemoveAll(work) }()
	for name, text := range t.sources {
		file := filepath.Join(work, name)
		if err := errors.Join(os.MkdirAll(filepath.Dir(file), 0o750), os.WriteFile(file, text, 0o600)); err != nil {
			return "", err
		}
	}
	for _, arguments := range t.commands {
		command := exec.CommandContext(ctx, "g++", strings.Fields(arguments)...)
		command.Dir = work
		if output, err := command.CombinedOutput(); err != nil {
			return "", fmt.Errorf("build %s: %w\n%s", t.name, err, output)
		}
	}
	return library, os.Rename(filepath.Join(work, t.name), library)
}

// build returns the paths of the driver and of the kernels in the folder sources.
func build(ctx context.Context, sources string) (library string, kernels []string, err error) {
	paths, err := makeAll(ctx, func(own files) ([]target, error) {
		targets, err := kernelTargets(own, sources)
		return append([]target{runtimeTarget(own)}, targets...), err
	})
	if err != nil {
		return "", nil, err
	}
	return paths[0], paths[1:], nil
}

// makeAll returns the paths of the targets that choose finds in the stand-in's own files.
func makeAll(ctx context.Context, choose func(own files) ([]target, error)) ([]string, error) {
	if runtime.GOOS != "linux" || runtime.GOARCH != "amd64" || !cpu.X86.HasAVX2 {
		return nil, fmt.Errorf("%w: it needs Linux on x86-64 with AVX2", ErrUnavailable)
	}
	compiler, err := exec.CommandContext(ctx, "g++", "--version").Output()
	if err != nil {
		return nil, fmt.Errorf("%w: it needs g++ 11 or later: %w", ErrUnavailable, err)
	}
	cache, err := os.UserCacheDir()
	if err != nil {
		return nil, err
	}
	own, err := readFiles(embedded, "src/*/*")
	if err != nil {
		return nil, err
	}
	targets, err := choose(own)
	if err != nil {
		return nil, err
	}

	paths := make([]string, len(targets))
	var group errgroup.Group
	group.SetLimit(runtime.GOMAXPROCS(0))
	for i, t := range targets {
		group.Go(func() (err error) {
			paths[i], err = t.make(ctx, filepath.Join(cache, "quell-standin"), compiler)
			return err
		})
	}
	return paths, group.Wait()
}
