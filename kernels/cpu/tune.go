package cpu

func tune(_ string, v int) int { return v }
