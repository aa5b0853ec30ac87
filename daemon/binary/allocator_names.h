/* SPDX-License-Identifier: Apache-2.0 */
/* Recognizes allocators' functions, and the roles of their arguments, by name. Any thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <uapi/pyroprof.h>

#define NO_ROLE PYROPROF_ROLE_RETURN

/* A family is the functions that share a prefix. */
enum family {
	FAMILY_STANDARD,
	FAMILY_JEMALLOC,
	FAMILY_TCMALLOC,
	FAMILY_MIMALLOC,
	FAMILY_TBB,
	FAMILY_OPERATORS, /* C++'s new and delete */
	FAMILY_COUNT,
};

enum pyroprof_role allocator_role(const char *name, enum family *family);

/* Whether @name has an allocator's prefix. */
bool allocator_owns(const char *name);

/*
 * Some functions allocate, resize or free with arguments that fit no role. Returns the bit of such
 * a function, or 0. Those in STANDARD_ROLELESS are still profiled if they call one with a role.
 */
#define STANDARD_ROLELESS 7U
uint32_t allocator_roleless_bit(const char *name);

/* The function name of the lowest bit in @bits. It may contain wildcards. */
const char *allocator_roleless_name(uint32_t bits);
