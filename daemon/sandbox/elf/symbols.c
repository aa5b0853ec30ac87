// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/readers.h"

#include <lzma.h>

#define MINI_DEBUG_INFO_MIB 256
#define MINI_DEBUG_INFO_MAX (MINI_DEBUG_INFO_MIB * MIB)

/* A linker may make some hidden symbols local, and leave their aliases global. */
static enum rank rank_of(const GElf_Sym *symbol)
{
	if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL ||
	    GELF_ST_VISIBILITY(symbol->st_other) == STV_HIDDEN)
		return RANK_LOCAL;
	return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? RANK_WEAK : RANK_GLOBAL;
}

/* Tells one set of exported functions from another, without reading their names. */
struct exports {
	uint64_t count, sum;
};

static bool is_exported(const GElf_Sym *symbol)
{
	return symbol->st_size && rank_of(symbol) != RANK_LOCAL;
}

/* Assembly symbols often have no type or size, and only a full symbol table shows where they end.
 */
static bool is_code(Elf *elf, const GElf_Shdr *table, const GElf_Sym *symbol, GElf_Shdr *owner)
{
	int type = GELF_ST_TYPE(symbol->st_info);

	return (type == STT_FUNC || type == STT_GNU_IFUNC || type == STT_NOTYPE) &&
	       (symbol->st_size || table->sh_type == SHT_SYMTAB) &&
	       gelf_getshdr(elf_getscn(elf, symbol->st_shndx), owner) &&
	       owner->sh_flags & SHF_EXECINSTR &&
	       symbol->st_value - owner->sh_addr < owner->sh_size;
}

static void add_export(struct exports *exports, uint64_t start, uint64_t size)
{
	exports->count++;
	exports->sum += start * (2 * size + 1);
}

/* Whether the table's exported functions are those that .dynsym has given, as is usual. */
static bool repeats_exports(Elf *elf, Elf_Data *data, const GElf_Shdr *table,
			    const struct tables_builder *builder)
{
	struct exports known = { 0 }, listed = { 0 };
	GElf_Shdr owner;
	GElf_Sym symbol;

	vec_for_each(entry, &builder->symbols) {
		if (entry->rank < RANK_LOCAL)
			add_export(&known, entry->start, entry->size);
	}
	for (int i = (int)table->sh_info; known.count && gelf_getsym(data, i, &symbol); i++) {
		if (is_exported(&symbol) && is_code(elf, table, &symbol, &owner))
			add_export(&listed, symbol.st_value, symbol.st_size);
	}
	return known.count && known.count == listed.count && known.sum == listed.sum;
}

/* Returns whether the table has any function. */
static bool read_table(Elf *elf, Elf_Scn *section, const GElf_Shdr *table,
		       struct tables_builder *builder)
{
	Elf_Data *data = elf_getdata(section, NULL);
	bool skips_exports = repeats_exports(elf, data, table, builder);
	size_t before = builder->symbols.len;
	GElf_Shdr owner;
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name;

		if ((skips_exports && is_exported(&symbol)) ||
		    !is_code(elf, table, &symbol, &owner))
			continue;
		name = elf_strptr(elf, table->sh_link, symbol.st_name);
		/* On arm64, a name like $x only separates code from data. */
		if (name && *name && (*name != '$' || GELF_ST_TYPE(symbol.st_info) != STT_NOTYPE))
			builder_add_symbol(builder, symbol.st_value, symbol.st_size,
					   owner.sh_addr + owner.sh_size, name, rank_of(&symbol));
	}
	elf_file_page_out();
	return skips_exports || builder->symbols.len > before;
}

static bool read_tables(Elf *elf, Elf64_Word type, struct tables_builder *builder)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;
	bool any = false;

	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			any |= read_table(elf, section, &header, builder);
	}
	return any;
}

static Elf *open_mini_debug_info(Elf *elf, struct error *error)
{
	uint64_t address, memory_limit = MINI_DEBUG_INFO_MAX;
	struct reader packed = elf_file_contents(elf_file_section(elf, ".gnu_debugdata"), &address);
	uint8_t *plain = packed.left ? malloc(MINI_DEBUG_INFO_MAX) : NULL; /* mostly untouched */
	size_t taken = 0, size = 0;

	if (plain &&
	    lzma_stream_buffer_decode(&memory_limit, 0, NULL, packed.at, &taken, packed.left, plain,
				      &size, MINI_DEBUG_INFO_MAX) == LZMA_OK)
		/* NOLINTNEXTLINE(clang-analyzer-unix.Malloc): it lasts until the sandbox exits */
		return elf_memory((char *)plain, size);
	if (plain)
		fail(error,
		     "its MiniDebugInfo is corrupt, or inflates past %d MiB (install its debug file)",
		     MINI_DEBUG_INFO_MIB);
	free(plain);
	return NULL;
}

/* Returns whether @elf has a table of @type. */
static bool visit_functions(Elf *elf, Elf64_Word type, function_visitor *visit, void *context)
{
	GElf_Shdr table, owner;
	bool found = false;
	GElf_Sym symbol;

	for (Elf_Scn *section = NULL; (section = elf_nextscn(elf, section));) {
		if (!gelf_getshdr(section, &table) || table.sh_type != type)
			continue;
		found = true;
		for (int i = 0; gelf_getsym(elf_getdata(section, NULL), i, &symbol); i++) {
			const char *name = elf_strptr(elf, table.sh_link, symbol.st_name);

			if (name && GELF_ST_TYPE(symbol.st_info) != STT_NOTYPE &&
			    is_code(elf, &table, &symbol, &owner))
				visit(context, name, &symbol);
		}
	}
	return found;
}

void elf_symbols_each_function(Elf *elf, Elf *debug, function_visitor *visit, void *context)
{
	static Elf *mini, *owner; /* a sandbox reads one file, and may search it several times */
	struct error ignored;

	visit_functions(elf, SHT_DYNSYM, visit, context);
	if (visit_functions(debug, SHT_SYMTAB, visit, context) ||
	    visit_functions(elf, SHT_SYMTAB, visit, context))
		return;
	if (owner != elf)
		mini = open_mini_debug_info(elf, &ignored);
	owner = elf;
	visit_functions(mini, SHT_SYMTAB, visit, context);
}

void elf_symbols_read(Elf *elf, Elf *debug, struct tables_builder *builder, struct error *error)
{
	read_tables(elf, SHT_DYNSYM, builder);
	if (!read_tables(debug, SHT_SYMTAB, builder) && !read_tables(elf, SHT_SYMTAB, builder))
		read_tables(open_mini_debug_info(elf, error), SHT_SYMTAB, builder);
}
