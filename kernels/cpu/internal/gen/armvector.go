package main

import "fmt"

// neon holds the encodings of vector instructions, most of which Go's assembler
// does not know, with all registers zero. They are on four lanes of 32 bits
// unless their name says otherwise.
var neon = map[string]uint32{
	"FADD": 0x4E20D400, "FSUB": 0x4EA0D400, "FMUL": 0x6E20DC00, "FDIV": 0x6E20FC00, "FMLA": 0x4E20CC00, "FMLS": 0x4EA0CC00,
	"FADD.2D": 0x4E60D400, "FMLA.2D": 0x4E60CC00, "FCVTL": 0x0E617800,
	"FCMEQ": 0x4E20E400, "FCMGE": 0x6E20E400, "FCMGT": 0x6EA0E400, "CMEQ": 0x6EA08C00, "CMGT": 0x4EA03400,
	"AND": 0x4E201C00, "ORR": 0x4EA01C00, "EOR": 0x6E201C00, "NOT": 0x6E205800, "BSL": 0x6E601C00,
	"ADD": 0x4EA08400, "SUB": 0x6EA08400, "MUL": 0x4EA09C00, "NEG": 0x6EA0B800, "UMULL": 0x2EA0C000,
	"SCVTF": 0x4E21D800, "FCVTNS": 0x4E21A800, "FCVTZS": 0x4EA1B800, "FRINTN": 0x4E218800, "FSQRT": 0x6EA1F800, "FRSQRTE": 0x6EA1D800,
	"ZIP1": 0x4E803800, "ZIP2": 0x4E807800, "ZIP1.2D": 0x4EC03800, "ZIP2.2D": 0x4EC07800, "DUP": 0x4E040400,
	"REV64": 0x4EA00800, "EXT.8": 0x6E004000, "XTN.2S": 0x0EA12800, "XTN.4H": 0x0E612800, "UXTL": 0x2F10A400,
	"USHL": 0x6EA04400, "SHL": 0x4F005400, "USHR": 0x6F000400, "SSHR": 0x4F000400,
}

// twins are the x86 instructions that NEON has too.
var twins = map[string]string{
	"VADDPS": "FADD", "VSUBPS": "FSUB", "VMULPS": "FMUL", "VDIVPS": "FDIV", "VFMADD231PS": "FMLA", "VFNMADD231PS": "FMLS",
	"VADDPD": "FADD.2D", "VFMADD231PD": "FMLA.2D", "VANDPS": "AND", "VORPS": "ORR", "VXORPS": "EOR",
	"VPADDD": "ADD", "VPSUBD": "SUB", "VPMULLD": "MUL", "VPCMPEQD": "CMEQ", "VPCMPGTD": "CMGT",
	"VUNPCKLPS": "ZIP1", "VUNPCKHPS": "ZIP2", "VUNPCKLPD": "ZIP1.2D", "VUNPCKHPD": "ZIP2.2D",
	"VCVTDQ2PS": "SCVTF", "VCVTPS2DQ": "FCVTNS", "VCVTTPS2DQ": "FCVTZS", "VSQRTPS": "FSQRT", "VRSQRTPS": "FRSQRTE",
	"VCVTPS2PD": "FCVTL", "VPMOVZXWD": "UXTL", "VPBROADCASTD": "DUP",
}

// word emits an instruction whose operands are in ARM's order, the result first.
// A shift takes the bits that encode its distance in place of a second source.
func (a *arm) word(name string, operands ...uint32) {
	code := neon[name]
	for i, operand := range operands {
		code |= operand << []int{0, 5, 16}[i]
	}
	a.emit("WORD", "$%#08x // %s %s", code, name, fmt.Sprint(operands))
}

func (a *arm) move(to, from uint32) { a.word("ORR", to, from, from) }

// source returns a vector register that holds o, which move loads if it is in memory.
func (a *arm) source(o Op, move string) uint32 {
	m, ok := o.(Mem)
	if !ok {
		return number(o)
	}
	a.emit(move, "%s, F%d", a.memory(m), armLoaded)
	return armLoaded
}

