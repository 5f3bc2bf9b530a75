package train

import (
	"context"
	"errors"
	"fmt"
	"image"
	"slices"

	"github.com/quell/quell/data/picture"
	"github.com/quell/quell/data/table"
	"github.com/quell/quell/nn"
)

// Denoise restores image files, and those within folders, to PNG files of the
// same size under out; see [nn.Restorer]. Unreadable files are treated as by [Predict].
func Denoise(ctx context.Context, model *nn.Model, paths []string, out string, o Inference) (written []Written, err error) {
	files, err := planOutputs("denoise", paths, out)
	if err != nil {
		return nil, err
	}
	err = o.open(1, func(options nn.PredictOptions) error {
		restorer, err := nn.NewRestorer(model, options)
		if err != nil {
			return err
		}
		defer restorer.Close()
		written, err = convert(ctx, files, orSilent(o.Monitor), func(file Written, img image.Image) (Written, image.Image, error) {
			pixels, f := picture.Pixels(img)
			restored, err := restorer.Restore(ctx, pixels, f)
			if err != nil {
				return file, nil, err
			}
			return file, picture.Image(restored, f), nil
		})
		return err
	})
	return written, err
}

// Explained is an image's class-activation map; see [nn.Explainer].
type Explained struct {
	Written
	Label       string      `json:"label"`       // the model's choice
	Class       string      `json:"class"`       // the one explained
	Probability float64     `json:"probability"` // of Class
	Map         [][]float32 `json:"map"`         // rows of values from 0 to 1, over the whole image
}

// Explain lays the map of a class over image files, and those within folders,
// and writes PNG files of the same size under out. The empty class stands for
// the one that the model chooses. Unreadable files are treated as by [Predict].
func Explain(ctx context.Context, model *nn.Model, paths []string, out, class string, o Inference) (maps []Explained, err error) {
	spec, wanted := model.Spec(), nn.Predicted
	if class != "" {
		if wanted = slices.Index(spec.Classes, class); wanted < 0 {
			return nil, fmt.Errorf("--class is %q and must be one of %s", class, table.List(spec.Classes))
		}
	}
	files, err := planOutputs("explain "+class, paths, out)
	if err != nil {
		return nil, err
	}
	err = o.open(1, func(options nn.PredictOptions) error {
		explainer, err := nn.NewExplainer(model, options)
		if err != nil {
			return err
		}
		defer explainer.Close()
		maps, err = convert(ctx, files, orSilent(o.Monitor), func(file Written, img image.Image) (Explained, image.Image, error) {
			pixels := make([]uint8, formatOf(spec).Len())
			picture.Fit(pixels, img, formatOf(spec))
			x, err := explainer.Explain(nn.Batch{Images: pixels}, wanted)
			if err == nil && x.Heat == nil {
				err = errors.New("the architecture does not name its last feature map: set Features in its nn.Outputs")
			}
			if err != nil {
				return Explained{}, nil, err
			}
			return Explained{
				Written: file, Label: spec.Classes[spec.Decide(x.Logits)], Class: spec.Classes[x.Class],
				Probability: nn.Softmax(x.Logits)[x.Class], Map: slices.Collect(slices.Chunk(x.Heat, x.Cols)),
			}, picture.Overlay(img, x.Heat, x.Cols), nil
		})
		return err
	})
	return maps, err
}
