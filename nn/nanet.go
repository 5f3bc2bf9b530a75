package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

// NANet (Wang, Leng and Xu, 2024) is a U-Net that restores an image, and a
// classifier that sees only the restored one. The layers have the names that
// bench/nanet_torch.py gives them.
func init() {
	Register(Definition{Architecture: Architecture{Name: "paper", Width: 64, Norm: "none"}, Size: 224, Build: nanet(paperClassifier)})
	Register(Definition{Architecture: Architecture{Name: "small", Width: 8, Norm: "batch"}, Size: 96, Build: nanet(smallClassifier)})
}

const (
	nanetDepth    = 4 // halvings of the image
	nanetMaxWidth = 512
)

func nanet(classifier func(*Builder, *gorgonia.Node, int) *gorgonia.Node) func(*Builder, *gorgonia.Node, Spec) Outputs {
	return func(b *Builder, images *gorgonia.Node, spec Spec) Outputs {
		options := spec.Architecture
		if options.Width < 1 || options.Width > nanetMaxWidth {
			b.Fail(fmt.Errorf("the width is %d, and must be from 1 to %d", options.Width, nanetMaxWidth))
		}
		if options.Norm != "none" && options.Norm != "batch" {
			b.Fail(fmt.Errorf("unknown norm %q: use none or batch", options.Norm))
		}
		restored := denoiser(b, images, options, spec.Channels)
		return Outputs{Restored: restored, Logits: classifier(b, restored, len(spec.Classes))}
	}
}

func denoiser(b *Builder, x *gorgonia.Node, options Architecture, channels int) *gorgonia.Node {
	normalised := options.Norm == "batch"
	doubleConv := func(name string, x *gorgonia.Node, outputs int) *gorgonia.Node {
		for _, number := range []string{"1", "2"} {
			x = b.Conv(name+".conv"+number, x, outputs, kernels.Square(3, 1, 1), Bias(!normalised))
			if normalised {
				x = b.BatchNorm(name+".norm"+number, x)
			}
			x = b.ReLU(x)
		}
		return x
	}
	halving := kernels.Square(2, 2, 0)

	var skips [nanetDepth]*gorgonia.Node
	for level := range nanetDepth {
		skips[level] = doubleConv(fmt.Sprint("denoiser.down.", level), x, options.Width<<level)
		x = b.MaxPool(skips[level], halving)
	}
	x = doubleConv(fmt.Sprint("denoiser.down.", nanetDepth), x, options.Width<<nanetDepth)
	for stage := range nanetDepth {
		level := nanetDepth - 1 - stage
		x = b.ConvTranspose(fmt.Sprint("denoiser.up.", stage), x, options.Width<<level, halving, WithBias)
		x = b.PadLike(x, skips[level]) // pooling may have dropped an odd row or column
		x = doubleConv(fmt.Sprint("denoiser.merge.", stage), b.Concat(skips[level], x), options.Width<<level)
	}
	return b.Conv("denoiser.head", x, channels, kernels.Square(1, 1, 0), WithBias)
}

// The classifiers' layers are numbered by their places in a torch.nn.Sequential.
func featureLayer(place int) string { return fmt.Sprint("classifier.features.", place) }
func denseLayer(place int) string   { return fmt.Sprint("classifier.classifier.", place) }

func paperClassifier(b *Builder, x *gorgonia.Node, classes int) *gorgonia.Node {
	conv := func(place int, x *gorgonia.Node, outputs, size, stride, pad int) *gorgonia.Node {
		return b.ReLU(b.Conv(featureLayer(place), x, outputs, kernels.Square(size, stride, pad), WithBias))
	}
	pool := kernels.Square(3, 2, 0)
	x = b.MaxPool(conv(0, x, 64, 11, 4, 2), pool)
	x = b.MaxPool(conv(3, x, 192, 5, 1, 2), pool)
	x = conv(6, x, 384, 3, 1, 1)
	x = conv(8, x, 256, 3, 1, 1)
	x = b.MaxPool(conv(10, x, 256, 3, 1, 1), pool)
	x = b.AdaptiveAvgPool(x, 6, 6)
	x = b.ReLU(b.Dense(denseLayer(1), b.Dropout(x, 0.5), 2048, WithBias))
	x = b.ReLU(b.Dense(denseLayer(4), b.Dropout(x, 0.5), 2048, WithBias))
	return b.Dense(denseLayer(6), x, classes, WithBias)
}

func smallClassifier(b *Builder, x *gorgonia.Node, classes int) *gorgonia.Node {
	conv := func(place int, x *gorgonia.Node, outputs, size, stride int) *gorgonia.Node {
		x = b.Conv(featureLayer(place), x, outputs, kernels.Square(size, stride, size/2), NoBias)
		return b.ReLU(b.BatchNorm(featureLayer(place+1), x))
	}
	pool := kernels.Square(3, 2, 0)
	x = b.MaxPool(conv(0, x, 16, 11, 2), pool)
	x = b.MaxPool(conv(4, x, 48, 5, 1), pool)
	x = conv(8, x, 64, 3, 1)
	x = conv(11, x, 64, 3, 1)
	x = conv(14, x, 128, 3, 1)
	x = b.AdaptiveMaxPool(x, 1, 1)
	x = b.ReLU(b.Dense(denseLayer(0), x, 256, WithBias))
	return b.Dense(denseLayer(3), b.Dropout(x, 0.1), classes, WithBias)
}
