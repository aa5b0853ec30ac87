/* SPDX-License-Identifier: Apache-2.0 */
/* The registers of the architecture, by DWARF number, as the module's records order them. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define WORD_SIZE 8

/* The frame pointer and the return address lead saved_registers[], at these indexes. */
enum {
	SAVED_FP,
	SAVED_PC,
};

#if defined(__x86_64__)
#include "unwind/x86_64.h"
#elif defined(__aarch64__)
#include "unwind/arm64.h"
#else
#error "pyroprof supports x86-64 and arm64"
#endif

/* A call leaves its return address in a register, and does not push it. */
#define HAS_LINK_REGISTER (REGISTER_RETURN != REGISTER_PC)

struct registers {
	uint64_t value[REGISTER_COUNT];
	uint64_t valid; /* bit N for register N */
};
