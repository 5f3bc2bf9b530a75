package checkpoints_test

import (
	"bytes"
	"encoding/binary"
	"errors"
	"fmt"
	"hash/crc32"
	"io"
	"log"
	"os"
	"path/filepath"
	"reflect"
	"slices"
	"testing"

	"github.com/quell/quell/checkpoints"
)

func must(t *testing.T, err error) {
	t.Helper()
	if err != nil {
		t.Fatal(err)
	}
}

func block(content ...byte) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := w.Write(content)
		return err
	}
}

func numbered(step int) checkpoints.Draft {
	return checkpoints.Draft{
		State:  step,
		Blocks: map[string]func(io.Writer) error{"weights": block(1, 2, 3), "empty": block(), "moments": block(4, 5)},
	}
}

func encoded(t *testing.T) []byte {
	t.Helper()
	var file bytes.Buffer
	must(t, numbered(7).Encode(&file))
	return file.Bytes()
}

func names(t *testing.T, dir string) []string {
	t.Helper()
	entries, err := os.ReadDir(dir)
	must(t, err)
	var list []string
	for _, entry := range entries {
		list = append(list, entry.Name())
	}
	return list
}

func TestRoundTrip(t *testing.T) {
	got, err := checkpoints.Decode(encoded(t))
	want := checkpoints.Checkpoint{State: []byte("7"), Blocks: map[string][]byte{"weights": {1, 2, 3}, "empty": {}, "moments": {4, 5}}}
	if err != nil || !reflect.DeepEqual(got, want) {
		t.Fatalf("got %v, %v", got, err)
	}
}

func TestEveryCutAndFlippedByteIsNoticed(t *testing.T) {
	file := encoded(t)
	for i := range file {
		flipped := slices.Clone(file)
		flipped[i] ^= 0x10
		for _, damaged := range [][]byte{file[:i], flipped} {
			if _, err := checkpoints.Decode(damaged); !errors.Is(err, checkpoints.ErrDamaged) {
				t.Fatalf("byte %d: got %v", i, err)
			}
		}
	}
}

func TestNewerFormatIsNotDamage(t *testing.T) {
	file := encoded(t)
	body := file[:len(file)-4]
	binary.LittleEndian.PutUint32(body[8:], checkpoints.Version+1)
	file = binary.LittleEndian.AppendUint32(body, crc32.Checksum(body, crc32.MakeTable(crc32.Castagnoli)))
	if _, err := checkpoints.Decode(file); !errors.Is(err, checkpoints.ErrTooNew) {
		t.Fatalf("got %v", err)
	}
}

func TestFailedWriteLeavesTheOldFile(t *testing.T) {
	path := filepath.Join(t.TempDir(), "file")
	must(t, os.WriteFile(path, []byte("old"), 0o600))
	err := checkpoints.WriteFile(path, func(w io.Writer) error {
		_, err := w.Write(make([]byte, 1<<16))
		return errors.Join(err, io.ErrShortWrite)
	})
	kept, _ := os.ReadFile(path)
	if left := names(t, filepath.Dir(path)); !errors.Is(err, io.ErrShortWrite) || string(kept) != "old" || len(left) != 1 {
		t.Fatalf("error %v, contents %q, files %v", err, kept, left)
	}
}

func TestStoreKeepsTwoAndFallsBack(t *testing.T) {
	store := checkpoints.Store{Dir: t.TempDir()}
	if _, _, err := store.Latest(); !errors.Is(err, checkpoints.ErrNone) {
		t.Fatalf("empty store: %v", err)
	}
	must(t, os.WriteFile(filepath.Join(store.Dir, ".quell-KILLED.partial"), nil, 0o600))
	for _, step := range []int{0, 10, 20} {
		must(t, store.Save(step, numbered(step)))
	}
	if got := names(t, store.Dir); !slices.Equal(got, []string{"step-000000010.ckpt", "step-000000020.ckpt"}) {
		t.Fatalf("files %v", got)
	}

	must(t, os.Truncate(store.Path(20), 30))
	c, skipped, err := store.Latest()
	if err != nil || len(skipped) != 1 || string(c.State) != "10" {
		t.Fatalf("got state %s, skipped %v, error %v", c.State, skipped, err)
	}
	// The damaged file must not count as one of the two that are kept.
	must(t, store.Save(15, numbered(15)))
	if steps, _ := store.Steps(); !slices.Equal(steps, []int{15, 10}) {
		t.Fatalf("steps %v", steps)
	}

	must(t, errors.Join(os.Truncate(store.Path(10), 0), os.Truncate(store.Path(15), 0)))
	if _, _, err := store.Latest(); !errors.Is(err, checkpoints.ErrDamaged) {
		t.Fatalf("all damaged: %v", err)
	}
}

func Example() {
	dir, err := os.MkdirTemp("", "checkpoints")
	if err != nil {
		log.Fatal(err)
	}
	store := checkpoints.Store{Dir: dir}
	saved := checkpoints.Draft{
		State: map[string]int{"epoch": 3},
		Blocks: map[string]func(io.Writer) error{"weights": func(w io.Writer) error {
			return binary.Write(w, binary.LittleEndian, []uint8{1, 2, 3})
		}},
	}
	if err := store.Save(300, saved); err != nil {
		log.Fatal(err)
	}
	latest, _, err := store.Latest()
	fmt.Printf("%s %v %v\n", latest.State, latest.Blocks["weights"], errors.Join(err, os.RemoveAll(dir)))
	// Output: {"epoch":3} [1 2 3] <nil>
}
