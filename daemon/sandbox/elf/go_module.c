// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/readers.h"

/* Indexes of words in runtime.moduledata. gofunc moves between releases, so it is searched for. */
#define WORD_NAMES 1
#define WORD_MIN_PC 20
#define WORD_MAX_PC 21
#define WORD_TEXT 22
#define WORD_FIRST_GOFUNC 36
#define WORD_LAST_GOFUNC 48

#define TREES_CHECKED 256
#define LARGEST_TREE MIB
#define INLINED_MAX 256

struct go_search {
	Elf *elf;
	struct tables_builder *builder;
	bool saw_table; /* some pclntab was found, though perhaps not the file's own */
	relocation_list relocations;
	struct reader bytes; /* from the pclntab to the end of its section or segment */
	uint64_t address; /* of the pclntab */
	struct pclntab table;
	uint64_t module;
};

static uint64_t relocated(Elf *elf, const GElf_Rela *relocation)
{
	GElf_Sym symbol = { 0 };
	GElf_Shdr header;

	if (GELF_R_SYM(relocation->r_info))
		gelf_getsym(elf_file_table(elf, ".dynsym", &header),
			    (int)GELF_R_SYM(relocation->r_info), &symbol);
	return symbol.st_value + relocation->r_addend;
}

/* lld leaves a zero in the file wherever a relocation is to fill in a pointer. */
static uint64_t module_word(const struct go_search *search, size_t number)
{
	uint64_t address = search->module + number * sizeof(uint64_t);
	struct reader word = elf_file_at(search->elf, address);

	vec_for_each(relocation, &search->relocations) {
		if (relocation->r_offset == address)
			return relocated(search->elf, relocation);
	}
	return reader_u64(&word);
}

/* Whether runtime.moduledata is at @address and agrees with the table. Sets the table's base. */
static bool try_module(struct go_search *search, uint64_t address)
{
	struct pclntab *table = &search->table;
	struct go_function first, last;

	search->module = address;
	if (module_word(search, WORD_NAMES) !=
	    search->address + (table->names.at - search->bytes.at))
		return false;
	table->text = module_word(search, WORD_TEXT);
	pclntab_function(table, 0, &first);
	pclntab_function(table, table->count - 1, &last);
	return first.start == module_word(search, WORD_MIN_PC) &&
	       last.end == module_word(search, WORD_MAX_PC);
}

/* Finds runtime.moduledata, which starts with a pointer to the pclntab. */
static bool find_module(struct go_search *search)
{
	GElf_Phdr segment;

	vec_for_each(relocation, &search->relocations) {
		if ((GELF_R_SYM(relocation->r_info) ||
		     (uint64_t)relocation->r_addend == search->address) &&
		    relocated(search->elf, relocation) == search->address &&
		    try_module(search, relocation->r_offset))
			return true;
	}
	for (int i = 0; gelf_getphdr(search->elf, i, &segment); i++) {
		uint64_t address = roundup(segment.p_vaddr, sizeof(uint64_t));
		struct reader data = elf_file_at(search->elf, address);

		for (; segment.p_type == PT_LOAD && segment.p_flags & PF_W && data.left;
		     address += sizeof(uint64_t)) {
			if (reader_u64(&data) == search->address && try_module(search, address))
				return true;
		}
	}
	return false;
}

/* A program may embed another, whose table must not be taken for its own. */
static bool matches_code(struct go_search *search)
{
	struct go_function first;

	if (search->table.version >= 18 && !find_module(search))
		return false;
	pclntab_function(&search->table, 0, &first);
	return builder_segment(search->builder, first.start);
}

/* Looks for the pclntab at the start of @bytes or, with @throughout, at each word of them. */
static bool find_table(struct go_search *search, struct reader bytes, uint64_t address,
		       bool throughout)
{
	for (; bytes.left; reader_u64(&bytes), address += sizeof(uint64_t)) {
		search->bytes = bytes;
		search->address = address;
		if (pclntab_open(&search->table, bytes, 0)) {
			search->saw_table = true;
			if (!search->relocations.at)
				search->relocations = elf_file_relocations(search->elf);
			if (matches_code(search))
				return true;
		}
		if (!throughout)
			break;
	}
	return false;
}

