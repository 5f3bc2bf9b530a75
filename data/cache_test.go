package data

import (
	"bytes"
	"context"
	"errors"
	"fmt"
	"os"
	"path/filepath"
	"runtime"
	"strings"
	"testing"
	"time"

	"golang.org/x/sync/errgroup"

	"github.com/quell/quell/data/picture"
)

// decodes brings the cache up to date for root, and returns how many images that took.
func decodes(t *testing.T, root string) int {
	t.Helper()
	_, l, err := listTraining(root, small.warn)
	must(t, err)
	inner, calls := l.decoders, make(chan struct{}, len(l.items))
	l.decoders = func(yield func(decoder, error) bool) {
		for decode := range inner {
			yield(func(dst []uint8, f picture.Format) (Sum, error) {
				calls <- struct{}{}
				return decode(dst, f)
			}, nil)
		}
	}
	s, err := cached(t.Context(), l, small)
	must(t, err)
	must(t, s.file.Close())
	return len(calls)
}

func onlyCacheFile(t *testing.T) string {
	t.Helper()
	files, err := filepath.Glob(filepath.Join(os.Getenv(CacheEnv), "*"))
	if err != nil || len(files) != 1 {
		t.Fatalf("the cache holds %v (%v), want one file", files, err)
	}
	return files[0]
}

func TestCacheDecodesOnlyWhatChanged(t *testing.T) {
	root := classesOfSize(3, 3).create(t)
	expect(t, "first time", decodes(t, root), "6")
	expect(t, "second time", decodes(t, root), "0")

	tree{"a/001.png": append(grey(100), 0), "b/new.png": grey(101)}.write(t, root)
	must(t, os.Remove(filepath.Join(root, "a", "000.png")))
	expect(t, "after changes", decodes(t, root), "2")
	expect(t, "levels", levels(t, open(t, root, HoldOut{}, small).Train), "[100 2 3 4 5 101]")

	for _, path := range []string{onlyCacheFile(t), os.Getenv(CacheEnv)} {
		info, err := os.Stat(path)
		must(t, err)
		if runtime.GOOS != "windows" && info.Mode()&0o077 != 0 {
			t.Errorf("%s has mode %v", path, info.Mode())
		}
	}
}

func TestCacheNoticesARewriteOfEqualSizeAndTime(t *testing.T) {
	if runtime.GOOS == "windows" {
		t.Skip("files have no status-change time")
	}
	padded := func(level int) []byte { return append(grey(level), make([]byte, 200)...)[:200] }
	root := tree{"a/x.png": padded(1), "b/x.png": padded(2)}.create(t)
	path, long := filepath.Join(root, "a", "x.png"), time.Unix(1e9, 0)
	must(t, os.Chtimes(path, long, long))
	decodes(t, root)
	time.Sleep(20 * time.Millisecond) // a tick of the file system's clock
	must(t, os.WriteFile(path, padded(3), 0o600))
	must(t, os.Chtimes(path, long, long))
	expect(t, "levels", levels(t, open(t, root, HoldOut{}, small).Train), "[3 2]")
}

func TestDamagedCacheIsNeverServed(t *testing.T) {
	root := classesOfSize(1, 1).create(t)
	decodes(t, root)
	path := onlyCacheFile(t)
	content, err := os.ReadFile(path)
	must(t, err)
	flipped := func(i int) []byte {
		damaged := bytes.Clone(content)
		damaged[i] ^= 1
		return damaged
	}
	for _, damaged := range [][]byte{nil, content[:len(content)-1], flipped(len(content) - 30), flipped(len(content) - 13)} {
		must(t, os.WriteFile(path, damaged, 0o600))
		expect(t, "decodes after damage to the index", decodes(t, root), "2")
	}

	must(t, os.WriteFile(path, flipped(0), 0o600))
	set := open(t, root, HoldOut{}, small).Train
	_, err = set.Fill(NewBatch(2, set.Format), 0, Noise{}.Sample)
	expectError(t, err, "was damaged", "run the command again")
	expect(t, "levels once rebuilt", levels(t, open(t, root, HoldOut{}, small).Train), "[0 1]")
}

func TestOpeningAtOnce(t *testing.T) {
	root := classesOfSize(20, 20).create(t)
	var group errgroup.Group
	opened := make([]*Training, 6)
	for i := range opened {
		group.Go(func() (err error) {
			opened[i], err = OpenTraining(t.Context(), root, HoldOut{}, small)
			return err
		})
	}
	must(t, group.Wait())
	for _, training := range opened {
		expect(t, "last levels", levels(t, training.Train)[37:], "[37 38 39]")
		must(t, training.Close())
	}
	onlyCacheFile(t)
}

func TestCancellingLeavesNothing(t *testing.T) {
	root := classesOfSize(100, 100).create(t)
	ctx, cancel := context.WithCancel(t.Context())
	defer cancel()
	o := small
	o.Progress = func(int, int) { cancel() }
	if _, err := OpenTraining(ctx, root, HoldOut{}, o); !errors.Is(err, context.Canceled) {
		t.Errorf("got %v, want cancellation", err)
	}
	expect(t, "files left", len(cacheFiles(os.Getenv(CacheEnv))), "0")
}

func TestUnusableCacheFolder(t *testing.T) {
	root := classesOfSize(1, 1).create(t)
	t.Setenv(CacheEnv, filepath.Join(root, "a", "000.png"))
	_, err := OpenTraining(t.Context(), root, HoldOut{}, small)
	expectError(t, err, "cannot cache", "set "+CacheEnv)
}

func TestPrune(t *testing.T) {
	dir := t.TempDir()
	family := func(n int) string { return fmt.Sprintf("%032x-", n) }
	finished := func(n, state int) string { return fmt.Sprintf("%s%032x.images", family(n), state) }
	files := []struct {
		name  string
		age   time.Duration
		bytes int
		stays bool
	}{
		{finished(0, 0), 0, 500, true},
		{finished(0, 1), time.Minute, 1, false},
		{finished(5, 0), 2 * time.Minute, 300, true},
		{finished(1, 0), time.Hour, 60, true},
		{finished(2, 0), 2 * time.Hour, 60, false},
		{finished(3, 0), cacheAge + time.Hour, 1, false},
		{family(0) + "1.partial", time.Minute, 500, true},
		{family(4) + "1.partial", 2 * abandonedAge, 1, false},
		{"holiday.images", 2 * cacheAge, 500, true},
	}
	for _, f := range files {
		tree{f.name: make([]byte, f.bytes)}.write(t, dir)
		must(t, os.Chtimes(filepath.Join(dir, f.name), time.Time{}, time.Now().Add(-f.age)))
	}
	prune(dir, family(0), finished(0, 0), 100)
	for _, f := range files {
		if _, err := os.Stat(filepath.Join(dir, f.name)); (err == nil) != f.stays {
			t.Errorf("%s: stays is %v, want %v", strings.TrimLeft(f.name, "0"), err == nil, f.stays)
		}
	}
}
