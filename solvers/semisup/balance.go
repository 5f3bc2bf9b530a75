package semisup

import (
	"context"
	"math"
	"slices"

	"gonum.org/v1/gonum/floats"

	"github.com/quell/quell/solvers/dual"
	"github.com/quell/quell/solvers/gram"
)

// Balance says where the classes' shares in the balance constraint came from.
type Balance string

// The sources of the shares.
const (
	Given     Balance = "given"     // by [Options].Ratios
	Equal     Balance = "equal"     // every class is as common as any other
	Estimated Balance = "estimated" // from the labels and a supervised SVM
	Labels    Balance = "labels"    // as among the labels, which are most of the rows
)

// guess is one set of shares to fit. Of several, the fit with the least
// handicap·objective is kept.
type guess struct {
	source   Balance
	shares   []float64
	handicap float64
}

// guesses returns the shares worth fitting.
//
// A few labels are a poor guide: seven of ten come as readily from equal classes
// as from four to one, and people often label as many of each class whatever the
// truth. Yet a wrong share forces the boundary through a class. So equal shares
// compete with an estimate.
func (f *fitter) guesses(ctx context.Context) ([]guess, error) {
	labelled, classes := float64(len(f.labels)), len(f.counts)
	switch {
	case f.Ratios != nil:
		return []guess{{Given, f.Ratios, 1}}, nil
	case f.bank.pool == 0:
		return []guess{{Labels, shares(f.counts), 1}}, nil
	}
	equal := guess{Equal, evenShares(classes), 1}
	var chiSquare float64
	for _, share := range shares(f.counts) {
		chiSquare += labelled * float64(classes) * math.Pow(share-1/float64(classes), 2)
	}
	freedom := float64(classes - 1)

	if chiSquare <= 1.5*freedom {
		// The counts say nothing, so they are kept from swaying the SVM.
		estimate, err := f.supervisedShares(ctx, int(slices.Min(f.counts)))
		if err != nil || floats.Distance(estimate, equal.shares, 1) < min(0.25, 0.8*math.Sqrt(freedom/labelled)) {
			return []guess{equal}, err
		}
		return []guess{equal, {Estimated, estimate, 1}}, nil
	}

	estimate, err := f.supervisedShares(ctx, len(f.labels))
	if err != nil {
		return nil, err
	}
	for class, share := range shares(f.counts) {
		estimate[class] = (estimate[class] + share) / 2
		// Rows forced into a rare class are mostly errors, so its share errs low.
		if 2*f.counts[class] <= slices.Max(f.counts) {
			estimate[class] = min(estimate[class], share-0.8*math.Sqrt(share*(1-share)/labelled))
		}
	}
	// Unequal shares have the lower objective even where no gap backs them, so
	// counts that could well be chance must win by more.
	if chiSquare < freedom+2*math.Sqrt(2*freedom) {
		equal.handicap = 0.9
	}
	return []guess{equal, {Estimated, shares(estimate), 1}}, nil
}

// supervisedShares returns the classes' shares of the unlabelled points, as an
// SVM sees them. It learns from up to perClass labels of each class, on the even
// mix of kernels, with a free bias.
func (f *fitter) supervisedShares(ctx context.Context, perClass int) ([]float64, error) {
	n, labelled := f.bank.kernels[0].matrix.Rows, len(f.labels)
	weights := f.bank.evenWeights()
	mixed, square := gram.NewMatrix(labelled, n), gram.NewMatrix(labelled, labelled)
	taken := make([]int, len(f.counts))
	var rows, labels []int
	for i, class := range f.labels {
		f.bank.mixRow(weights, i, mixed.Row(i))
		copy(square.Row(i), mixed.Row(i))
		if taken[class]++; taken[class] <= perClass {
			rows, labels = append(rows, i), append(labels, class)
		}
	}

	solver := f.newSolver()
	defer solver.Close()
	var scores [][]float32
	for _, class := range taskClasses(len(f.counts)) {
		p := dual.Problem{Kernel: dual.Given(square), Rows: rows, Balanced: true}
		for _, y := range signs(labels, class) {
			p.Linear, p.Lower, p.Upper = append(p.Linear, -y), append(p.Lower, min(y*f.C, 0)), append(p.Upper, max(y*f.C, 0))
		}
		solution, err := solver.Solve(ctx, p)
		if err != nil {
			return nil, err
		}
		g := slices.Repeat([]float32{float32(solution.Bias)}, n)
		for v, beta := range solution.Beta {
			axpy(float32(beta), mixed.Row(rows[v]), g)
		}
		scores = append(scores, g)
	}
	votes, row := make([]float64, len(f.counts)), make([]float64, len(scores))
	for i := labelled; i < n; i++ {
		for t := range row {
			row[t] = float64(scores[t][i])
		}
		votes[winner(row)]++
	}
	for class, count := range votes {
		votes[class] = max(count, 0.04*float64(n-labelled)/float64(len(votes))) // no class vanishes
	}
	return shares(votes), nil
}
