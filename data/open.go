package data

import (
	"cmp"
	"context"
	"errors"
	"fmt"
	"maps"
	"slices"
	"strconv"

	"github.com/quell/quell/data/picture"
)

// MaxClasses is the most classes in a data set. Scoring holds a confusion matrix
// of its square.
const MaxClasses = 10_000

// Options says how a data set is opened.
type Options struct {
	Width, Height int // that images are resized to
	// Progress, if set, follows the decoding of each part that the cache lacks.
	// Its calls do not overlap.
	Progress func(done, total int)
	// Warn, if set, hears of files that are left out and of doubtful divisions.
	Warn func(string)
}

func (o Options) format(channels int) picture.Format {
	return picture.Format{Width: o.Width, Height: o.Height, Channels: channels}
}

// warn passes over an empty message.
func (o Options) warn(message string) {
	if o.Warn != nil && message != "" {
		o.Warn(message)
	}
}

// Training is the images that a run learns from and is validated on.
type Training struct {
	Train *Set // grey if every training image is, else RGB
	Val   *Set // of Train's classes and format; it may be empty
	// HeldOut says that the data set has no val/, so that Val was taken from the training images.
	HeldOut   bool
	Mean, Std []float64 // of each channel of Train, on the [0, 1] scale
	Manifest  *Manifest
}

// Close releases both sets.
func (t *Training) Close() error {
	if t.HeldOut {
		return t.Train.Close()
	}
	return errors.Join(t.Train.Close(), t.Val.Close())
}

// OpenTraining opens the training and validation images of the data set at
// root. It never looks into test/.
func OpenTraining(ctx context.Context, root string, h HoldOut, o Options) (*Training, error) {
	if err := o.format(3).Check(); err != nil {
		return nil, err
	}
	if !(h.Share >= 0 && h.Share <= 0.5) {
		return nil, fmt.Errorf("the share of images held out for validation is %g and must be from 0 to 0.5", h.Share)
	}
	parts, train, err := listTraining(root, o.warn)
	if err != nil {
		return nil, err
	}
	classes, err := classesOf(train)
	if err != nil {
		return nil, err
	}
	o.warn(unpaired(train.place, classes))
	if err := train.assignGroups(h.Group); err != nil {
		return nil, err
	}
	var val *listing
	if source := parts[ValPart]; source != nil {
		if val, err = listKnown(source, classes, "the training images have", o); err != nil {
			return nil, err
		}
		if err := val.assignGroups(h.Group); err != nil {
			return nil, err
		}
		o.warn(sharedGroups(train.items, val.items, "validation"))
	}

	t := &Training{HeldOut: val == nil}
	if t.Train, err = openSet(ctx, train, classes, 1, o); err != nil {
		return nil, err
	}
	if slices.ContainsFunc(t.Train.members, func(m member) bool { return m.Channels == 3 }) {
		t.Train.Format.Channels = 3
	}
	if t.HeldOut {
		t.Train, t.Val = h.split(t.Train)
	} else if t.Val, err = openSet(ctx, val, classes, t.Train.Format.Channels, o); err != nil {
		return nil, errors.Join(err, t.Train.Close())
	}
	t.Mean, t.Std = t.Train.moments()
	t.Manifest = &Manifest{Version: ManifestVersion, Train: t.Train.entries(), Val: t.Val.entries()}
	o.warn(t.Val.copies("validation", "training", t.Manifest.Train))
	o.warn(t.Manifest.contradictions())
	if t.HeldOut && h.Share > 0 && (train.items[0].group != "" || train.clean != nil) {
		o.warn(t.unvalidated())
	}
	return t, nil
}

// unvalidated returns a warning about classes without validation images, or "".
func (t *Training) unvalidated() string {
	var names []string
	for class, count := range t.Val.Counts() {
		if count == 0 {
			names = append(names, t.Val.Classes[class])
		}
	}
	if len(names) == 0 {
		return ""
	}
	return fmt.Sprintf("no group could be spared to validate %s: add images from more groups, use smaller groups, or give a validation split", few(names, ", "))
}

