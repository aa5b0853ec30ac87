/* SPDX-License-Identifier: Apache-2.0 */
/* The registers of the architecture, by DWARF number, as the module's records order them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#ifndef __x86_64__
#error "pyroprof supports x86-64 only"
#endif

enum {
	REGISTER_FP = 6,
	REGISTER_SP = 7,
	REGISTER_PC = 16, /* also the column of the return address */
	REGISTER_COUNT = 17,
};

#define RED_ZONE 128 /* bytes below the stack pointer that a function may use */
#define WORD_SIZE 8
#define ELF_MACHINE EM_X86_64

/* What a callee must preserve. The frame pointer and the return address lead, at these indexes. */
enum {
	SAVED_FP,
	SAVED_PC,
	SAVED_COUNT = 7
};
static const uint8_t saved_registers[SAVED_COUNT] = { REGISTER_FP, REGISTER_PC, 3, 12, 13, 14, 15 };

/* What perf is asked for, and the DWARF number of each value in the order that it gives them. */
#define PERF_REGISTER_MASK 0xff01ff
static const uint8_t perf_registers[REGISTER_COUNT] = { 0, 3, 2,  1,  4,  5,  6,  7, 16,
							8, 9, 10, 11, 12, 13, 14, 15 };

struct registers {
	uint64_t value[REGISTER_COUNT];
	uint64_t valid; /* bit N for register N */
};

/* The syscall instruction leaves its return address in rcx. */
static inline bool in_system_call(const struct registers *registers)
{
	return registers->value[2] == registers->value[REGISTER_PC];
}
