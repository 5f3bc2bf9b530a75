package data

import (
	"fmt"
	"path"
	"path/filepath"
	"slices"
	"strings"
)

// pairFolders returns dir's folders noisy and clean, in any letter case, unless
// they may be classes: those hold images directly, or have others beside them.
func pairFolders(dir string) (noisy, clean string, paired bool) {
	folders, _, _ := children(dir) // whoever lists dir reports the fault
	n, c := folded(folders, "noisy"), folded(folders, "clean")
	if n < 0 || c < 0 {
		return "", "", false
	}
	noisy, clean = folders[n], folders[c]
	inside, _, _ := children(filepath.Join(dir, noisy))
	hasTrain := slices.ContainsFunc(inside, func(name string) bool { return partNames[strings.ToLower(name)] == TrainPart })
	return noisy, clean, len(inside) > 0 && (len(folders) == 2 || hasTrain)
}

// unpaired returns a warning if noisy and clean are among the classes, or "".
func unpaired(place string, classes []string) string {
	if folded(classes, "noisy") < 0 || folded(classes, "clean") < 0 {
		return ""
	}
	return place + ": noisy and clean are taken as classes; for pairs, give each of them class folders, and keep no other folder beside them"
}

// folded returns the index of a name in any letter case, or -1.
func folded(names []string, name string) int {
	return slices.IndexFunc(names, func(other string) bool { return strings.EqualFold(other, name) })
}

// pairedLayout joins the layouts of two folders that mirror each other.
func pairedLayout(noisyRoot, cleanRoot string) (layout, error) {
	l, err := findLayout(noisyRoot)
	if err != nil {
		return nil, err
	}
	clean, err := findLayout(cleanRoot)
	if err != nil {
		return nil, err
	}
	for part, noisy := range l {
		if clean[part] == nil && (part == TrainPart || part == WholeFolder) {
			return nil, fmt.Errorf("the images in %s have no partners: arrange %s in the same way", noisyRoot, cleanRoot)
		}
		if clean[part] != nil {
			l[part] = pairs{noisy, clean[part]}
		}
	}
	return l, nil
}

// pairs is a part whose images each have a clean partner at the same place,
// perhaps with another extension.
type pairs struct{ noisy, clean source }

func (p pairs) list(warn func(string)) (*listing, error) {
	l, err := p.noisy.list(warn)
	if err != nil {
		return nil, err
	}
	clean, err := p.clean.list(warn)
	if err != nil {
		return nil, err
	}
	stem := func(it item) string { return strings.TrimSuffix(it.name, path.Ext(it.name)) }
	byName, byStem := make(map[string]int, len(clean.items)), make(map[string]int, len(clean.items))
	for i, it := range clean.items {
		if _, twice := byStem[stem(it)]; twice {
			byStem[stem(it)] = -1
		} else {
			byStem[stem(it)] = i
		}
		byName[it.name] = i
	}
	var partners []item
	var single []string
	taken := make([]bool, len(clean.items))
	for _, it := range l.items {
		i, ok := byName[it.name]
		if !ok {
			i, ok = byStem[stem(it)]
		}
		if !ok || i < 0 {
			single = append(single, fmt.Sprintf("%s has no clean partner in %s", it.path, clean.place))
			continue
		}
		partners, taken[i] = append(partners, clean.items[i]), true
	}
	for i, it := range clean.items {
		if !taken[i] {
			single = append(single, fmt.Sprintf("%s has no noisy partner in %s", it.path, l.place))
		}
	}
	if len(single) > 0 {
		return nil, fmt.Errorf("a pair lacks its partner: add a file of the same name, or remove the one that is left\n  %s", few(single, "\n  "))
	}
	l.clean = fileListing(clean.place, partners)
	return l, nil
}

// Paired reports whether each image has a clean partner.
func (s *Set) Paired() bool { return s.partners != nil }

// ReadClean is [Set.Read] for the clean partner of image i, which in a set
// without pairs is that image.
func (s *Set) ReadClean(dst []uint8, i int) error {
	if !s.Paired() {
		return s.Read(dst, i)
	}
	return s.partners.read(dst[:s.Format.Len()], s.members[i].partner)
}
