package data

import (
	"bufio"
	"compress/gzip"
	"encoding/binary"
	"errors"
	"fmt"
	"image"
	"io"
	"os"
	"path/filepath"
	"regexp"
	"slices"
	"strconv"
	"strings"

	"github.com/quell/quell/data/picture"
)

// MaxIDXImages is the most images in one IDX file.
const MaxIDXImages = 10_000_000

// idxImages matches train-images-idx3-ubyte.gz, t10k-images.idx3-ubyte and the like.
var idxImages = regexp.MustCompile(`(?i)^(.*)images([-._]idx)3(-ubyte)?(\.gz)?$`)

func isIDXImages(name string) bool { return idxImages.MatchString(name) }

// idxPair is an IDX file of images, and the file of labels that is named after it.
type idxPair struct{ dir, images string }

// idxLayout assigns the IDX files among files to parts, by the words in their names.
func idxLayout(dir string, files []string) (layout, error) {
	l := layout{}
	for _, name := range files {
		if !isIDXImages(name) || slices.Contains(files, strings.TrimSuffix(name, ".gz")) && strings.HasSuffix(name, ".gz") {
			continue
		}
		part := WholeFolder
		for word := range strings.FieldsFuncSeq(strings.ToLower(name), func(r rune) bool { return strings.ContainsRune("-_.", r) }) {
			if named, ok := partNames[word]; ok {
				part = named
			}
		}
		if other, twice := l[part].(idxPair); twice {
			return nil, fmt.Errorf("%s has both %s and %s: give the path of one, or keep each data set in a folder of its own", dir, other.images, name)
		}
		l[part] = idxPair{dir, name}
	}
	return l, nil
}

func (p idxPair) list(func(string)) (*listing, error) {
	l := &listing{place: filepath.Join(p.dir, p.images)}
	images, err := openIDX(l.place, 3)
	if err != nil {
		return nil, err
	}
	defer images.close()
	count, height, width := images.dims[0], images.dims[1], images.dims[2]
	labels, err := p.labels(count)
	if err != nil {
		return nil, err
	}
	name := strings.TrimSuffix(p.images, ".gz")
	stamp, _ := stampOf(l.place, name)
	l.items = make([]item, count)
	for i, label := range labels {
		number := "#" + strconv.Itoa(i)
		l.items[i] = item{name: name + number, path: l.place + number, class: strconv.Itoa(int(label))}
	}
	l.stamp = func(it *item) { it.stamp, it.bytes = sumOf(slices.Concat(stamp[:], []byte(it.name))), width*height }
	l.size = func(int) (int, int, error) { return width, height, nil }
	l.decoders = func(yield func(decoder, error) bool) {
		if err := yieldIDX(l.place, images.dims, yield); err != nil {
			yield(nil, err)
		}
	}
	return l, nil
}

func (p idxPair) labels(count int) ([]byte, error) {
	path := filepath.Join(p.dir, idxImages.ReplaceAllString(p.images, "${1}labels${2}1${3}"))
	file, err := openIDX(path, 1)
	if errors.Is(err, os.ErrNotExist) {
		file, err = openIDX(path+".gz", 1)
	}
	if errors.Is(err, os.ErrNotExist) {
		return nil, fmt.Errorf("%s has no labels: put %s beside it", filepath.Join(p.dir, p.images), filepath.Base(path))
	} else if err != nil {
		return nil, err
	}
	defer file.close()
	if file.dims[0] != count {
		return nil, fmt.Errorf("%s has %d labels for the %d images of %s: the two files do not belong together",
			file.file.Name(), file.dims[0], count, p.images)
	}
	labels := make([]byte, count)
	if err := file.read(labels); err != nil {
		return nil, err
	}
	return labels, file.finish()
}

// yieldIDX reads the images in order, and yields a decoder for each.
func yieldIDX(path string, dims []int, yield func(decoder, error) bool) error {
	file, err := openIDX(path, len(dims))
	if err != nil {
		return err
	}
	defer file.close()
	if !slices.Equal(file.dims, dims) {
		return fmt.Errorf("%s changed while it was read: try again", path)
	}
	for range dims[0] {
		img := image.NewGray(image.Rect(0, 0, dims[2], dims[1]))
		if err := file.read(img.Pix); err != nil {
			return err
		}
		decode := func(dst []uint8, f picture.Format) (Sum, error) {
			picture.Fit(dst, img, f)
			return sumOf(img.Pix), nil
		}
		if !yield(decode, nil) {
			return nil
		}
	}
	return file.finish()
}

// idxFile is an IDX file of unsigned bytes, read as far as its values.
type idxFile struct {
	file   *os.File
	values io.Reader
	dims   []int
}

func openIDX(path string, rank int) (*idxFile, error) {
	file, err := os.Open(path)
	if err != nil {
		return nil, err
	}
	f := &idxFile{file: file}
	if err := f.readHeader(rank); err != nil {
		f.close()
		return nil, err
	}
	return f, nil
}

func (f *idxFile) readHeader(rank int) (err error) {
	const gzipMagic, bestDeflate, unsignedByte = "\x1f\x8b", 1032, 0x08
	buffered := bufio.NewReaderSize(f.file, 1<<16)
	f.values = buffered
	info, err := f.file.Stat()
	if err != nil {
		return err
	}
	room := info.Size() // the most values that it can hold
	if magic, _ := buffered.Peek(2); string(magic) == gzipMagic {
		if f.values, err = gzip.NewReader(buffered); err != nil {
			return f.damaged(err)
		}
		room *= bestDeflate
	}
	header := make([]byte, 4+4*rank)
	if err := f.read(header); err != nil {
		return err
	}
	if [4]byte(header) != [4]byte{0, 0, unsignedByte, byte(rank)} {
		return fmt.Errorf("%s is not an IDX file of unsigned bytes in %d dimensions: it starts with % x", f.file.Name(), rank, header[:4])
	}
	for i, limit := range []uint32{MaxIDXImages, picture.MaxSide, picture.MaxSide}[:rank] {
		dim := binary.BigEndian.Uint32(header[4+4*i:])
		if dim < 1 || dim > limit {
			return fmt.Errorf("%s: dimension %d is %d and must be from 1 to %d", f.file.Name(), i+1, dim, limit)
		}
		f.dims, room = append(f.dims, int(dim)), room/int64(dim)
	}
	if room == 0 {
		return f.damaged(fmt.Errorf("it is too small for the %v values that its header says", f.dims))
	}
	return nil
}

func (f *idxFile) read(dst []byte) error {
	if _, err := io.ReadFull(f.values, dst); err != nil {
		return f.damaged(err)
	}
	return nil
}

// finish reads the end of the file, which is when gzip compares its checksum.
func (f *idxFile) finish() error {
	switch _, err := io.ReadFull(f.values, make([]byte, 1)); {
	case err == nil:
		return f.damaged(errors.New("it is longer than its header says"))
	case !errors.Is(err, io.EOF):
		return f.damaged(err)
	}
	return nil
}

func (f *idxFile) damaged(err error) error {
	return fmt.Errorf("%s is cut short or damaged (%w): fetch it again", f.file.Name(), err)
}

func (f *idxFile) close() { _ = f.file.Close() }
