package data

import (
	"crypto/sha256"
	"fmt"
	"io/fs"
	"iter"
	"os"
	"path"
	"path/filepath"
	"slices"
	"strings"

	"golang.org/x/text/unicode/norm"

	"github.com/quell/quell/data/picture"
)

// item is an image that has been found but not read.
type item struct {
	name    string // its place in the data set, the same on every system
	path    string // as messages show it
	class   string
	inClass string // its path below its class folder
	group   string // of images that must not be split up; may be empty

	// These are set by [listing].stamp.
	stamp Sum // changes whenever its file does
	bytes int // held in memory while it is decoded
}

// decoder fills dst with one image and returns the sum of its content.
type decoder func(dst []uint8, f picture.Format) (Sum, error)

// listing is the images of one part.
type listing struct {
	place string // a folder or an IDX file
	items []item
	empty []string // class folders without images
	// decoders yields one for each item, in order. They may run in any order, or not at all.
	decoders iter.Seq2[decoder, error]
	stamp    func(it *item)
	size     func(i int) (width, height int, err error)
	clean    *listing                  // the items' partners, in order, or nil
	grouper  func(column string) error // of a list, which has its own way to name groups
}

// fileListing returns a listing of items that are each a file.
func fileListing(place string, items []item) *listing {
	l := &listing{place: place, items: items}
	l.readFiles()
	return l
}

// readFiles says that each item is a file.
func (l *listing) readFiles() {
	l.decoders = fileDecoders(l.items)
	l.stamp = func(it *item) { it.stamp, it.bytes = stampOf(it.path, it.name) }
	l.size = func(i int) (int, int, error) {
		content, err := picture.ReadFile(l.items[i].path)
		if err != nil {
			return 0, 0, err
		}
		return picture.Size(content)
	}
}

// classFolders is a folder with one folder for each class.
type classFolders struct {
	root string
	dir  string // below root; empty for root itself
	part Part
	only []string // where dir is empty, the folders that are classes
}

func (c classFolders) list(warn func(string)) (*listing, error) {
	l := &listing{place: filepath.Join(c.root, c.dir)}
	classes, loose, err := children(l.place)
	if err != nil {
		return nil, err
	}
	if c.dir == "" {
		classes = c.only
	}
	var others []string
	for _, class := range classes {
		skipped, err := c.addClass(l, class)
		if err != nil {
			return nil, err
		}
		others = append(others, skipped...)
	}
	loose = slices.DeleteFunc(loose, func(name string) bool { return !isImage(name) })
	if len(l.items) == 0 {
		return nil, noImages(l.place, loose, others)
	}
	if len(loose) > 0 {
		warn(fmt.Sprintf("%s: images in no class folder are left out: %s", l.place, few(loose, ", ")))
	}
	if len(others) > 0 {
		warn(fmt.Sprintf("%s: files that are not named as %s images are left out: %s", l.place, imageKinds, few(others, ", ")))
	}
	slices.SortStableFunc(l.items, func(a, b item) int { return strings.Compare(a.name, b.name) })
	l.readFiles()
	return l, nil
}

// addClass lists the images under one class folder, and returns its other files.
func (c classFolders) addClass(l *listing, class string) (others []string, err error) {
	var above []fs.FileInfo
	for _, dir := range []string{c.root, l.place} {
		info, err := os.Stat(dir)
		if err != nil {
			return nil, err
		}
		above = append(above, info)
	}
	before, inner, className := len(l.items), map[Part]bool{}, portable(class)
	err = walk(l.place, class, above, func(below string) {
		if !isImage(below) {
			others = append(others, below)
			return
		}
		name := portable(filepath.ToSlash(below))
		it := item{name: path.Join(string(c.part), name), path: filepath.Join(l.place, below), class: className}
		_, it.inClass, _ = strings.Cut(it.name[len(it.name)-len(name):], "/") // which shares its memory
		if folder, _, nested := strings.Cut(it.inClass, "/"); nested {
			inner[partNames[strings.ToLower(folder)]] = true
		}
		l.items = append(l.items, it)
	})
	if err != nil {
		return nil, err
	}
	if folder := filepath.Join(l.place, class); inner[TrainPart] && (inner[TestPart] || inner[ValPart]) {
		return nil, fmt.Errorf("%s is itself divided into training and other images, so it cannot be a class: "+
			"if it is the data set, give that path; else arrange the images as train/CLASS and test/CLASS", folder)
	} else if len(l.items) == before {
		l.empty = append(l.empty, folder)
	}
	return others, nil
}

func noImages(place string, loose, others []string) error {
	idx := slices.IndexFunc(others, isIDXImages)
	switch {
	case idx >= 0:
		return fmt.Errorf("%s has its IDX files further down: give %s", place, filepath.Join(place, filepath.Dir(others[idx])))
	case len(loose) > 0:
		return fmt.Errorf("%s has images but no class folders: put each class's images in a folder named after it", place)
	case len(others) > 0:
		return fmt.Errorf("%s has no images in its class folders, only %s: convert them to %s", place, few(others, ", "), imageKinds)
	}
	return fmt.Errorf("%s has no images: it needs one folder for each class, holding %s files", place, imageKinds)
}

// portable spells a name in one way, whichever form of Unicode the file system
// uses. Bytes that are not UTF-8 are escaped, so that JSON keeps them apart.
func portable(name string) string {
	if strings.ToValidUTF8(name, "") != name {
		return strings.Trim(fmt.Sprintf("%q", name), `"`)
	}
	return norm.NFC.String(name)
}

func fileDecoders(items []item) iter.Seq2[decoder, error] {
	return func(yield func(decoder, error) bool) {
		for i := range items {
			decode := func(dst []uint8, f picture.Format) (Sum, error) {
				content, err := picture.ReadFile(items[i].path)
				if err != nil {
					return Sum{}, err
				}
				return sumOf(content), picture.LoadBytes(dst, content, f)
			}
			if !yield(decode, nil) {
				return
			}
		}
	}
}

// stampOf returns a sum of a file's name and state, and its size. A file that
// cannot be examined gets the zero state; its fault is reported when it is read.
func stampOf(path, name string) (Sum, int) {
	size, state := fileState(path)
	return sumOf(fmt.Appendf(nil, "%s\x00%d %d", name, size, state)), int(min(size, picture.MaxFileBytes))
}

func sumOf(content []byte) Sum {
	sum := sha256.Sum256(content)
	return Sum(sum[:len(Sum{})])
}
