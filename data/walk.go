package data

import (
	"errors"
	"fmt"
	"io/fs"
	"os"
	"path/filepath"
	"slices"
	"strings"
)

var (
	imageExtensions = []string{".bmp", ".gif", ".jfif", ".jpe", ".jpeg", ".jpg", ".png", ".tif", ".tiff", ".webp"}
	junkNames       = []string{
		"__macosx", "__pycache__", "@eadir", "$recycle.bin", "system volume information", "lost+found",
		"thumbs.db", "ehthumbs.db", "desktop.ini", "icon\r",
	}
)

const imageKinds = "JPEG, PNG, BMP, TIFF, GIF or WebP"

func isImage(name string) bool {
	return slices.Contains(imageExtensions, strings.ToLower(filepath.Ext(name)))
}

// children returns the names in dir, sorted, without hidden ones and the
// litter of file managers. A link counts as what it points to.
func children(dir string) (folders, files []string, err error) {
	entries, err := os.ReadDir(dir)
	if err != nil {
		return nil, nil, err
	}
	for _, entry := range entries {
		name, isDir := entry.Name(), entry.IsDir()
		if strings.HasPrefix(name, ".") || slices.Contains(junkNames, strings.ToLower(name)) {
			continue
		}
		if entry.Type()&(fs.ModeSymlink|fs.ModeIrregular) != 0 {
			info, err := os.Stat(filepath.Join(dir, name))
			// A dead link with no extension may be a whole class, on a disk that is not mounted.
			if err != nil && filepath.Ext(name) == "" {
				return nil, nil, fmt.Errorf("a link leads nowhere: mend or remove it: %w", err)
			}
			isDir = err == nil && info.IsDir()
		}
		if isDir {
			folders = append(folders, name)
		} else {
			files = append(files, name)
		}
	}
	return folders, files, nil
}

// walk calls visit with each file under dir, and its path below dir. It passes
// over links back to dir or to a folder among above.
func walk(dir, below string, above []fs.FileInfo, visit func(below string)) error {
	here := filepath.Join(dir, below)
	info, err := os.Stat(here)
	if err != nil {
		return err
	}
	if slices.ContainsFunc(above, func(a fs.FileInfo) bool { return os.SameFile(a, info) }) {
		return nil
	}
	folders, files, err := children(here)
	if err != nil {
		return err
	}
	for _, name := range files {
		visit(filepath.Join(below, name))
	}
	for _, name := range folders {
		if err := walk(dir, filepath.Join(below, name), append(above, info), visit); err != nil {
			return err
		}
	}
	return nil
}

// ImagePaths returns paths with each folder replaced by the images under it.
func ImagePaths(paths []string) ([]string, error) {
	var images []string
	for _, path := range paths {
		info, err := os.Stat(path)
		if errors.Is(err, fs.ErrNotExist) {
			return nil, fmt.Errorf("%s: %w: check the path", path, fs.ErrNotExist)
		} else if err != nil {
			return nil, err
		}
		if !info.IsDir() {
			images = append(images, path)
			continue
		}
		before := len(images)
		err = walk(path, "", nil, func(below string) {
			if isImage(below) {
				images = append(images, filepath.Join(path, below))
			}
		})
		if err != nil {
			return nil, err
		}
		if len(images) == before {
			return nil, fmt.Errorf("%s has no images: give %s files, or a folder of them", path, imageKinds)
		}
	}
	return images, nil
}

// few joins the first names and counts the rest.
func few(names []string, separator string) string {
	const shown = 5
	if len(names) <= shown {
		return strings.Join(names, separator)
	}
	return fmt.Sprintf("%s%sand %d more", strings.Join(names[:shown], separator), separator, len(names)-shown)
}
