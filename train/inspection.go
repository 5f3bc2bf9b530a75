package train

import (
	"cmp"
	"fmt"
	"math"

	"github.com/quell/quell/data"
)

// Inspection is taken for granted where images are this large and this alike, and
// one class has this share of them.
const (
	inspectionFromPixels  = 256 * 256
	inspectionFromShare   = 0.9
	inspectionUpToVariety = 0.1
)

// inspectionPixels is the most in an input, unless a size is given.
const inspectionPixels = 800 * 200

// suitedToInspection settles Inspection, and with it those settings that are
// still at their defaults. What marks a defective image is small and faint, and
// may lie at its edge. Shrinking the image or adding noise would erase the mark,
// and a shift or a turn would lose it, while the label stayed.
func (c Config) suitedToInspection(survey data.Survey, native Size, monitor Monitor) Config {
	pixels := float64(native.Width) * float64(native.Height)
	class, share := survey.Commonest()
	asked := c.Inspection != Default || c.Preset == Marks
	if c.Inspection == Default {
		c.Inspection = Choose(asked || c.Preset != Paper && share >= inspectionFromShare && pixels >= inspectionFromPixels &&
			survey.Variety() <= inspectionUpToVariety)
	}
	if c.Inspection == No {
		return c
	}
	if c.AnyPreset && c.Preset == Small {
		c.Preset = Marks
	}
	const sideUnit = 8
	scale := min(math.Sqrt(inspectionPixels/pixels), 1)
	side := func(native int) int { return sideUnit * max(int(math.Round(scale*float64(native)/sideUnit)), 8) }
	c.Size = cmp.Or(c.Size, Size{side(native.Width), side(native.Height)})

	a, usual := &c.Augmentation, data.DefaultAugmentation()
	if a.Corrupt == usual.Corrupt {
		c.TrainNoise = cmp.Or(c.TrainNoise, No)
	}
	if c.TrainNoise == No && !survey.Paired() {
		c.Denoiser = cmp.Or(c.Denoiser, No) // it would have nothing to remove
	}
	for _, s := range []struct {
		setting       *float64
		usual, suited float64
	}{
		{&a.Rotation, usual.Rotation, 0}, {&a.Scale, usual.Scale, 0}, {&a.Shift, usual.Shift, 0.02}, {&a.Fade, usual.Fade, 0},
		{&c.HoldOut, data.DefaultHoldOut, 0.25}, // a tenth of a rare class says too little
	} {
		if *s.setting == s.usual {
			*s.setting = s.suited
		}
	}
	note := fmt.Sprintf("inspection: the %v images are seen at %v and varied only gently, so that small marks survive", native, c.Size)
	if !asked {
		note += fmt.Sprintf(", since %.0f%% of them are %q and all look alike; --no-inspection takes the usual recipe", 100*share, class)
	}
	monitor.Note(note)
	return c
}
