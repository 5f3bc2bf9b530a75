package main

import (
	"fmt"
	"math/bits"
	"strconv"
	"strings"

	"github.com/mmcloughlin/avo/ir"
	"github.com/mmcloughlin/avo/operand"
	"github.com/mmcloughlin/avo/reg"
)

// The NEON kernels are the AVX2 ones at four lanes, translated an instruction at
// a time once they have their registers. So a kernel is described only once. An
// x86 register keeps its number, and these are the translation's own.
const (
	armAddress, armValue, armOther = "R19", "R20", "R21"
	armLoaded, armWork             = 31, 30 // vectors
	armVectors                     = 30     // left for the kernels
)

// arm collects the translation of a function.
type arm struct{ nodes []ir.Node }

// text is operands in the syntax of Go's arm64 assembler.
type text string

func (t text) Asm() string { return string(t) }

func (a *arm) emit(opcode, format string, args ...any) {
	a.nodes = append(a.nodes, &ir.Instruction{Opcode: opcode, Operands: []Op{text(fmt.Sprintf(format, args...))}})
}

func toARM(fn *ir.Function) error {
	var a arm
	for _, node := range fn.Nodes {
		instruction, ok := node.(*ir.Instruction)
		if !ok {
			a.nodes = append(a.nodes, node)
		} else if !a.scalar(instruction.Opcode, instruction.Operands) && !a.vector(instruction.Opcode, instruction.Operands) {
			return fmt.Errorf("%s: %s has no translation to NEON", fn.Name, instruction.Opcode)
		}
	}
	fn.Nodes, fn.ISA = a.nodes, nil
	return nil
}

func number(r Op) uint32 { return uint32(reg.ToPhysical(r.(reg.Register)).PhysicalIndex()) }

func general(r Op) string { return fmt.Sprint("R", number(r)) }

func immediate(o Op) int64 {
	value, _ := strconv.ParseInt(strings.TrimPrefix(o.Asm(), "$"), 0, 64) // avo prints only such numbers
	return value
}

// memory returns m as a register and an offset.
func (a *arm) memory(m Mem) string {
	switch {
	case m.Base == reg.FramePointer:
		return m.Asm()
	case m.Base == reg.StackPointer:
		return fmt.Sprintf("%d(RSP)", m.Disp+8) // past the saved link register
	case m.Base == reg.StaticBase:
		a.emit("MOVD", "$%s, %s", m.Asm(), armAddress)
		return "(" + armAddress + ")"
	case m.Index != nil:
		a.emit("ADD", "%s<<%d, %s, %s", general(m.Index), bits.TrailingZeros8(m.Scale), general(m.Base), armAddress)
		return fmt.Sprintf("%d(%s)", m.Disp, armAddress)
	}
	return fmt.Sprintf("%d(%s)", m.Disp, general(m.Base))
}

// pointer returns a register that holds m's address.
func (a *arm) pointer(m Mem) string {
	offset, base, _ := strings.Cut(strings.TrimSuffix(a.memory(m), ")"), "(")
	if offset == "" || offset == "0" {
		return base
	}
	a.emit("ADD", "$%s, %s, %s", offset, base, armAddress)
	return armAddress
}

// integer returns o as a constant or a register, loading it into spare if need be.
func (a *arm) integer(o Op, spare string) string {
	switch o := o.(type) {
	case Mem:
		a.emit("MOVD", "%s, %s", a.memory(o), spare)
		return spare
	case operand.Constant:
		return fmt.Sprint("$", immediate(o))
	}
	return general(o)
}

// change applies an instruction to a register or to memory.
func (a *arm) change(opcode string, by, target Op) {
	a.emit(opcode, "%s, %s", a.integer(by, armOther), a.integer(target, armValue))
	if m, ok := target.(Mem); ok {
		a.emit("MOVD", "%s, %s", armValue, a.memory(m))
	}
}

var (
	armBranches = map[string]string{"JMP": "JMP", "JE": "BEQ", "JZ": "BEQ", "JNE": "BNE", "JNZ": "BNE", "JL": "BLT", "JLE": "BLE", "JG": "BGT", "JGE": "BGE"}
	armChanges  = map[string]string{"ADDQ": "ADDS", "INCQ": "ADDS", "SUBQ": "SUBS", "DECQ": "SUBS", "ANDQ": "ANDS", "IMULQ": "MUL"}
	armMoves    = map[string]string{"MOVQ": "MOVD", "MOVL": "MOVWU", "MOVB": "MOVBU"}
)

// scalar translates an instruction on general registers. Those that set x86's
// flags set ARM's, and nothing else does.
func (a *arm) scalar(opcode string, o []Op) bool {
	if branch, ok := armBranches[opcode]; ok {
		a.emit(branch, "%s", o[0].Asm())
		return true
	}
	switch opcode {
	case "VZEROUPPER":
	case "RET":
		a.nodes = append(a.nodes, &ir.Instruction{Opcode: "RET", IsTerminal: true})
	case "ADDQ", "SUBQ", "ANDQ", "IMULQ":
		a.change(armChanges[opcode], o[0], o[1])
	case "INCQ", "DECQ":
		a.change(armChanges[opcode], U8(1), o[0])
	case "IMUL3Q":
		a.emit("MOVD", "%s, %s", a.integer(o[0], ""), armOther)
		a.emit("MUL", "%s, %s, %s", armOther, a.integer(o[1], armValue), general(o[2]))
	case "MOVQ", "MOVL", "MOVB":
		if m, ok := o[0].(Mem); ok {
			a.emit(armMoves[opcode], "%s, %s", a.memory(m), general(o[1]))
		} else if m, ok := o[1].(Mem); ok {
			a.emit(armMoves[opcode], "%s, %s", general(o[0]), a.memory(m))
		} else {
			a.emit("MOVD", "%s, %s", a.integer(o[0], ""), general(o[1]))
		}
	case "LEAQ":
		a.emit("MOVD", "%s, %s", a.pointer(o[0].(Mem)), general(o[1]))
	case "CMPQ":
		a.emit("CMP", "%s, %s", a.integer(o[1], armOther), a.integer(o[0], armValue))
	case "CMPB":
		a.emit("MOVB", "%s, %s", a.memory(o[0].(Mem)), armValue)
		a.emit("CMP", "%s, %s", a.integer(o[1], ""), armValue)
	case "TESTQ":
		a.emit("TST", "%s, %s", a.integer(o[0], armOther), a.integer(o[1], armValue))
	case "CMOVQGT":
		a.emit("CSEL", "GT, %s, %s, %[2]s", general(o[0]), general(o[1]))
	case "BSFL":
		a.emit("TSTW", "%s, %[1]s", general(o[0]))
		a.emit("RBITW", "%s, %s", general(o[0]), general(o[1]))
		a.emit("CLZW", "%s, %[1]s", general(o[1]))
	case "PREFETCHT0", "PREFETCHT1":
		a.emit("PRFM", "(%s), %s", a.pointer(o[0].(Mem)), map[string]string{"PREFETCHT0": "PLDL1KEEP", "PREFETCHT1": "PLDL2KEEP"}[opcode])
	default:
		return false
	}
	return true
}
