package train

import (
	"bytes"
	"cmp"
	"context"
	"crypto/sha256"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"image"
	"image/png"
	"io"
	"io/fs"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"sync"

	"golang.org/x/sync/errgroup"
	"golang.org/x/sync/semaphore"
	"golang.org/x/text/unicode/norm"

	"github.com/quell/quell/checkpoints"
	"github.com/quell/quell/data"
	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/internal/hostmem"
)

// Written is an image file, and the file that was made of it.
type Written struct {
	Path   string `json:"path"`
	Output string `json:"output"`
}

// output is a file to be made.
type output struct {
	Written
	// stamp is a PNG chunk that stands for the command and the input. Only a file
	// that has it is replaced.
	stamp []byte
}

// pngHeaderLen is the bytes of a PNG file's signature and first chunk, which the stamp follows.
const pngHeaderLen = 33

func stampFor(command, input string) []byte {
	sum := sha256.Sum256([]byte(command + "\x00" + input))
	chunk := fmt.Appendf(nil, "tEXtSoftware\x00Quell %x", sum[:8])
	length := binary.BigEndian.AppendUint32(nil, uint32(len(chunk)-len("tEXt")))
	return binary.BigEndian.AppendUint32(append(length, chunk...), crc32.ChecksumIEEE(chunk))
}

func within(dir, path string) bool {
	below, err := filepath.Rel(dir, path)
	return err == nil && filepath.IsLocal(below)
}

// planOutputs gives each image among paths a file of its own under out. The
// folders below the one that all paths share are kept.
func planOutputs(command string, paths []string, out string) ([]output, error) {
	absoluteOut, err := filepath.Abs(out)
	if err != nil {
		return nil, err
	}
	var outputs []output
	var inputs []string // absolute
	shared, seen := "", map[string]bool{}
	for _, path := range paths {
		images, err := data.ImagePaths([]string{path})
		if err != nil {
			return nil, err
		}
		dir, err := filepath.Abs(path)
		if err != nil {
			return nil, err
		}
		for _, image := range images {
			below, _ := filepath.Rel(path, image) // it was joined to path
			input := filepath.Join(dir, below)
			// An out within a folder that is searched holds earlier results.
			if !seen[input] && (within(absoluteOut, dir) || !within(absoluteOut, input)) {
				seen[input], inputs = true, append(inputs, input)
				outputs = append(outputs, output{Written{Path: image}, stampFor(command, input)})
			}
		}
		if images[0] == path {
			dir = filepath.Dir(dir)
		}
		shared = cmp.Or(shared, dir)
		for !within(shared, dir) && shared != filepath.Dir(shared) {
			shared = filepath.Dir(shared)
		}
	}
	if len(outputs) == 0 {
		return nil, fmt.Errorf("there are no images outside %s: give another --out", out)
	}
	for i, name := range outputNames(inputs, shared) {
		if seen[filepath.Join(absoluteOut, name)] {
			return nil, fmt.Errorf("%s is an input and would be overwritten: give another --out", filepath.Join(out, name))
		}
		outputs[i].Output = filepath.Join(out, name)
		if err := outputs[i].checkVacant(); err != nil {
			return nil, err
		}
	}
	return outputs, nil
}

// outputNames returns names that differ even where a file system ignores case:
// a.png for a.jpg, or if that is another input's too, a.jpg.png, then a.jpg-2.png.
func outputNames(inputs []string, shared string) []string {
	key := func(name string) string { return strings.ToLower(norm.NFC.String(name)) }
	stem := func(name string) string { return strings.TrimSuffix(name, filepath.Ext(name)) }
	names, stems, taken := make([]string, len(inputs)), map[string]int{}, map[string]bool{}
	for i, input := range inputs {
		names[i] = strings.TrimPrefix(input[len(filepath.VolumeName(input)):], shared[len(filepath.VolumeName(shared)):])
		stems[key(stem(names[i]))]++
	}
	for i, name := range names {
		if stems[key(stem(name))] == 1 {
			name = stem(name)
		}
		names[i] = name + ".png"
		for n := 2; taken[key(names[i])]; n++ {
			names[i] = fmt.Sprintf("%s-%d.png", name, n)
		}
		taken[key(names[i])] = true
	}
	return names
}

func (o output) checkVacant() error {
	start, err := checkpoints.ReadStart(o.Output, pngHeaderLen+len(o.stamp))
	if errors.Is(err, fs.ErrNotExist) || bytes.HasSuffix(start, o.stamp) {
		return nil
	}
	return cmp.Or(err, fmt.Errorf("%s exists, and is not an earlier result of this command for %s: give another --out, or move that file away", o.Output, o.Path))
}

func (o output) write(img image.Image) error {
	var encoded bytes.Buffer
	if err := (&png.Encoder{CompressionLevel: png.BestSpeed}).Encode(&encoded, img); err != nil {
		return err
	}
	if err := os.MkdirAll(filepath.Dir(o.Output), 0o777); err != nil {
		return checkpoints.WriteError(o.Output, err)
	}
	return checkpoints.WriteFile(o.Output, func(w io.Writer) error {
		_, err := io.Copy(w, io.MultiReader(bytes.NewReader(encoded.Next(pngHeaderLen)), bytes.NewReader(o.stamp), &encoded))
		return err
	})
}

// pixelsAtOnce bounds the images that convert holds, at some 32 bytes a pixel, to
// a quarter of the memory. A larger one goes alone.
func pixelsAtOnce() int64 { return min(32<<20, int64(hostmem.Limit()/4/32)) }

// convert decodes, changes and writes several files side by side, and returns
// the results of those that were written, in order.
func convert[T any](ctx context.Context, files []output, monitor Monitor, change func(Written, image.Image) (T, image.Image, error)) ([]T, error) {
	results, written, faults := make([]T, len(files)), make([]bool, len(files)), make([]error, len(files))
	most := pixelsAtOnce()
	memory := semaphore.NewWeighted(most)
	one := func(i int) (err error) {
		var width, height int
		content, fault := picture.ReadFile(files[i].Path)
		if fault == nil {
			width, height, fault = picture.Size(content)
		}
		var img image.Image
		if weight := min(int64(width*height), most); fault == nil {
			if err := memory.Acquire(ctx, weight); err != nil {
				return err
			}
			defer memory.Release(weight)
			img, fault = picture.Decode(content)
		}
		if fault != nil {
			faults[i] = fmt.Errorf("%s: %w", files[i].Path, fault)
			return nil
		}
		if results[i], img, err = change(files[i].Written, img); err == nil {
			err = files[i].write(img)
		}
		written[i] = err == nil
		return err
	}

	group, failed := errgroup.WithContext(ctx)
	group.SetLimit(runtime.GOMAXPROCS(0) + 1) // one may wait for the disk
	var progress sync.Mutex
	done := 0
	for i := 0; i < len(files) && failed.Err() == nil; i++ {
		group.Go(func() error {
			err := one(i)
			progress.Lock()
			defer progress.Unlock()
			done++
			monitor.Count("writing", done, len(files))
			return err
		})
	}
	err := cmp.Or(group.Wait(), ctx.Err())
	var kept []T
	for i, result := range results {
		if written[i] {
			kept = append(kept, result)
		}
	}
	return kept, cmp.Or(err, unreadableError(slices.DeleteFunc(faults, func(fault error) bool { return fault == nil }), len(files)))
}
