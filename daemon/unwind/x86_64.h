/* SPDX-License-Identifier: Apache-2.0 */
/* Included through arch.h. */
#pragma once

enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_PC = 16,
	REGISTER_RETURN = REGISTER_PC, /* the column of the return address */
	REGISTER_COUNT = 17,
};

#define RED_ZONE 128 /* bytes below the stack pointer that a function may use */
#define ELF_MACHINE EM_X86_64

/* What a callee must preserve. */
#define SAVED_COUNT 7
static const uint8_t saved_registers[SAVED_COUNT] = { REGISTER_FP, REGISTER_PC, 3, 12, 13, 14, 15 };

#define PERF_REGISTER_MASK 0xff01ff

/* The DWARF number of the value that perf gives at @position. */
static inline unsigned int perf_register(unsigned int position)
{
	static const uint8_t numbers[REGISTER_COUNT] = { 0, 3, 2,  1,  4,  5,  6,  7, 16,
							 8, 9, 10, 11, 12, 13, 14, 15 };

	return numbers[position];
}

/* The syscall instruction leaves its return address in rcx. */
static inline bool in_system_call(const uint64_t *registers)
{
	return registers[2] == registers[REGISTER_PC];
}

static inline uint64_t plain_address(uint64_t return_address)
{
	return return_address;
}
