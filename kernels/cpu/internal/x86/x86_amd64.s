#include "textflag.h"

// func mode() uint32
TEXT ·mode(SB), NOSPLIT, $0-4
	STMXCSR ret+0(FP)
	RET

// func SetMode(mode uint32)
TEXT ·SetMode(SB), NOSPLIT, $0-4
	LDMXCSR mode+0(FP)
	RET

// func Pause()
TEXT ·Pause(SB), NOSPLIT, $0-0
	PAUSE
	RET
