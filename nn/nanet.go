package nn

import (
	"errors"
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

// NANet (Wang, Leng and Xu, 2024) is a U-Net that restores an image, and a
// classifier that sees only the restored one. The layers have the names that
// bench/nanet_torch.py gives them. The paper's classifier is a narrower AlexNet.
func init() {
	Register(Definition{Architecture: Architecture{Name: "paper", Denoiser: true, Width: 64, Norm: "none"}, Size: 224, Build: alexNet(2048)})
	Register(Definition{Architecture: Architecture{Name: "small", Denoiser: true, Width: 8, Norm: "batch"}, Size: 96, Build: smallClassifier})
}

const (
	nanetDepth    = 4 // halvings of the image
	nanetMaxWidth = 512
)

// assemble builds d's layers, behind the denoiser if spec asks for it.
func (d Definition) assemble(b *Builder, images *gorgonia.Node, spec Spec) Outputs {
	options := spec.Architecture
	if !options.Denoiser {
		return d.Build(b, images, spec)
	}
	if options.Width < 1 || options.Width > nanetMaxWidth {
		b.Fail(fmt.Errorf("the width is %d, and must be from 1 to %d", options.Width, nanetMaxWidth))
	}
	if options.Norm != "none" && options.Norm != "batch" {
		b.Fail(fmt.Errorf("unknown norm %q: use none or batch", options.Norm))
	}
	b.prefix = DenoiserPrefix
	restored := denoiser(b, images, options, spec.Channels)
	b.prefix = options.ClassifierPrefix()
	outputs := d.Build(b, restored, spec)
	if outputs.Restored != nil {
		b.Fail(errors.New("it restores images itself: leave out the denoiser"))
	}
	outputs.Restored = restored
	return outputs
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
		skips[level] = doubleConv(fmt.Sprint("down.", level), x, options.Width<<level)
		x = b.MaxPool(skips[level], halving)
	}
	x = doubleConv(fmt.Sprint("down.", nanetDepth), x, options.Width<<nanetDepth)
	for stage := range nanetDepth {
		level := nanetDepth - 1 - stage
		x = b.ConvTranspose(fmt.Sprint("up.", stage), x, options.Width<<level, halving, WithBias)
		x = b.PadLike(x, skips[level]) // pooling may have dropped an odd row or column
		x = doubleConv(fmt.Sprint("merge.", stage), b.Concat(skips[level], x), options.Width<<level)
	}
	return b.Conv("head", x, channels, kernels.Square(1, 1, 0), WithBias)
}

// The classifiers' layers are numbered by their places in a torch.nn.Sequential.
func featureLayer(place int) string { return fmt.Sprint("features.", place) }
func denseLayer(place int) string   { return fmt.Sprint("classifier.", place) }

func smallClassifier(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
	conv := func(place int, x *gorgonia.Node, outputs, size, stride int) *gorgonia.Node {
		x = b.Conv(featureLayer(place), x, outputs, kernels.Square(size, stride, size/2), NoBias)
		return b.ReLU(b.BatchNorm(featureLayer(place+1), x))
	}
	pool := kernels.Square(3, 2, 0)
	x = b.MaxPool(conv(0, x, 16, 11, 2), pool)
	x = b.MaxPool(conv(4, x, 48, 5, 1), pool)
	x = conv(8, x, 64, 3, 1)
	x = conv(11, x, 64, 3, 1)
	features := conv(14, x, 128, 3, 1)
	x = b.AdaptiveMaxPool(features, 1, 1)
	x = b.ReLU(b.Dense(denseLayer(0), x, 256, WithBias))
	return Outputs{Features: features, Logits: b.Dense(denseLayer(3), b.Dropout(x, 0.1), len(spec.Classes), WithBias)}
}
