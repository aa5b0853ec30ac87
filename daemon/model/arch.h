/* SPDX-License-Identifier: Apache-2.0 */
/* The architecture's registers, by DWARF number, as in the module's records. Any thread. */
#pragma once

#include <signal.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <ucontext.h>

#define WORD_SIZE 8

/* The indexes of the frame pointer and the return address in saved_registers[]. */
enum {
	SAVED_FP,
	SAVED_PC,
};

#if defined(__x86_64__)
#include "model/x86_64.h"
#elif defined(__aarch64__)
#include "model/arm64.h"
#else
#error "pyroprof supports x86-64 and arm64"
#endif

/* Whether a call leaves its return address in a register, and not on the stack. */
#define HAS_LINK_REGISTER (REGISTER_RETURN != REGISTER_PC)

/* Our number for an unwind table's register @number, or at least REGISTER_COUNT if none. */
static inline uint64_t our_register(bool is_32bit, uint64_t number)
{
	return is_32bit ? register_from_32(number) : number;
}

struct registers {
	uint64_t value[REGISTER_COUNT];
	uint64_t valid; /* bit N for register N */
};
