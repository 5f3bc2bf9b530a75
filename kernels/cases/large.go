package cases

import "github.com/quell/quell/kernels"

// largeCases are layers of the presets, with the batch cut so that none
// passes 4 GFLOP.
func largeCases() []Case {
	square := kernels.Square
	var list []Case
	for _, l := range []Layer{
		{shape(1, 224, 224, 64), 64, same(3), Bias | ReLU},
		{shape(1, 56, 56, 256), 256, same(3), Bias | Gate | Sliced},
		{shape(2, 14, 14, 512), 1024, same(3), Bias | Sums},
		{shape(4, 112, 112, 128), 256, square(2, 2, 0), Bias | Sliced},
		{shape(8, 224, 224, 3), 64, square(11, 4, 2), Bias | ReLU},
		{shape(8, 27, 27, 64), 192, same(5), Bias | ReLU},
		{shape(8, 6, 6, 256), 2048, square(6, 1, 0), Bias | ReLU},
		{shape(32, 96, 96, 16), 8, same(3), Sums},
		{shape(32, 96, 96, 3), 16, square(11, 2, 5), Sums},
		{shape(8, 224, 224, 3), 64, square(7, 2, 3), Sums},
		{shape(8, 56, 56, 64), 256, same(1), Sums},
		{shape(8, 28, 28, 512), 1024, square(1, 2, 0), Sums},
		{shape(8, 112, 112, 96), 96, square(3, 2, 1), Depthwise | Sums},
		{shape(8, 14, 14, 576), 576, same(3), Depthwise | Sums},
	} {
		list = append(list, l.Cases()...)
	}
	first, head := Layer{shape(2, 224, 224, 3), 64, same(3), Bias | ReLU}, Layer{shape(2, 224, 224, 64), 3, same(1), Bias}
	halving := windowPool(shape(2, 224, 224, 64), square(2, 2, 0), AddInPlace|Gate)
	overlapping := windowPool(shape(8, 55, 55, 64), square(3, 2, 0), Gate)
	norm := normalizer{input: shape(8, 112, 112, 32), options: ReLU}
	images := shape(8, 224, 224, 3)
	list = append(list,
		first.Conv(), first.ConvWeightGrad(), head.Conv(),
		halving.forward(true), halving.backward(), overlapping.forward(true), overlapping.backward(),
		momentsCase(norm.input, 0.5, 0), norm.forward(true), norm.gradSums(), norm.grad(),
		normalizer{input: shape(8, 56, 56, 256), options: Add | ReLU}.forward(true),
		channelSumCase(shape(4, 112, 112, 128), Sliced),
		augmentCase(images, true, 0), mseCase(images, true, 0),
		entropy{samples: 512, classes: 1000, spread: 2, weighted: true, grad: true}.build(),
		squaredNormCase(5_000_003), updateCase(5_000_003, "adam/decoupled/clipped", decayed, decoupled, maxNorm(0.4)),
	)
	for i := range list {
		list[i].Large = true
	}
	return list
}
