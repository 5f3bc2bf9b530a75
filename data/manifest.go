package data

import (
	"bufio"
	"crypto/sha256"
	"encoding/hex"
	"encoding/json"
	"fmt"
	"io"
	"strings"
)

// ManifestVersion is the format of the manifests that this release writes and reads.
const ManifestVersion = 1

// Sum is the first half of a SHA-256 digest.
type Sum [16]byte

// MarshalText implements [encoding.TextMarshaler].
func (s Sum) MarshalText() ([]byte, error) { return hex.AppendEncode(nil, s[:]), nil }

// UnmarshalText implements [encoding.TextUnmarshaler].
func (s *Sum) UnmarshalText(text []byte) error {
	if len(text) != hex.EncodedLen(len(s)) {
		return fmt.Errorf("a content sum has %d hexadecimal digits, not %d", hex.EncodedLen(len(s)), len(text))
	}
	_, err := hex.Decode(s[:], text)
	return err
}

// Entry identifies one image, wherever its data set lies.
type Entry struct {
	Path  string `json:"path"` // within the data set
	Class string `json:"class"`
	Sum   Sum    `json:"sum"`            // of the file's content
	Clean Sum    `json:"clean,omitzero"` // of its partner's, if it has one
}

// Manifest lists the images that a run trains and validates on.
type Manifest struct {
	Version int     `json:"version"`
	Train   []Entry `json:"train"`
	Val     []Entry `json:"val"`
}

// Write writes m as JSON, an entry at a time.
func (m *Manifest) Write(w io.Writer) error {
	out := bufio.NewWriter(w) // which keeps its first error for Flush
	encoder := json.NewEncoder(out)
	_, _ = fmt.Fprintf(out, `{"version":%d`, m.Version)
	for part, entries := range [][]Entry{m.Train, m.Val} {
		_, _ = fmt.Fprintf(out, ",%q:[\n", [...]Part{TrainPart, ValPart}[part])
		for i := range entries {
			_ = out.WriteByte(" ,"[min(i, 1)])
			if err := encoder.Encode(&entries[i]); err != nil {
				return err
			}
		}
		_ = out.WriteByte(']')
	}
	_, _ = out.WriteString("}\n")
	return out.Flush()
}

// Fingerprint returns a digest of every entry.
func (m *Manifest) Fingerprint() string {
	digest := sha256.New()
	var line []byte
	for part, entries := range [][]Entry{m.Train, m.Val} {
		for i := range entries {
			e := &entries[i]
			line = fmt.Appendf(line[:0], "%d %q %q %x\n", part, e.Path, e.Class, e.Sum[:])
			if e.Clean != (Sum{}) {
				line = fmt.Appendf(line, "%x\n", e.Clean[:])
			}
			digest.Write(line)
		}
	}
	return hex.EncodeToString(digest.Sum(nil))
}

// Compare returns nil if now lists the same images as m, divided in the same
// way. If files differ the error is a [*ChangedError].
func (m *Manifest) Compare(now *Manifest) error {
	if m.Version != ManifestVersion {
		return fmt.Errorf("the list of the run's images has format %d and this release reads format %d: use the release that started the run",
			m.Version, ManifestVersion)
	}
	if m.Fingerprint() == now.Fingerprint() {
		return nil
	}
	before := make(map[string]*Entry, len(m.Train)+len(m.Val))
	for e := range m.all {
		before[e.Path] = e
	}
	var changes ChangedError
	for e := range now.all {
		if old, ok := before[e.Path]; !ok {
			changes.Added = append(changes.Added, e.Path)
		} else if *old != *e {
			changes.Changed = append(changes.Changed, e.Path)
		}
		delete(before, e.Path)
	}
	for e := range m.all {
		if _, ok := before[e.Path]; ok {
			changes.Removed = append(changes.Removed, e.Path)
		}
	}
	if len(changes.Added)+len(changes.Changed)+len(changes.Removed) == 0 {
		return fmt.Errorf("the same images are divided differently, with %d for validation where the run had %d: keep the run's seed and hold-out share",
			len(now.Val), len(m.Val))
	}
	return &changes
}

func (m *Manifest) all(yield func(*Entry) bool) {
	for _, entries := range [][]Entry{m.Train, m.Val} {
		for i := range entries {
			if !yield(&entries[i]) {
				return
			}
		}
	}
}

// ChangedError lists, by path within the data set, how it differs from a [Manifest].
type ChangedError struct{ Changed, Added, Removed []string }

// Error names the first few files of each kind.
func (e *ChangedError) Error() string {
	var text strings.Builder
	text.WriteString("the data has changed since the run began")
	for i, paths := range [][]string{e.Changed, e.Added, e.Removed} {
		if len(paths) > 0 {
			fmt.Fprintf(&text, "\n  %s: %s", [...]string{"changed", "added", "removed"}[i], few(paths, ", "))
		}
	}
	text.WriteString("\nput those files back as they were, or start a new run on the new data")
	return text.String()
}
