package kernels

// Philox is the counter-based generator Philox4x32-10 (Salmon et al., 2011):
// four random words that depend on nothing but key and counter.
func Philox(key [2]uint32, counter [4]uint32) [4]uint32 {
	k0, k1 := key[0], key[1]
	a, b, c, d := counter[0], counter[1], counter[2], counter[3]
	for range 10 {
		p, q := 0xD2511F53*uint64(a), 0xCD9E8D57*uint64(c)
		a, b, c, d = uint32(q>>32)^b^k0, uint32(q), uint32(p>>32)^d^k1, uint32(p)
		k0 += 0x9E3779B9
		k1 += 0xBB67AE85
	}
	return [4]uint32{a, b, c, d}
}

// Unit maps a random word into the open interval (0, 1), with no rounding.
func Unit(word uint32) float32 { return (float32(word>>9) + 0.5) / (1 << 23) }
