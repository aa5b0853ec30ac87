/* SPDX-License-Identifier: Apache-2.0 */
/* Names for code that has no symbol but leads to one: PLT stubs, and the vDSO's bodies. Sandbox. */
#pragma once

#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

void stubs_name(Elf *elf, struct tables_builder *builder);

/* The slot of the GOT that the PLT's stub at @address jumps through, or 0 if there is no stub. */
uint64_t stubs_slot(Elf *elf, uint64_t address);

/* Where a slot of the GOT leads. All zeros if that is not known. */
struct binding {
	const char *name; /* NULL if the linker has given only an address */
	uint64_t address; /* 0 if it is another file's */
	bool is_resolver; /* the code there only picks the function, when the file is loaded */
};

struct binding stubs_binding(Elf *elf, uint64_t slot);

/* Whether the code of a @resolver, which is at @address, is seen to have @function to pick from. */
bool stubs_may_pick(struct reader resolver, uint64_t address, uint64_t function);
