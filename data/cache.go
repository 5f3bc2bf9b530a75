package data

import (
	"context"
	"crypto/sha256"
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strings"
	"sync"
	"time"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/internal/cachedir"
)

// CacheEnv is the environment variable that names the folder for decoded
// images. Without it they go to quell/ under [os.UserCacheDir].
const CacheEnv = cachedir.Env

// What the cache keeps, beside the file that was just made and the largest other.
const (
	cacheBytes   = 20 << 30
	cacheAge     = 30 * 24 * time.Hour // since last use
	abandonedAge = time.Hour           // since the last write to an unfinished file
)

// cacheName matches the cache's own files: a family, for one place and image
// size; then the state of the place's files, or a temporary name.
var cacheName = regexp.MustCompile(`^[0-9a-f]{32}-([0-9a-f]{32}\.images|[0-9]+\.partial)$`)

func cacheError(err error) error {
	return fmt.Errorf("cannot cache the decoded images: %w: set %s to a writable folder with enough room", err, CacheEnv)
}

// cached returns the store of l's images, decoding those that the cache lacks.
// A finished file never changes, and its name says what it holds, so processes
// need no lock: at worst two of them make the same file.
func cached(ctx context.Context, l *listing, o Options) (*store, error) {
	dir, err := cachedir.Make("")
	if err != nil {
		return nil, cacheError(err)
	}
	place, err := filepath.Abs(l.place)
	if err != nil {
		return nil, err
	}
	family := fmt.Sprintf("%x-", sumOf(fmt.Appendln(nil, storeMagic, picture.ResizeRule, o.Width, o.Height, place)))
	if err := l.stampAll(ctx); err != nil {
		return nil, err
	}
	state := sha256.New()
	for i := range l.items {
		state.Write(l.items[i].stamp[:])
	}
	path := filepath.Join(dir, fmt.Sprintf("%s%x.images", family, state.Sum(nil)[:len(Sum{})]))
	if s, err := openStore(path, o.Width*o.Height); err == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // marks it as used; a read-only cache still serves
		return s, nil
	}

	prune(dir, family, "", cacheBytes) // first, in case the disk is full
	temp, err := os.CreateTemp(dir, family+"*.partial")
	if err != nil {
		return nil, cacheError(err)
	}
	defer func() { _ = errors.Join(temp.Close(), os.Remove(temp.Name())) }()
	if err := fill(ctx, temp, l, earlierStore(dir, family, o), o); err != nil {
		return nil, err
	}
	if err := errors.Join(temp.Sync(), temp.Close()); err != nil {
		return nil, cacheError(err)
	}
	// Windows refuses the rename if another process has just made and opened the same file.
	renameErr := os.Rename(temp.Name(), path)
	s, err := openStore(path, o.Width*o.Height)
	if err != nil {
		return nil, cacheError(errors.Join(renameErr, err))
	}
	prune(dir, family, filepath.Base(path), cacheBytes)
	return s, nil
}

// stampAll examines the files side by side, since a network disk answers slowly.
func (l *listing) stampAll(ctx context.Context) error {
	const workers = 16
	var group sync.WaitGroup
	for some := range slices.Chunk(l.items, len(l.items)/workers+1) {
		group.Go(func() {
			for i := 0; i < len(some) && ctx.Err() == nil; i++ {
				l.stamp(&some[i])
			}
		})
	}
	group.Wait()
	return ctx.Err()
}

// cacheFiles lists the cache's own files, the latest first.
func cacheFiles(dir string) []fs.FileInfo {
	entries, _ := os.ReadDir(dir)
	var files []fs.FileInfo
	for _, entry := range entries {
		if info, err := entry.Info(); err == nil && cacheName.MatchString(entry.Name()) {
			files = append(files, info)
		}
	}
	slices.SortFunc(files, func(a, b fs.FileInfo) int { return b.ModTime().Compare(a.ModTime()) })
	return files
}

// earlierStore opens the latest file of a family, or returns nil.
func earlierStore(dir, family string, o Options) *store {
	for _, file := range cacheFiles(dir) {
		if !strings.HasPrefix(file.Name(), family) || filepath.Ext(file.Name()) != ".images" {
			continue
		}
		if s, err := openStore(filepath.Join(dir, file.Name()), o.Width*o.Height); err == nil {
			return s
		}
	}
	return nil
}

// prune removes files that are abandoned, long unused or over budget, and once
// the family has a new file to keep, its others. A process that has one open reads on.
func prune(dir, family, keep string, budget int64) {
	files := slices.DeleteFunc(cacheFiles(dir), func(file fs.FileInfo) bool { return file.Name() == keep })
	// The largest is free, or a large set's val/ would evict its train/.
	var largest int64
	for _, file := range files {
		if filepath.Ext(file.Name()) == ".images" && !strings.HasPrefix(file.Name(), family) {
			largest = max(largest, file.Size())
		}
	}
	budget += largest
	for _, file := range files {
		age := time.Since(file.ModTime())
		var stale bool
		switch {
		case filepath.Ext(file.Name()) == ".partial":
			stale = age > abandonedAge
		case strings.HasPrefix(file.Name(), family):
			stale = keep != ""
		default:
			stale = age > cacheAge || file.Size() > budget
			if !stale {
				budget -= file.Size()
			}
		}
		if stale {
			_ = os.Remove(filepath.Join(dir, file.Name()))
		}
	}
}
