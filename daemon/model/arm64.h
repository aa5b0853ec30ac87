/* SPDX-License-Identifier: Apache-2.0 */
/* The registers and signal frames of arm64. Include arch.h, and not this file. */
#pragma once

enum {
	REGISTER_FP = 29,
	REGISTER_RETURN = 30, /* the return address's column in unwind tables */
	REGISTER_SP = 31,
	REGISTER_PC = 32,
	REGISTER_COUNT = 33,
};

#define RED_ZONE 16 /* the ABI has none, but Go keeps its frame pointer there */
#define ELF_MACHINE EM_AARCH64
#define ELF_MACHINE_32 EM_NUM /* none: 32-bit Arm has no .eh_frame */

/* Of the other registers that a callee preserves, only x20 is needed: it is Erlang's stack. */
#define SAVED_COUNT 3
static const uint8_t saved_registers[SAVED_COUNT] = { REGISTER_FP, REGISTER_RETURN, 20 };

/* The registers of a function's first integer arguments, in C and in Go. */
static const uint8_t argument_registers[] = { 0, 1, 2, 3, 4, 5 };
#define go_argument_registers argument_registers

#define SAVED_COUNT_32 SAVED_COUNT
#define saved_registers_32 saved_registers

static inline unsigned int register_from_32(uint64_t number)
{
	(void)number;
	return REGISTER_COUNT;
}

/* The offset of register @number in a signal frame: a siginfo, and then a ucontext. */
static inline size_t signal_register_offset(unsigned int number)
{
	return sizeof(siginfo_t) + offsetof(ucontext_t, uc_mcontext.regs) +
	       number * sizeof(uint64_t);
}

/* The signal trampoline that has no unwind table. It is in the vDSO. */
#define SIGNAL_TRAMPOLINE "__kernel_rt_sigreturn"

#define PERF_REGISTER_MASK ((UINT64_C(1) << REGISTER_COUNT) - 1)

static inline unsigned int perf_register(unsigned int position)
{
	return position;
}

#define SYSTEM_CALL_SIZE 4

/* On arm64, the registers do not show whether a thread is in a system call. */
static inline bool in_system_call(const uint64_t *registers)
{
	(void)registers;
	return false;
}

/* Strips a pointer authentication code. The hint is xpaclri, which older CPUs ignore. */
static inline uint64_t plain_address(uint64_t return_address)
{
	register uint64_t link __asm__("x30") = return_address;

	__asm__("hint #7" : "+r"(link));
	return link;
}