// vector translates an instruction on vectors, whose result is its last operand.
func (a *arm) vector(opcode string, o []Op) bool {
	if to, ok := o[len(o)-1].(Mem); ok {
		return a.store(opcode, o, to)
	}
	to := number(o[len(o)-1])
	if name, ok := twins[opcode]; ok {
		move := "FMOVQ"
		if name == "FCVTL" || name == "UXTL" { // these widen half a vector
			move = "FMOVD"
		}
		if len(o) == 2 {
			a.word(name, to, a.source(o[0], move))
		} else {
			a.word(name, to, number(o[1]), a.source(o[0], move))
		}
		return true
	}
	switch opcode {
	case "VMOVUPS":
		if m, ok := o[0].(Mem); ok {
			a.emit("FMOVQ", "%s, F%d", a.memory(m), to)
		} else if number(o[0]) != to {
			a.move(to, number(o[0]))
		}
	case "VBROADCASTSS":
		a.emit("VLD1R", "(%s), [V%d.S4]", a.pointer(o[0].(Mem)), to)
	case "VMOVDDUP":
		a.emit("VLD1R", "(%s), [V%d.D2]", a.pointer(o[0].(Mem)), to)
	case "VMOVQ":
		a.emit("FMOVD", "%s, F%d", general(o[0]), to)
	case "VFMADD213PS":
		a.move(armWork, a.source(o[0], "FMOVQ"))
		a.word("FMLA", armWork, number(o[1]), to)
		a.move(to, armWork)
	case "VMAXPS", "VMINPS": // FMAX and FMIN treat NaN otherwise
		x, y := number(o[1]), a.source(o[0], "FMOVQ")
		a.compare(armWork, x, map[string]int64{"VMAXPS": greater, "VMINPS": less}[opcode], y)
		a.word("BSL", armWork, x, y)
		a.move(to, armWork)
	case "VBLENDVPS":
		a.move(armWork, number(o[0]))
		a.word("BSL", armWork, number(o[1]), number(o[2]))
		a.move(to, armWork)
	case "VCMPPS":
		return a.compare(to, number(o[2]), immediate(o[0]), a.source(o[1], "FMOVQ"))
	case "VROUNDPS":
		a.word("FRINTN", to, number(o[1]))
		return immediate(o[0])&7 == 0
	case "VPERMILPS":
		switch from := number(o[1]); immediate(o[0]) {
		case swapHalves:
			a.word("EXT.8", to, from, from)
		case swapNeighbours:
			a.word("REV64", to, from)
		default:
			return false
		}
	case "VPACKUSDW": // for the lower half alone
		a.word("XTN.4H", to, number(o[1]))
	case "VPMULUDQ":
		a.word("XTN.2S", armWork, number(o[0]))
		a.word("XTN.2S", armLoaded, number(o[1]))
		a.word("UMULL", to, armWork, armLoaded)
	case "VPSLLD":
		a.word("SHL", to, number(o[1]), uint32(32+immediate(o[0])))
	case "VPSRLD":
		a.word("USHR", to, number(o[1]), uint32(64-immediate(o[0])))
	case "VPSRAD":
		a.word("SSHR", to, number(o[1]), uint32(64-immediate(o[0])))
	case "VPSRLQ":
		a.word("USHR", to, number(o[1]), uint32(128-immediate(o[0])))
	case "VPSRLVD":
		a.word("NEG", armWork, number(o[0]))
		a.word("USHL", to, number(o[1]), armWork)
	case "VPGATHERDD": // of all lanes
		for lane := range 4 {
			a.emit("VMOV", "V%d.S[%d], %s", number(o[1].(Mem).Index), lane, armAddress)
			a.emit("ADD", "%s.SXTW, %s, %[1]s", armAddress, general(o[1].(Mem).Base))
			a.emit("VLD1", "(%s), V%d.S[%d]", armAddress, to, lane)
		}
	case "VMOVMSKPS": // of a comparison, whose lanes are all ones or all zeros
		a.word("XTN.4H", armWork, number(o[0]))
		a.emit("FMOVD", "F%d, %s", armWork, armValue)
		a.emit("AND", "$0x0001000100010001, %s", armValue)
		a.emit("MOVD", "$0x0001000200040008, %s", armOther)
		a.emit("MUL", "%s, %s", armOther, armValue)
		a.emit("LSR", "$48, %s, %s", armValue, general(o[1]))
	default:
		return false
	}
	return true
}

func (a *arm) compare(to, x uint32, predicate int64, y uint32) bool {
	switch predicate {
	case equal:
		a.word("FCMEQ", to, x, y)
	case less:
		a.word("FCMGT", to, y, x)
	case greater:
		a.word("FCMGT", to, x, y)
	case notAtMost:
		a.word("FCMGE", to, y, x)
		a.word("NOT", to, to)
	case notAtLeast:
		a.word("FCMGE", to, x, y)
		a.word("NOT", to, to)
	case unordered:
		a.word("FCMEQ", armWork, x, x)
		a.word("FCMEQ", to, y, y)
		a.word("AND", to, to, armWork)
		a.word("NOT", to, to)
	default:
		return false
	}
	return true
}

func (a *arm) store(opcode string, o []Op, to Mem) bool {
	if move, ok := map[string]string{"VMOVUPS": "FMOVQ", "VMOVUPD": "FMOVQ", "VMOVQ": "FMOVD", "VMOVSS": "FMOVS"}[opcode]; ok {
		a.emit(move, "F%d, %s", number(o[0]), a.memory(to))
		return true
	}
	// The lanes left out may be another thread's, so they are not even read.
	base := a.pointer(to)
	for lane := range 4 {
		a.emit("VMOV", "V%d.S[%d], %s", number(o[1]), lane, armValue)
		a.emit("CBZ", "%s, 3(PC)", armValue)
		a.emit("VMOV", "V%d.S[%d], %s", number(o[0]), lane, armValue)
		a.emit("MOVW", "%s, %d(%s)", armValue, 4*lane, base)
	}
	return opcode == "VMASKMOVPS"
}
