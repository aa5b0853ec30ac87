// SPDX-License-Identifier: Apache-2.0
#include "binary/file_tables.h"

#include <gelf.h>
#include <stdlib.h>
#include <sys/mman.h>

static struct reader find_part(const struct file_tables *tables, enum tables_part which)
{
	size_t names = 0;
	GElf_Shdr header;

	elf_getshdrstrndx(tables->elf, &names);
	for (Elf_Scn *section = NULL; (section = elf_nextscn(tables->elf, section));) {
		if (gelf_getshdr(section, &header) &&
		    !strcmp(elf_strptr(tables->elf, names, header.sh_name) ?: "",
			    part_names[which])) {
			struct reader rest = reader_from(reader_of(tables->bytes, tables->size),
							 header.sh_offset);
			const void *bytes = reader_take(&rest, header.sh_size);

			return reader_of(bytes, bytes ? header.sh_size : 0);
		}
	}
	return reader_of(NULL, 0);
}

static bool read_info(struct file_tables *tables)
{
	struct reader info = find_part(tables, PART_INFO);
	struct debug_id *debug_id = &tables->info.debug_id;

	if (info.left != sizeof(tables->info))
		return false;
	memcpy(&tables->info, info.at, info.left);
	debug_id->build_id[sizeof(debug_id->build_id) - 1] = '\0';
	tables->info.runtime.problem[sizeof(tables->info.runtime.problem) - 1] = '\0';
	tables->info.runtime.library[sizeof(tables->info.runtime.library) - 1] = '\0';
	tables->info.allocator.problem[sizeof(tables->info.allocator.problem) - 1] = '\0';
	return tables->info.segment_count <= MAX_SEGMENTS;
}

static void find_symbols(struct file_tables *tables)
{
	const struct tables_info *info = &tables->info;
	struct reader rest = reader_from(reader_of(tables->bytes, tables->size), info->symbols_at);
	const void *symbols = reader_array(&rest, info->symbol_count, sizeof(struct symbol));

	tables->symbols =
		reader_of(symbols, symbols ? info->symbol_count * sizeof(struct symbol) : 0);
	tables->symbol_names = rest;
}

struct file_tables *tables_open(int fd)
{
	struct file_tables *tables = tables_hold(xzalloc(sizeof(*tables)));

	elf_version(EV_CURRENT);
	tables->bytes = map_file(fd, &tables->size);
	tables->elf = tables->bytes ? elf_memory(tables->bytes, tables->size) : NULL;
	if (!tables->elf || !read_info(tables)) {
		tables_release(tables);
		return NULL;
	}
	find_symbols(tables);
	tables->probes = find_part(tables, PART_PROBES);
	tables->walker = find_part(tables, PART_WALKER);
	tables->offsets = find_part(tables, PART_OFFSETS);
	tables->dump = find_part(tables, PART_DUMP);
	pclntab_open(&tables->go, find_part(tables, PART_PCLNTAB), tables->info.go_text);
	tables->go.funcdata = find_part(tables, PART_GO_FUNCDATA);
	tables->go.wrapper_id = tables->info.go_wrapper_id;
	tables->derived_rules = find_part(tables, PART_DERIVED_RULES);
	if (find_part(tables, PART_EH_FRAME).left)
		tables->eh_frame = dwarf_getcfi_elf(tables->elf);
	if (find_part(tables, PART_DEBUG_FRAME).left) {
		tables->dwarf = dwarf_begin_elf(tables->elf, DWARF_C_READ, NULL);
		tables->debug_frame = dwarf_getcfi(tables->dwarf);
	}
	return tables;
}

struct file_tables *tables_hold(struct file_tables *tables)
{
	if (tables)
		__atomic_add_fetch(&tables->references, 1, __ATOMIC_RELAXED);
	return tables;
}

void tables_page_out(const struct file_tables *tables)
{
	if (tables)
		madvise(tables->bytes, tables->size, MADV_DONTNEED);
}

void tables_drop_rules(struct file_tables *tables)
{
	dwarf_cfi_end(tables->eh_frame);
	tables->eh_frame = NULL;
	tables_page_out(tables);
}

/* NOLINTNEXTLINE(misc-no-recursion): fetched tables have no fetched tables of their own */
void tables_release(struct file_tables *tables)
{
	if (!tables || __atomic_sub_fetch(&tables->references, 1, __ATOMIC_ACQ_REL))
		return;
	dwarf_cfi_end(tables->eh_frame);
	dwarf_end(tables->dwarf);
	elf_end(tables->elf);
	if (tables->bytes)
		munmap(tables->bytes, tables->size);
	tables_release(tables->fetched);
	table_free(&tables->lines);
	table_free(&tables->demangled);
	table_free(&tables->texts);
	arena_free(&tables->names);
	free(tables);
}

bool tables_is_shared(const struct file_tables *tables)
{
	return tables && __atomic_load_n(&tables->references, __ATOMIC_RELAXED) > 1;
}

const struct segment *tables_segment(const struct file_tables *tables, uint64_t offset)
{
	for (size_t i = 0; tables && i < tables->info.segment_count; i++) {
		if (offset - tables->info.segments[i].offset < tables->info.segments[i].size)
			return &tables->info.segments[i];
	}
	return NULL;
}

static int compare_address(const void *key, const void *entry)
{
	const struct symbol *symbol = entry;
	uint64_t address = *(const uint64_t *)key;

	return address < symbol->start ? -1 : address - symbol->start >= symbol->size;
}

const char *tables_function(const struct file_tables *tables, uint64_t address, uint64_t *start)
{
	size_t count = tables->symbols.left / sizeof(struct symbol);
	const struct symbol *symbol;
	struct go_function function;
	struct reader name;

	/* Go's table has the names that Go's own tools show. */
	if (pclntab_find(&tables->go, address, &function) && *function.name) {
		*start = function.start;
		return function.name;
	}
	symbol = count ? bsearch(&address, tables->symbols.at, count, sizeof(*symbol),
				 compare_address)
		       : NULL;
	if (!symbol)
		return NULL;
	*start = symbol->start;
	name = reader_from(tables->symbol_names, symbol->name);
	return reader_string(&name);
}
