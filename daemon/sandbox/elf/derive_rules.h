/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Works out unwind rules from instructions, for x86 code that no table describes: musl, and
 * hand-written assembly. On arm64 such code keeps frame pointers, and nothing is done. Sandbox
 * only.
 */
#pragma once

#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

/* Code that a table covers. */
struct described {
	uint64_t start, end;
	bool is_blank; /* its entry says nothing, as when assembly has only .cfi_startproc */
};

typedef VEC(struct described) described_list;

/* Fills in @builder's PART_DERIVED_RULES. It changes @described. */
void derive_rules(Elf *elf, described_list *described, struct tables_builder *builder);
