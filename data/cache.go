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
	"time"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/internal/cachedir"
)

// CacheEnv is the environment variable that names the folder for decoded
// images. Without it they go to quell/ under [os.UserCacheDir].
const CacheEnv = cachedir.Env

// What the cache keeps, beside the file that was just made.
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
	state := sha256.New()
	for _, it := range l.items {
		state.Write(it.stamp[:])
	}
	path := filepath.Join(dir, fmt.Sprintf("%s%x.images", family, state.Sum(nil)[:len(Sum{})]))
	if s, err := openStore(path, o.Width*o.Height); err == nil {
		_ = os.Chtimes(path, time.Time{}, time.Now()) // marks it as used; a read-only cache still serves
		return s, nil
	}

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

// prune removes the family's files other than keep, and files that are
// abandoned, long unused or over budget. A process that has one open reads on.
func prune(dir, family, keep string, budget int64) {
	for _, file := range cacheFiles(dir) {
		age := time.Since(file.ModTime())
		var stale bool
		switch {
		case file.Name() == keep:
		case filepath.Ext(file.Name()) == ".partial":
			stale = age > abandonedAge
		default:
			stale = strings.HasPrefix(file.Name(), family) || age > cacheAge || file.Size() > budget
			if !stale {
				budget -= file.Size()
			}
		}
		if stale {
			_ = os.Remove(filepath.Join(dir, file.Name()))
		}
	}
}
