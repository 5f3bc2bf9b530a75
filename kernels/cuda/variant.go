package cuda

import (
	"fmt"

	"github.com/quell/quell/kernels"
)

// variant is one way to run an op.
type variant struct {
	name string
	// cost estimates its time beside the rest of its family, to spare the tuner the hopeless.
	cost float64
	// scratch is the memory that it needs. Unless it is transient, that memory
	// starts as zeros and no other op touches it.
	scratch   int
	transient bool
	weights   layout // zero if it reads no packed weights
	renews    bool   // it writes them instead
	launches  func(at placement) ([]launch, error)
}

// placement is where a variant's scratch memory and packed weights lie.
type placement struct{ scratch, weights pointer }

// only returns the variant that is one launch.
func only(l launch) variant {
	return variant{launches: func(placement) ([]launch, error) { return []launch{l}, nil }}
}

// families returns the ways to run op, in families from the most wanted on. The
// variants of a family give identical bits, so timing may choose among them. The
// family follows from the shape, and a later one serves only if the self-check
// rejects all of an earlier one.
func (d *Device) families(op kernels.Op) [][]variant {
	if c, ok := convolutionOf(op); ok && !c.depthwise {
		return [][]variant{d.haloConv(c), d.winogradConv(c), d.gemmConv(c)}
	}
	if grad, ok := op.(*kernels.ConvWeightGrad); ok && !grad.Depthwise {
		return [][]variant{d.hopperWeightGrad(grad), d.winogradWeightGrad(grad), d.gemmWeightGrad(grad)}
	}
	return nil
}

// plan returns the variant that runs op.
func (d *Device) plan(op kernels.Op) (variant, error) {
	families := d.families(op)
	if families == nil {
		return lower(op)
	}
	for _, family := range families {
		if len(family) == 0 {
			continue
		}
		name, err := d.choose(op, family)
		if err != nil {
			return variant{}, err
		}
		for _, v := range family {
			if v.name == name {
				return v, nil
			}
		}
	}
	return variant{}, fmt.Errorf("no kernel gives the right result on %s; the card or its driver may be faulty, so update the driver or use another device", d.card.Name)
}

// lower returns the one way to run an op that has no families.
func lower(op kernels.Op) (variant, error) {
	if c, ok := convolutionOf(op); ok {
		return only(lowerDepthwise(c)), nil
	}
	switch op := op.(type) {
	case *kernels.ConvWeightGrad:
		return lowerDepthwiseGrad(op), nil
	case *kernels.Copy:
		return only(lowerCopy(op)), nil
	case *kernels.Dropout:
		return only(lowerDropout(op)), nil
	case *kernels.Augment:
		return only(lowerAugment(op)), nil
	case *kernels.Update:
		return lowerUpdate(op, layout{}, 0), nil
	case *kernels.Pool:
		return only(lowerPool(op)), nil
	case *kernels.PoolGrad:
		return only(lowerPoolGrad(op)), nil
	case *kernels.Moments:
		return columnSums("norm/moments", op.X, normParams{Sums: address(op.Sums)}), nil
	case *kernels.ChannelSum:
		return columnSums("norm/moments", op.X, normParams{DBeta: address(op.Sum)}), nil
	case *kernels.BatchNorm:
		return only(lowerBatchNorm(op)), nil
	case *kernels.NormGradSums:
		return lowerNormGradSums(op), nil
	case *kernels.NormGrad:
		return only(lowerNormGrad(op)), nil
	case *kernels.FoldNorm:
		return only(lowerFoldNorm(op)), nil
	case *kernels.MSE:
		return lowerMSE(op), nil
	case *kernels.CrossEntropy:
		return only(lowerCrossEntropy(op)), nil
	case *kernels.AllReduce:
		return lowerAllReduce(), nil
	case *kernels.Tally:
		return only(lowerTally(op)), nil
	case *kernels.SquaredNorm:
		return lowerSquaredNorm(op), nil
	}
	return lowerPairwise(op)
}
