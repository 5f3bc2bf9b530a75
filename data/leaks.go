package data

import (
	"fmt"
	"maps"
	"regexp"
	"slices"
)

// assignGroups names each image's group as [HoldOut].Group says.
func (l *listing) assignGroups(by string) error {
	if l.grouper != nil {
		return l.grouper(by)
	}
	if by == "" {
		return nil
	}
	pattern, err := regexp.Compile(by)
	if err != nil {
		return fmt.Errorf("for folders --group is a regular expression: %w", err)
	}
	for i := range l.items {
		it := &l.items[i]
		if match := pattern.FindStringSubmatch(it.inClass); match != nil {
			it.group = match[min(len(match)-1, 1)]
		}
		if it.group == "" {
			return fmt.Errorf("%s has no group, as %q does not match %q: for folders --group is a regular expression on the path "+
				"below the class folder, such as '^[^_]+' for the name up to its first _, or '^[^/]+' for a subfolder", it.path, by, it.inClass)
		}
	}
	return nil
}

// sharedGroups returns a warning about the groups that both lists have, or "".
func sharedGroups(train, other []item, otherName string) string {
	trained, shared := map[string]bool{}, map[string]bool{}
	for _, it := range train {
		trained[it.group] = it.group != ""
	}
	for _, it := range other {
		if trained[it.group] {
			shared[it.group] = true
		}
	}
	if len(shared) == 0 {
		return ""
	}
	return fmt.Sprintf("some groups are among both the training and the %s images, which flatters the scores: %s",
		otherName, few(slices.Sorted(maps.Keys(shared)), ", "))
}

// Copies returns a warning that names the images of s which are identical to
// ones that m's run trained or validated on, or "" if there are none.
func (s *Set) Copies(m *Manifest) string {
	return s.copies("test", "training or validation", m.Val, m.Train)
}

// copies also counts an image whose clean partner is among the entries'.
func (s *Set) copies(role, theirRole string, lists ...[]Entry) string {
	paths := make(map[Sum]string, s.Len()) // s is the smaller side
	for _, m := range s.members {
		if paths[m.Content] = ""; m.partner != nil {
			paths[m.partner.Content] = ""
		}
	}
	for _, entries := range lists {
		for _, e := range entries {
			if _, wanted := paths[e.Sum]; wanted {
				paths[e.Sum] = e.Path
			}
			if _, wanted := paths[e.Clean]; wanted {
				paths[e.Clean] = "the clean partner of " + e.Path
			}
		}
	}
	var pairs []string
	for _, m := range s.members {
		if path := paths[m.Content]; path != "" {
			pairs = append(pairs, fmt.Sprintf("%s = %s", m.name, path))
		} else if m.partner != nil && paths[m.partner.Content] != "" {
			pairs = append(pairs, fmt.Sprintf("the clean partner of %s = %s", m.name, paths[m.partner.Content]))
		}
	}
	if len(pairs) == 0 {
		return ""
	}
	return fmt.Sprintf("%d of the %d %s images are copies of %s images, which flatters the scores; remove one of each:\n  %s",
		len(pairs), s.Len(), role, theirRole, few(pairs, "\n  "))
}

// contradictions returns a warning that names identical files of different
// classes, or "".
func (m *Manifest) contradictions() string {
	firsts := make(map[Sum]*Entry, len(m.Train)+len(m.Val))
	var pairs []string
	for e := range m.all {
		if first, seen := firsts[e.Sum]; !seen {
			firsts[e.Sum] = e
		} else if first.Class != e.Class {
			pairs = append(pairs, fmt.Sprintf("%s = %s", e.Path, first.Path))
		}
	}
	if len(pairs) == 0 {
		return ""
	}
	return "identical images have different classes; keep the right one of each:\n  " + few(pairs, "\n  ")
}
