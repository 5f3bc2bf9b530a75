package data

import (
	"bytes"
	"compress/gzip"
	"encoding/binary"
	"path/filepath"
	"testing"
)

func idx(values []byte, dims ...uint32) []byte {
	file := []byte{0, 0, 8, byte(len(dims))}
	for _, dim := range dims {
		file = binary.BigEndian.AppendUint32(file, dim)
	}
	return append(file, values...)
}

func gzipped(content []byte) []byte {
	var file bytes.Buffer
	w := gzip.NewWriter(&file)
	_, _ = w.Write(content)
	_ = w.Close()
	return file.Bytes()
}

var (
	idxPixels = idx([]byte{1, 2, 3, 4, 5, 6, 7, 8, 9, 10, 11, 12}, 2, 2, 3)
	idxLabels = idx([]byte{10, 2}, 2)
)

func TestIDX(t *testing.T) {
	root := tree{
		"train-images-idx3-ubyte.gz": gzipped(idxPixels), "train-labels-idx1-ubyte": idxLabels,
		"t10k-images.idx3-ubyte": idx([]byte{99}, 1, 1, 1), "t10k-labels.idx1-ubyte.gz": gzipped(idx([]byte{10}, 1)),
	}.create(t)
	o := Options{Width: 3, Height: 2}
	train := open(t, root, HoldOut{}, o).Train
	b := NewBatch(2, train.Format)
	_, err := train.Fill(b, 0, Noise{}.Sample)
	must(t, err)
	expect(t, "training", []any{train.Classes, b.Labels, b.Images}, "[[2 10] [1 0] [1 2 3 4 5 6 7 8 9 10 11 12]]")

	for path, want := range map[string]string{root: "[test 1 [99]]", filepath.Join(root, "t10k-images.idx3-ubyte"): "[folder 1 [99]]"} {
		test, part, err := OpenTest(t.Context(), path, train.Classes, 1, o)
		must(t, err)
		expect(t, path, []any{part, test.Label(0), levels(t, test)}, want)
		must(t, test.Close())
	}
}

func TestDamagedIDX(t *testing.T) {
	badChecksum := gzipped(idxPixels)
	badChecksum[len(badChecksum)-6] ^= 1
	for phrase, files := range map[string][2][]byte{
		"has no labels":          {idxPixels, nil},
		"3 labels for the 2":     {idxPixels, idx([]byte{0, 1, 2}, 3)},
		"cut short":              {idxPixels[:len(idxPixels)-1], idxLabels},
		"longer than its header": {append(bytes.Clone(idxPixels), 0), idxLabels},
		"too small for":          {gzipped(idx(nil, MaxIDXImages, 28, 28)), idxLabels},
		"invalid checksum":       {badChecksum, idxLabels},
		"not an IDX file":        {[]byte("<html>not found</html>"), idxLabels},
		"must be from 1 to":      {idx(nil, 2, 1<<31, 1<<31), idxLabels},
	} {
		set := tree{"train-images-idx3-ubyte": files[0]}
		if files[1] != nil {
			set["train-labels-idx1-ubyte"] = files[1]
		}
		_, err := OpenTraining(t.Context(), set.create(t), HoldOut{}, small)
		expectError(t, err, phrase, "-ubyte")
	}
}
