/* SPDX-License-Identifier: Apache-2.0 */
/* Follows PLT stubs and the GOT, and names stubs and the vDSO's inner functions. Sandbox only. */
#pragma once

#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

void stubs_name(Elf *elf, struct tables_builder *builder);

/* The slot of the GOT that the PLT's stub at @address jumps through, or 0 if there is no stub. */
uint64_t stubs_slot(Elf *elf, uint64_t address);

/* Where a slot of the GOT leads. All zeros if that is not known. */
struct binding {
	const char *name; /* NULL if the linker has given only an address */
	uint64_t address; /* 0 if the function is in another file */
	bool is_resolver; /* @address is an IFUNC resolver, which picks the function at load time */
};

struct binding stubs_binding(Elf *elf, uint64_t slot);

/* Whether the IFUNC @resolver, which is at @address, has @function among its choices. */
bool stubs_may_pick(struct reader resolver, uint64_t address, uint64_t function);
