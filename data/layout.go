package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"

	"github.com/quell/quell/data/table"
)

// Part is a division of a data set.
type Part string

// The parts. WholeFolder is the class folders of a data set that has no train/.
const (
	TrainPart   Part = "train"
	ValPart     Part = "val"
	TestPart    Part = "test"
	WholeFolder Part = "folder"
)

// partNames is keyed by a folder's name, or a word of an IDX file's, in lower case.
var partNames = map[string]Part{
	"train": TrainPart, "training": TrainPart,
	"val": ValPart, "valid": ValPart, "validation": ValPart,
	"test": TestPart, "testing": TestPart, "t10k": TestPart,
}

// source is the place of one part. Nothing in it is read until it is listed.
type source interface {
	list(warn func(string)) (*listing, error)
}

// layout holds the parts that a data set has.
type layout map[Part]source

// first returns the earliest of the parts that is there, or nil.
func (l layout) first(parts ...Part) (source, Part) {
	for _, part := range parts {
		if s, ok := l[part]; ok {
			return s, part
		}
	}
	return nil, ""
}

// findLayout works out how the data set at root is arranged.
func findLayout(root string) (layout, error) {
	info, err := os.Stat(table.File(root))
	switch {
	case errors.Is(err, fs.ErrNotExist):
		return nil, fmt.Errorf("data set %s: %w: check the path", root, fs.ErrNotExist)
	case err != nil:
		return nil, err
	case !info.IsDir() && isIDXImages(filepath.Base(root)):
		return layout{WholeFolder: idxPair{filepath.Dir(root), filepath.Base(root)}}, nil
	case !info.IsDir() && listName.MatchString(info.Name()):
		return listLayout(root)
	case !info.IsDir():
		return nil, fmt.Errorf("%s is a file: give a folder with one folder of images for each class (unpack an archive first), "+
			"or a .csv file of paths and labels", root)
	}
	if noisy, clean, paired := pairFolders(root); paired {
		return pairedLayout(filepath.Join(root, noisy), filepath.Join(root, clean))
	}
	folders, files, err := children(root)
	if err != nil {
		return nil, err
	}
	if l, err := idxLayout(root, files); err != nil || len(l) > 0 {
		return l, err
	}
	return folderLayout(root, folders)
}

// folderLayout tells parts from classes. A set of vehicles has a class called
// train, and one of documents a class called valid: those hold their images
// directly, where a part holds class folders. test/ is never looked into, so it
// is never a class.
func folderLayout(root string, folders []string) (layout, error) {
	l := layout{}
	var classes []string
	for _, name := range folders {
		part := partNames[strings.ToLower(name)]
		isPart := part == TestPart
		if part == TrainPart || part == ValPart {
			inside, _, err := children(filepath.Join(root, name))
			if err != nil {
				return nil, err
			}
			isPart = len(inside) > 0
		}
		if !isPart {
			classes = append(classes, name)
			continue
		}
		if other, twice := l[part].(classFolders); twice {
			return nil, fmt.Errorf("%s has both %s and %s: keep one of them", root, other.dir, name)
		}
		l[part] = classFolders{root: root, dir: name, part: part}
	}
	isOrdinary := func(name string) bool { return partNames[strings.ToLower(name)] == "" }
	for _, name := range classes {
		// Beside train/, or with no class of an ordinary name, these are parts that lack class folders.
		part := partNames[strings.ToLower(name)]
		if part != "" && l[part] == nil && (l[TrainPart] != nil || !slices.ContainsFunc(classes, isOrdinary)) {
			l[part] = classFolders{root: root, dir: name, part: part}
		}
	}
	if l[TrainPart] == nil && (len(l) == 0 || slices.ContainsFunc(classes, isOrdinary)) {
		l[WholeFolder] = classFolders{root: root, only: classes}
	}
	for part, s := range l {
		dir := s.(classFolders).dir
		if noisy, clean, paired := pairFolders(filepath.Join(root, dir)); paired {
			l[part] = pairs{classFolders{root: root, dir: filepath.Join(dir, noisy), part: part}, classFolders{root: root, dir: filepath.Join(dir, clean), part: part}}
		}
	}
	return l, nil
}
