package tabular

import (
	"cmp"
	"errors"
	"fmt"
	"maps"
	"math"
	"slices"
	"time"

	"github.com/quell/quell/data/table"
	"github.com/quell/quell/solvers/gram"
	"github.com/quell/quell/solvers/semisup"
)

// Method is a kind of model.
type Method string

// The methods.
const (
	SVR     Method = "svr"     // regression of one or more targets
	SVM     Method = "svm"     // classification
	Semisup Method = "semisup" // classification where most rows have no label
)

// Validation is how a model's error is measured.
type Validation string

// The kinds of validation. The empty one means Auto.
const (
	// Auto is Cross for a small table and HoldOut for a large one. When there is
	// nothing to tune it is None, unless [Options.Folds] or [Options.Group] is given.
	Auto Validation = "auto"
	// Cross predicts each fold from the others, tuning anew on those if there is tuning.
	Cross Validation = "cross"
	// HoldOut tunes and fits without a fifth of the rows, and predicts those.
	HoldOut Validation = "holdout"
	None    Validation = "none"
)

// Monitor follows a fit. Its methods are called one at a time.
type Monitor interface {
	// Note says what is being done.
	Note(message string)
	// Warn reports something that the user may want to put right.
	Warn(message string)
	// Count follows a long task.
	Count(task string, done, total int)
}

type silent struct{}

func (silent) Note(string)            {}
func (silent) Warn(string)            {}
func (silent) Count(string, int, int) {}

func orSilent(m Monitor) Monitor {
	if m == nil {
		return silent{}
	}
	return m
}

// Options say what to fit. Only Method and Targets are needed, and a LIBSVM
// table needs no Targets.
type Options struct {
	Method  Method
	Targets []string
	// Inputs are by default all columns but the targets, Ignore, Group, and ids.
	Inputs, Ignore []string
	// Categorical inputs become a column of 0 and 1 for each of their values.
	Categorical []string
	// Group names a column. Rows that agree in it are held out together.
	Group string

	Kernel gram.Kind // by default RBF
	Degree int       // of a polynomial kernel; by default 3
	Coef0  *float64  // of a polynomial kernel; by default 1
	// C, Gamma and Epsilon are on the standardised scale. Those that are nil are
	// tuned, unless C and Gamma (C alone, with a linear kernel) are given: then
	// nothing is, and Epsilon is by default 0.1.
	C, Gamma, Epsilon *float64
	// ClassWeights multiply C for the classes they name. Balanced multiplies it
	// so that every class weighs the same in all.
	ClassWeights map[string]float64
	Balanced     bool

	Validation Validation
	Folds      int           // of Cross; by default 5
	Trials     int           // of annealing, for each target; by default [DefaultTrials]
	MaxTime    time.Duration // for all tuning together; by default no limit
	Seed       uint64

	Tolerance  float64 // of the solver; by default 0.001
	CacheBytes int     // for the solver's kernel rows

	// FewLabels steers [Semisup], which takes its seed from Seed, and its ratios
	// by class name from Ratios.
	FewLabels semisup.Options
	Ratios    map[string]float64

	Monitor Monitor
}

const (
	defaultEpsilon = 0.1
	defaultFolds   = 5
)

func (o Options) kernel() gram.Kind { return cmp.Or(o.Kernel, gram.RBF) }

// tunes reports whether there is anything to anneal.
func (o Options) tunes() bool { return o.C == nil || o.Gamma == nil && o.kernel() != gram.Linear }

func valueOr(given *float64, otherwise float64) float64 {
	if given == nil {
		return otherwise
	}
	return *given
}

// Check returns what is wrong with the options, whatever the table.
func (o Options) Check() error {
	positive := map[string]float64{"--c": valueOr(o.C, 1), "--gamma": valueOr(o.Gamma, 1), "--tolerance": cmp.Or(o.Tolerance, 1)}
	for class, weight := range o.ClassWeights {
		positive["the weight of class "+class] = weight
	}
	for _, name := range slices.Sorted(maps.Keys(positive)) {
		if value := positive[name]; !(value > 0) || math.IsInf(value, 0) {
			return fmt.Errorf("%s is %v and must be a number above 0", name, value)
		}
	}
	switch epsilon := valueOr(o.Epsilon, 0); {
	case !slices.Contains([]Method{SVR, SVM, Semisup}, o.Method):
		return fmt.Errorf("the method is %q and must be %s, %s or %s", o.Method, SVR, SVM, Semisup)
	case !slices.Contains([]gram.Kind{gram.RBF, gram.Linear, gram.Polynomial}, o.kernel()):
		return fmt.Errorf("--kernel is %q and must be %s, %s or %s", o.Kernel, gram.RBF, gram.Linear, gram.Polynomial)
	case !slices.Contains([]Validation{"", Auto, Cross, HoldOut, None}, o.Validation):
		return fmt.Errorf("--validation is %q and must be %s, %s, %s or %s", o.Validation, Auto, Cross, HoldOut, None)
	case !(epsilon >= 0) || math.IsInf(epsilon, 0):
		return fmt.Errorf("--epsilon is %v and must be a number from 0 up", epsilon)
	case o.Method != SVR && len(o.Targets) > 1:
		return fmt.Errorf("a classifier has one target, and --target names %s: fit one model for each", table.List(o.Targets))
	case o.Method == SVR && (o.Balanced || len(o.ClassWeights) > 0):
		return errors.New("class weights are for classifiers: leave them out")
	case o.kernel() != gram.Polynomial && (o.Degree != 0 || o.Coef0 != nil):
		return errors.New("--degree and --coef0 need --kernel polynomial")
	case o.kernel() == gram.Linear && o.Gamma != nil:
		return errors.New("a linear kernel has no gamma: leave out --gamma")
	case o.Folds < 0 || o.Folds == 1:
		return fmt.Errorf("--folds is %d and must be at least 2", o.Folds)
	case o.Folds > 0 && (o.Validation == HoldOut || o.Validation == None):
		return fmt.Errorf("--folds is for cross-validation: leave it out, or --validation %s", o.Validation)
	case min(o.Trials, o.Degree, o.CacheBytes) < 0 || o.MaxTime < 0:
		return errors.New("--trials, --degree, --cache and --max-time cannot be negative")
	}
	return nil
}
