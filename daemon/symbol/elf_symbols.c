// SPDX-License-Identifier: Apache-2.0
#include "symbol/elf_symbols.h"

#include <lzma.h>

#include "base/table.h"

#define MINI_DEBUG_INFO_MAX (256 * MIB)
#define PLT_ENTRY_SIZE 16
#define JUMP_INDIRECT "\xff\x25"
#define JUMP_DIRECT 0xe9
#define ENDBR64 "\xf3\x0f\x1e\xfa"

static enum rank rank_of(const GElf_Sym *symbol)
{
	if (GELF_ST_BIND(symbol->st_info) == STB_LOCAL)
		return RANK_LOCAL;
	return GELF_ST_BIND(symbol->st_info) == STB_WEAK ? RANK_WEAK : RANK_GLOBAL;
}

static void read_table(Elf *elf, Elf_Scn *section, const GElf_Shdr *table, struct draft *draft)
{
	Elf_Data *data = elf_getdata(section, NULL);
	GElf_Shdr home;
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(data, i, &symbol); i++) {
		const char *name = elf_strptr(elf, table->sh_link, symbol.st_name);
		int type = GELF_ST_TYPE(symbol.st_info);

		/* Assembly often has no type or size. Only a full table shows where it ends. */
		if (!name || !*name ||
		    (type != STT_FUNC && type != STT_GNU_IFUNC && type != STT_NOTYPE) ||
		    (!symbol.st_size && table->sh_type != SHT_SYMTAB) ||
		    !gelf_getshdr(elf_getscn(elf, symbol.st_shndx), &home) ||
		    !(home.sh_flags & SHF_EXECINSTR) ||
		    symbol.st_value - home.sh_addr >= home.sh_size)
			continue;
		draft_add_symbol(draft, symbol.st_value, symbol.st_size,
				 home.sh_addr + home.sh_size, name, rank_of(&symbol));
	}
}

static bool read_tables(Elf *elf, Elf64_Word type, struct draft *draft)
{
	size_t before = draft->symbols.len;
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section))) {
		if (gelf_getshdr(section, &header) && header.sh_type == type)
			read_table(elf, section, &header, draft);
	}
	return draft->symbols.len > before;
}

static Elf *open_mini_debug_info(Elf *elf)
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
	free(plain);
	return NULL;
}

void elf_symbols_read(Elf *elf, Elf *debug, struct draft *draft)
{
	read_tables(elf, SHT_DYNSYM, draft);
	if (!read_tables(debug, SHT_SYMTAB, draft) && !read_tables(elf, SHT_SYMTAB, draft))
		read_tables(open_mini_debug_info(elf), SHT_SYMTAB, draft);
}

/* Maps the address of each slot of the GOT to the name that is bound to it. */
static void read_slots(Elf *elf, struct table *slots)
{
	Elf_Scn *section = NULL, *symbols;
	GElf_Shdr header, symbols_header;
	GElf_Sym symbol;

	while ((section = elf_nextscn(elf, section))) {
		uint64_t address;
		struct reader entries;
		const Elf64_Rela *entry;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC) ||
		    !gelf_getshdr(symbols = elf_getscn(elf, header.sh_link), &symbols_header))
			continue;
		entries = elf_file_contents(section, &address);
		while ((entry = reader_take(&entries, sizeof(*entry)))) {
			uint32_t type = ELF64_R_TYPE(entry->r_info);
			char *name;

			if ((type == R_X86_64_JUMP_SLOT || type == R_X86_64_GLOB_DAT) &&
			    gelf_getsym(elf_getdata(symbols, NULL), (int)ELF64_R_SYM(entry->r_info),
					&symbol) &&
			    (name = elf_strptr(elf, symbols_header.sh_link, symbol.st_name)))
				table_put(slots, &entry->r_offset, sizeof(entry->r_offset), name);
		}
	}
}

static void name_stubs(Elf_Scn *section, const struct table *slots, struct draft *draft)
{
	uint64_t address;
	struct reader code = elf_file_contents(section, &address);
	GElf_Shdr header;
	size_t size = gelf_getshdr(section, &header) && header.sh_entsize == 8 ? 8 : PLT_ENTRY_SIZE;

	for (const uint8_t *stub; (stub = reader_take(&code, size)); address += size) {
		const uint8_t *jump = memmem(stub, size, JUMP_INDIRECT, 2);
		struct reader operand =
			reader_from(reader_of(stub, size), jump ? (size_t)(jump + 2 - stub) : size);
		int32_t distance = (int32_t)reader_u32(&operand);
		uint64_t slot = address + (size - operand.left) + distance;
		const char *target = operand.failed ? NULL : table_get(slots, &slot, sizeof(slot));
		char *name = target ? xasprintf("%s@plt", target) : NULL;

		if (name)
			draft_add_symbol(draft, address, size, 0, name, RANK_DERIVED);
		free(name);
	}
}

static void follow_vdso_entries(Elf *elf, struct draft *draft)
{
	for (size_t i = 0, count = draft->symbols.len; i < count; i++) {
		struct symbol entry = draft->symbols.at[i].symbol;
		const char *name = draft->names.at + entry.name;
		struct reader code;
		char *copy;

		if (!starts_with(name, "__vdso_"))
			continue;
		code = elf_file_at(elf, entry.start);
		code.left = MIN(code.left, entry.size);
		if (code.left > strlen(ENDBR64) && !memcmp(code.at, ENDBR64, strlen(ENDBR64)))
			reader_take(&code, strlen(ENDBR64));
		if (code.left != 1 + sizeof(int32_t) || reader_uint(&code, 1) != JUMP_DIRECT)
			continue;
		entry.start += entry.size + (int64_t)(int32_t)reader_u32(&code);
		copy = xasprintf("%s", name + strlen("__vdso_"));
		draft_add_symbol(draft, entry.start, 0, entry.start + 1, copy, RANK_DERIVED);
		free(copy);
	}
}

void elf_symbols_derive(Elf *elf, struct draft *draft)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	struct table slots = { 0 };

	follow_vdso_entries(elf, draft);
	read_slots(elf, &slots);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		name_stubs(elf_file_section(elf, sections[i]), &slots, draft);
	table_free(&slots);
}
