/* SPDX-License-Identifier: Apache-2.0 */
/* The registers and signal frames of x86-64 and i386. Include arch.h, and not this file. */
#pragma once

enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_PC = 16,
	REGISTER_RETURN = REGISTER_PC, /* the return address's column in unwind tables */
	REGISTER_COUNT = 17,
};

#define RED_ZONE 128 /* bytes below the stack pointer that a function may use */
#define ELF_MACHINE EM_X86_64
#define ELF_MACHINE_32 EM_386

/* The registers that a callee must preserve. */
#define SAVED_COUNT 7
static const uint8_t saved_registers[SAVED_COUNT] = { REGISTER_FP, REGISTER_PC, 3, 12, 13, 14, 15 };

/* The registers of a function's first integer arguments, in C and in Go. */
static const uint8_t argument_registers[] = { 5, 4, 1, 2, 8, 9 };
static const uint8_t go_argument_registers[] = { 0, 3, 2, 5, 4, 8 };

/* The preserved registers of i386. The rest of a rule's slots are unused. */
#define SAVED_COUNT_32 5
static const uint8_t saved_registers_32[SAVED_COUNT] = { REGISTER_FP, REGISTER_PC, 3, 4, 5 };

/* Our number for i386's DWARF register @number, or REGISTER_COUNT. */
static inline unsigned int register_from_32(uint64_t number)
{
	static const uint8_t numbers[] = {
		0, 2, 1, 3, REGISTER_SP, REGISTER_FP, 4, 5, REGISTER_PC
	};

	return number < sizeof(numbers) ? numbers[number] : REGISTER_COUNT;
}

/* The offset of register @number in a signal frame, which starts with a ucontext. */
static inline size_t signal_register_offset(unsigned int number)
{
	static const uint8_t indexes[REGISTER_COUNT] = {
		REG_RAX, REG_RDX, REG_RCX, REG_RBX, REG_RSI, REG_RDI, REG_RBP, REG_RSP, REG_R8,
		REG_R9,	 REG_R10, REG_R11, REG_R12, REG_R13, REG_R14, REG_R15, REG_RIP,
	};

	return offsetof(ucontext_t, uc_mcontext.gregs) + indexes[number] * sizeof(greg_t);
}

/* The signal trampoline that has no unwind table. It is in Go's runtime. */
#define SIGNAL_TRAMPOLINE "runtime.sigreturn"

#define PERF_REGISTER_MASK 0xff01ff

/* The DWARF number of the value that perf gives at @position. */
static inline unsigned int perf_register(unsigned int position)
{
	static const uint8_t numbers[REGISTER_COUNT] = { 0, 3, 2,  1,  4,  5,  6,  7, 16,
							 8, 9, 10, 11, 12, 13, 14, 15 };

	return numbers[position];
}

#define SYSTEM_CALL_SIZE 2

/* The syscall instruction leaves its return address in rcx. */
static inline bool in_system_call(const uint64_t *registers)
{
	return registers[2] == registers[REGISTER_PC];
}

static inline uint64_t plain_address(uint64_t return_address)
{
	return return_address;
}
