/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The tables extracted from one file (model/tables_format.h), mapped into memory. Their contents
 * are not trusted. Any thread that holds a reference may look up symbols.
 */
#pragma once

#include <elfutils/libdw.h>

#include "base/arena.h"
#include "base/table.h"
#include "binary/pclntab.h"
#include "model/tables_format.h"

struct file_tables {
	struct tables_info info;
	struct pclntab go;
	struct reader derived_rules, probes, walker, offsets, dump;
	size_t size; /* on disk */

	/* Only for the drain thread. */
	uint32_t serial; /* never 0, and never used again */
	Dwarf_CFI *eh_frame, *debug_frame; /* or NULL */
	bool runtime_warned; /* of info.runtime.problem */

	/* Only for the thread that symbolizes: the cache of symbolize/address_lines.c. */
	struct table lines, demangled, texts;
	struct arena names;
	struct file_tables *fetched; /* from debuginfod's debug file, with a reference; or NULL */
	bool dwarf_failed;
	bool dwarf_warned; /* that some inlined calls are missing */
	bool dwarf_gone; /* the file had gone at the last try; another copy may be run later */
	uint64_t dwarf_read_at, dwarf_took;

	/* Private. */
	unsigned int references;
	struct reader symbols, symbol_names;
	void *bytes;
	Elf *elf;
	Dwarf *dwarf;
};

/* Does not keep @fd. Returns NULL if the file does not hold valid tables. */
struct file_tables *tables_open(int fd);

/* These accept NULL. */
struct file_tables *tables_hold(struct file_tables *tables);
void tables_release(struct file_tables *tables);
bool tables_is_shared(const struct file_tables *tables);

/* Drops the pages that lookups faulted in from our resident set. They stay in the page cache. */
void tables_page_out(const struct file_tables *tables);

/* Frees the parsed .eh_frame. The drain thread calls this once it will unwind no more. */
void tables_drop_rules(struct file_tables *tables);

/* The executable segment that holds the file's byte @offset, or NULL. */
const struct segment *tables_segment(const struct file_tables *tables, uint64_t offset);

static inline uint64_t segment_address(const struct segment *segment, uint64_t offset)
{
	return segment->address + (offset - segment->offset);
}

/* The name of the function that holds @address: "" if only its @start is known, NULL for none. */
const char *tables_function(const struct file_tables *tables, uint64_t address, uint64_t *start);
