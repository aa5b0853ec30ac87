/* SPDX-License-Identifier: Apache-2.0 */
/* The names in a .NET assembly that a process has loaded, by ECMA-335. The JIT worker thread. */
#pragma once

#include "lang/jit/jit.h"

/* Where its tables of metadata are. */
struct assembly {
	uint64_t strings;
	struct metadata_table {
		uint64_t address;
		uint32_t count, row_size;
	} types, methods, nestings;
	uint8_t string_size, type_size, method_size; /* of an index */
};

/* @is_mapped: its sections lie where they ask to, and not as in the file. */
bool assembly_open(struct jit *jit, uint64_t base, bool is_mapped, struct assembly *assembly);

/*
 * Gives "Shop.Cart+Line.Price" for two row numbers, in TEXT_MAX bytes. Returns false if the
 * method is not that type's.
 */
bool assembly_name(struct jit *jit, const struct assembly *assembly, uint32_t type, uint32_t method,
		   char *name);