/* An external linker may merge the table into other data, and a file may have no sections. */
static bool search_file(struct go_search *search)
{
	static const char *const sections[] = { ".gopclntab", ".data.rel.ro.gopclntab" };
	Elf *elf = search->elf;
	GElf_Phdr segment;
	uint64_t address;

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct reader bytes =
			elf_file_contents(elf_file_section(elf, sections[i]), &address);

		if (find_table(search, bytes, address, false))
			return true;
	}
	if (elf_nextscn(elf, NULL) && !elf_file_section(elf, ".go.buildinfo") &&
	    !elf_file_section(elf, ".note.go.buildid"))
		return false;
	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		address = roundup(segment.p_vaddr, sizeof(uint64_t));
		if (segment.p_type == PT_LOAD &&
		    find_table(search, elf_file_at(elf, address), address, true))
			return true;
	}
	return false;
}

/* Whether a sample of the table's inlined calls can be decoded with its current funcdata. */
static bool trees_are_valid(const struct pclntab *table)
{
	struct go_line lines[INLINED_MAX];
	struct go_function function;

	for (uint64_t i = 0; i < table->count; i += table->count / TREES_CHECKED + 1) {
		uint64_t address;

		pclntab_function(table, i, &function);
		address = pclntab_first_inlined(table, &function);
		if (address && function.inline_tree != GO_NO_FUNCDATA &&
		    !pclntab_lines(table, address, lines, ARRAY_SIZE(lines)))
			return false;
	}
	return table->funcdata.left;
}

static uint64_t last_tree(const struct pclntab *table)
{
	struct go_function function;
	uint64_t last = 0;

	for (uint64_t i = 0; i < table->count; i++) {
		pclntab_function(table, i, &function);
		if (function.inline_tree != GO_NO_FUNCDATA)
			last = MAX(last, function.inline_tree);
	}
	return last;
}

/* Function ids change between releases, but that of wrappers has always been the highest. */
static uint8_t find_wrapper_id(const struct pclntab *table)
{
	struct go_function function, highest = { .id = 0 };
	bool is_generated = false;
	struct go_line line;

	for (uint64_t i = 0; i < table->count; i++) {
		pclntab_function(table, i, &function);
		if (function.id > highest.id) {
			highest = function;
			is_generated = false;
		}
		if (function.id == highest.id && !is_generated &&
		    pclntab_lines(table, function.start, &line, 1))
			is_generated = !strcmp(line.file, "<autogenerated>");
	}
	return is_generated ? highest.id : 0;
}

static void copy_funcdata(struct go_search *search, struct error *error)
{
	struct pclntab *table = &search->table;

	for (size_t word = WORD_FIRST_GOFUNC; word <= WORD_LAST_GOFUNC; word++) {
		table->funcdata = elf_file_at(search->elf, module_word(search, word));
		if (!trees_are_valid(table))
			continue;
		search->builder->parts[PART_GO_FUNCDATA] = (struct builder_part){
			table->funcdata.at,
			MIN(table->funcdata.left, last_tree(table) + LARGEST_TREE), 0
		};
		search->builder->info.go_wrapper_id = find_wrapper_id(table);
		return;
	}
	fail(error, "its Go table's inlined calls cannot be found (try a newer pyroprof)");
}

bool go_module_read(Elf *elf, struct tables_builder *builder, struct pclntab *table,
		    struct error *error)
{
	struct go_search search = { .elf = elf, .builder = builder };
	bool found = search_file(&search);

	if (found) {
		builder->parts[PART_PCLNTAB] =
			(struct builder_part){ search.bytes.at, search.bytes.left, 0 };
		builder->info.go_text = search.table.text;
		if (search.table.version >= 18)
			copy_funcdata(&search, error);
		*table = search.table;
	} else if (search.saw_table) {
		fail(error, "its Go table does not match its code (keep its symbols and DWARF)");
	}
	vec_free(&search.relocations);
	return found;
}
