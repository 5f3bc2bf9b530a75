package nn

import (
	"fmt"

	"gorgonia.org/gorgonia"

	"github.com/quell/quell/kernels"
)

// These classifiers have the layers, tensor names and initial distributions of
// torchvision's models of the same names.
func init() {
	for name, build := range map[string]buildFunc{
		"alexnet":     alexNet(4096),
		"vgg16":       vgg16,
		"resnet18":    resNet(basicBlock, 2, 2, 2, 2),
		"resnet50":    resNet(bottleneck, 3, 4, 6, 3),
		"mobilenetv2": mobileNetV2,
	} {
		Register(Definition{Architecture: Architecture{Name: name, Width: 8, Norm: "batch"}, Size: 224, Build: build})
	}
}

type buildFunc = func(*Builder, *gorgonia.Node, Spec) Outputs

// centred returns an odd window that divides an image's size by its stride.
func centred(size, stride int) kernels.Window { return kernels.Square(size, stride, size/2) }

// alexNet has dense layers of the given width.
func alexNet(hidden int) buildFunc {
	return func(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
		conv := func(place int, x *gorgonia.Node, outputs int, window kernels.Window) *gorgonia.Node {
			return b.ReLU(b.Conv(featureLayer(place), x, outputs, window, WithBias))
		}
		pool := kernels.Square(3, 2, 0)
		x = b.MaxPool(conv(0, x, 64, kernels.Square(11, 4, 2)), pool)
		x = b.MaxPool(conv(3, x, 192, centred(5, 1)), pool)
		x = conv(6, x, 384, centred(3, 1))
		x = conv(8, x, 256, centred(3, 1))
		features := conv(10, x, 256, centred(3, 1))
		x = b.AdaptiveAvgPool(b.MaxPool(features, pool), 6, 6)
		x = b.ReLU(b.Dense(denseLayer(1), b.Dropout(x, 0.5), hidden, WithBias))
		x = b.ReLU(b.Dense(denseLayer(4), b.Dropout(x, 0.5), hidden, WithBias))
		return Outputs{Features: features, Logits: b.Dense(denseLayer(6), x, len(spec.Classes), WithBias)}
	}
}

func vgg16(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
	b.ConvInit, b.DenseInit = KaimingInit, SmallNormalInit
	var features *gorgonia.Node
	place := 0
	for _, stage := range []struct{ convs, outputs int }{{2, 64}, {2, 128}, {3, 256}, {3, 512}, {3, 512}} {
		for range stage.convs {
			x = b.ReLU(b.Conv(featureLayer(place), x, stage.outputs, centred(3, 1), WithBias))
			place += 2
		}
		features, x = x, b.MaxPool(x, kernels.Square(2, 2, 0))
		place++
	}
	x = b.AdaptiveAvgPool(x, 7, 7)
	x = b.Dropout(b.ReLU(b.Dense(denseLayer(0), x, 4096, WithBias)), 0.5)
	x = b.Dropout(b.ReLU(b.Dense(denseLayer(3), x, 4096, WithBias)), 0.5)
	return Outputs{Features: features, Logits: b.Dense(denseLayer(6), x, len(spec.Classes), WithBias)}
}

// residualConv is a convolution in a ResNet's block.
type residualConv struct{ outputs, size, stride int }

func basicBlock(width, stride int) []residualConv {
	return []residualConv{{width, 3, stride}, {width, 3, 1}}
}

func bottleneck(width, stride int) []residualConv {
	return []residualConv{{width, 1, 1}, {width, 3, stride}, {4 * width, 1, 1}}
}

// resNet has the given number of blocks in each stage.
func resNet(block func(width, stride int) []residualConv, depths ...int) buildFunc {
	return func(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
		b.ConvInit = KaimingInit
		x = b.ReLU(b.BatchNorm("bn1", b.Conv("conv1", x, 64, centred(7, 2), NoBias)))
		x = b.MaxPool(x, centred(3, 2))
		for stage, depth := range depths {
			for i := range depth {
				stride := 1
				if stage > 0 && i == 0 {
					stride = 2
				}
				x = residual(b, fmt.Sprintf("layer%d.%d.", stage+1, i), x, block(64<<stage, stride), stride)
			}
		}
		return Outputs{Features: x, Logits: b.Dense("fc", b.AdaptiveAvgPool(x, 1, 1), len(spec.Classes), WithBias)}
	}
}

func residual(b *Builder, prefix string, x *gorgonia.Node, convs []residualConv, stride int) *gorgonia.Node {
	y := x
	for i, c := range convs {
		if i > 0 {
			y = b.ReLU(y)
		}
		y = b.BatchNorm(fmt.Sprint(prefix, "bn", i+1), b.Conv(fmt.Sprint(prefix, "conv", i+1), y, c.outputs, centred(c.size, c.stride), NoBias))
	}
	if stride > 1 || channelsOf(x) != channelsOf(y) {
		x = b.BatchNorm(prefix+"downsample.1", b.Conv(prefix+"downsample.0", x, channelsOf(y), centred(1, stride), NoBias))
	}
	return b.ReLU(b.Add(y, x))
}

func mobileNetV2(b *Builder, x *gorgonia.Node, spec Spec) Outputs {
	b.ConvInit, b.DenseInit = KaimingInit, SmallNormalInit
	x = convNormReLU6(b, featureLayer(0), x, 32, centred(3, 2))
	place := 1
	for _, stage := range []struct{ expansion, outputs, blocks, stride int }{
		{1, 16, 1, 1}, {6, 24, 2, 2}, {6, 32, 3, 2}, {6, 64, 4, 2}, {6, 96, 3, 1}, {6, 160, 3, 2}, {6, 320, 1, 1},
	} {
		for range stage.blocks {
			x = invertedResidual(b, featureLayer(place)+".conv.", x, stage.expansion, stage.outputs, stage.stride)
			place, stage.stride = place+1, 1
		}
	}
	features := convNormReLU6(b, featureLayer(place), x, 1280, centred(1, 1))
	x = b.Dropout(b.AdaptiveAvgPool(features, 1, 1), 0.2)
	return Outputs{Features: features, Logits: b.Dense(denseLayer(1), x, len(spec.Classes), WithBias)}
}

func convNormReLU6(b *Builder, name string, x *gorgonia.Node, outputs int, window kernels.Window) *gorgonia.Node {
	return b.ReLU6(b.BatchNorm(name+".1", b.Conv(name+".0", x, outputs, window, NoBias)))
}

func invertedResidual(b *Builder, prefix string, x *gorgonia.Node, expansion, outputs, stride int) *gorgonia.Node {
	y, place := x, 0
	if expansion > 1 {
		y, place = convNormReLU6(b, prefix+"0", x, expansion*channelsOf(x), centred(1, 1)), 1
	}
	y = b.ReLU6(b.BatchNorm(fmt.Sprint(prefix, place, ".1"), b.DepthwiseConv(fmt.Sprint(prefix, place, ".0"), y, centred(3, stride), NoBias)))
	y = b.BatchNorm(fmt.Sprint(prefix, place+2), b.Conv(fmt.Sprint(prefix, place+1), y, outputs, centred(1, 1), NoBias))
	if stride == 1 && channelsOf(x) == outputs {
		return b.Add(y, x)
	}
	return y
}
