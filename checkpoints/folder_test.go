package checkpoints_test

import (
	"errors"
	"io"
	"os"
	"path/filepath"
	"runtime"
	"slices"
	"strings"
	"testing"

	"github.com/quell/quell/checkpoints"
)

func text(s string) func(io.Writer) error {
	return func(w io.Writer) error {
		_, err := io.WriteString(w, s)
		return err
	}
}

func TestRacingWritersLeaveOneWholeFile(t *testing.T) {
	path, half := filepath.Join(t.TempDir(), "file"), strings.Repeat("a", 1<<16)
	must(t, os.WriteFile(path, nil, 0o600))
	must(t, checkpoints.WriteFile(path, func(w io.Writer) error {
		return errors.Join(text(half)(w), checkpoints.WriteFile(path, text("b")), text(half)(w))
	}))
	if got, _ := os.ReadFile(path); string(got) != half+half || len(names(t, filepath.Dir(path))) != 1 {
		t.Errorf("%d bytes, files %v", len(got), names(t, filepath.Dir(path)))
	}
	if info, err := os.Stat(path); err != nil || runtime.GOOS != "windows" && info.Mode().Perm() != 0o600 {
		t.Errorf("a private file became %v (%v)", info, err)
	}
}

func TestCheckWritable(t *testing.T) {
	dir := t.TempDir()
	must(t, checkpoints.CheckWritable(filepath.Join(dir, "new", "newer", "file")))
	if left := names(t, dir); len(left) > 0 {
		t.Errorf("it left %v", left)
	}
	must(t, os.WriteFile(filepath.Join(dir, "file"), nil, 0o600))
	if checkpoints.CheckWritable(filepath.Join(dir, "file", "below")) == nil && runtime.GOOS != "windows" {
		t.Error("a file was taken for a folder")
	}
}

func TestFillFolderStartsAfreshAfterAKill(t *testing.T) {
	dir := t.TempDir()
	must(t, os.MkdirAll(filepath.Join(dir, ".unfinished", "files", "half"), 0o777))
	must(t, checkpoints.FillFolder(dir, func(staging string) error {
		if err := checkpoints.FillFolder(dir, nil); err == nil || !strings.Contains(err.Error(), "in use") {
			t.Errorf("a second writer got %v", err)
		}
		return checkpoints.WriteFile(filepath.Join(staging, "whole"), text("a"))
	}))
	if got := names(t, dir); !slices.Equal(got, []string{"whole"}) {
		t.Errorf("files %v", got)
	}
	if err := checkpoints.FillFolder(dir, nil); err == nil || !strings.Contains(err.Error(), "not empty") {
		t.Errorf("a full folder gave %v", err)
	}
}