// OpenTest opens the part of the data set at root that is best for scoring a
// model: test/, else val/, else the rest. Its classes are matched by name to the
// model's, and need not include them all.
func OpenTest(ctx context.Context, root string, classes []string, channels int, o Options) (*Set, Part, error) {
	if err := o.format(channels).Check(); err != nil {
		return nil, "", err
	}
	parts, err := findLayout(root)
	if err != nil {
		return nil, "", err
	}
	source, part := parts.first(TestPart, ValPart, TrainPart, WholeFolder)
	l, err := listKnown(source, classes, "the model knows", o)
	if err != nil {
		return nil, "", err
	}
	set, err := openSet(ctx, l, classes, channels, o)
	return set, part, err
}

func listTraining(root string, warn func(string)) (layout, *listing, error) {
	parts, err := findLayout(root)
	if err != nil {
		return nil, nil, err
	}
	source, part := parts.first(TrainPart, WholeFolder)
	if source == nil {
		return nil, nil, fmt.Errorf("%s has no training images: add train/, with one folder for each class", root)
	}
	if test, ok := parts[TestPart].(classFolders); ok && part == WholeFolder {
		warn(fmt.Sprintf("%s: %s is kept for testing; rename it if it is a class", root, test.dir))
	}
	l, err := source.list(warn)
	return parts, l, err
}

// classesOf returns the classes to be learnt from l.
func classesOf(l *listing) ([]string, error) {
	classes := l.classes()
	switch {
	case len(l.empty) > 0:
		return nil, fmt.Errorf("a class folder has no images: %s: add %s files, or move the folder away", few(l.empty, ", "), imageKinds)
	case len(classes) == 1:
		return nil, fmt.Errorf("%s has a single class, %q, and a classifier needs two or more: "+
			"add a folder for each other class, or give the folder that holds the class folders", l.place, classes[0])
	case len(classes) > MaxClasses:
		return nil, fmt.Errorf("%s has %d classes and the limit is %d: check that each folder is a class", l.place, len(classes), MaxClasses)
	}
	return classes, nil
}

// classes returns the names in order: whole numbers by value, then the others.
func (l *listing) classes() []string {
	values := map[string]uint64{}
	for _, it := range l.items {
		if _, seen := values[it.class]; seen {
			continue
		}
		value, err := strconv.ParseUint(it.class, 10, 63)
		if err != nil {
			value = 1 << 63
		}
		values[it.class] = value
	}
	return slices.SortedFunc(maps.Keys(values), func(a, b string) int {
		return cmp.Or(cmp.Compare(values[a], values[b]), cmp.Compare(a, b))
	})
}

// listKnown lists a part whose classes must be among the given ones.
func listKnown(s source, classes []string, holder string, o Options) (*listing, error) {
	l, err := s.list(o.warn)
	if err != nil {
		return nil, err
	}
	labels := labelsOf(classes)
	unknown := slices.DeleteFunc(l.classes(), func(name string) bool {
		_, known := labels[name]
		return known
	})
	if len(unknown) > 0 {
		remedy := "rename the folder to match, or move it away"
		if _, isList := s.(listPart); isList {
			remedy = "correct the label, or remove its rows"
		}
		return nil, fmt.Errorf("%s has an unknown class: %s; %s %s: %s", l.place, few(unknown, ", "), holder, few(classes, ", "), remedy)
	}
	return l, nil
}

func labelsOf(classes []string) map[string]int32 {
	labels := make(map[string]int32, len(classes))
	for i, name := range classes {
		labels[portable(name)] = int32(i)
	}
	return labels
}

func openSet(ctx context.Context, l *listing, classes []string, channels int, o Options) (*Set, error) {
	store, err := cached(ctx, l, o)
	if err != nil {
		return nil, err
	}
	s := &Set{Classes: classes, Format: o.format(channels), members: make([]member, len(l.items)), store: store}
	labels := labelsOf(classes)
	for i := range l.items {
		s.members[i] = member{item: &l.items[i], record: &store.records[i], label: labels[l.items[i].class]}
	}
	if l.clean == nil {
		return s, nil
	}
	if s.partners, err = cached(ctx, l.clean, o); err != nil {
		return nil, errors.Join(err, s.Close())
	}
	for i := range s.members {
		s.members[i].partner = &s.partners.records[i]
	}
	return s, nil
}
