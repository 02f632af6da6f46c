#include "funcdata.h"

#define CLOCK_MONOTONIC_RAW 4
#define CLOCK_REALTIME_COARSE 5
#define CLOCK_MONOTONIC_COARSE 6

// READ leaves a clock's nanoseconds in AX. It passes 0(SP) as the timespec.
#define READ(clock) \
	MOVL	$clock, DI; \
	MOVQ	SP, SI; \
	CALL	R12; \
	IMUL3Q	$1000000000, 0(SP), AX; \
	ADDQ	8(SP), AX

// func readClocksByVDSO(clockGettime uintptr) (count, wallOffset int64)
//
// The C code runs inside this function's own frame, which is large enough for a
// hardened kernel's stack probe of a whole page. The stack cannot move under it,
// because the runtime never preempts assembly or code that it does not know, and
// signal handlers have a stack of their own. C preserves BX, R12 and R13.
TEXT ·readClocksByVDSO(SB), 0, $4608-24
	NO_LOCAL_POINTERS
	MOVQ	clockGettime+0(FP), R12
	MOVQ	SP, R13
	LEAQ	4576(SP), AX
	ANDQ	$~15, AX
	MOVQ	AX, SP

	READ(CLOCK_MONOTONIC_RAW)
	MOVQ	AX, 16(SP)
	READ(CLOCK_REALTIME_COARSE)
	MOVQ	AX, BX
	READ(CLOCK_MONOTONIC_COARSE)
	SUBQ	AX, BX
	MOVQ	16(SP), AX

	MOVQ	R13, SP
	MOVQ	AX, count+8(FP)
	MOVQ	BX, wallOffset+16(FP)
	RET
