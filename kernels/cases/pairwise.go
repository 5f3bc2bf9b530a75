package cases

func pairwiseCases() []Case { return nil }

func largePairwiseCases() []Case { return nil }
