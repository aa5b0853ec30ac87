// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/linkage.h"

#include "sandbox/elf/elf_file.h"

Elf_Data *linkage_table(Elf *elf, const char *name, GElf_Shdr *header)
{
	Elf_Scn *section = elf_file_section(elf, name);

	*header = (GElf_Shdr){ 0 };
	return section && gelf_getshdr(section, header) ? elf_getdata(section, NULL) : NULL;
}

bool linkage_each(Elf *elf, linkage_visitor *visit, void *context)
{
	static const char *const tables[] = { ".dynsym", ".symtab" };
	GElf_Shdr header;
	GElf_Sym found;

	for (size_t t = 0; t < ARRAY_SIZE(tables); t++) {
		Elf_Data *data = linkage_table(elf, tables[t], &header);

		for (int i = 0; gelf_getsym(data, i, &found); i++) {
			/* Functions are most of a table, and their names are at hand elsewhere. */
			if (found.st_shndx && GELF_ST_TYPE(found.st_info) != STT_FUNC &&
			    visit(context, elf_strptr(elf, header.sh_link, found.st_name) ?: "",
				  &found))
				return true;
		}
	}
	return false;
}

struct search {
	const char *name;
	GElf_Sym *symbol;
};

static bool is_sought(void *context, const char *name, const GElf_Sym *symbol)
{
	const struct search *search = context;

	if (strcmp(name, search->name) != 0)
		return false;
	if (search->symbol)
		*search->symbol = *symbol;
	return true;
}

bool linkage_symbol(Elf *elf, const char *name, GElf_Sym *symbol)
{
	return linkage_each(elf, is_sought, &(struct search){ name, symbol });
}

uint64_t linkage_variable(Elf *elf, const char *name)
{
	GElf_Sym symbol;

	return linkage_symbol(elf, name, &symbol) ? symbol.st_value : 0;
}

uint64_t linkage_function(const struct tables_builder *builder, const char *name)
{
	vec_for_each(entry, &builder->symbols) {
		if (!strcmp(builder->names.at + entry->symbol.name, name))
			return entry->symbol.start;
	}
	return 0;
}

relocation_list linkage_relocations(Elf *elf)
{
	static const char *const tables[] = { ".rela.dyn", ".rela.plt" };
	relocation_list all = { 0 };
	GElf_Shdr header;
	GElf_Rela one;

	for (size_t t = 0; t < ARRAY_SIZE(tables); t++) {
		Elf_Data *data = linkage_table(elf, tables[t], &header);

		for (int i = 0; gelf_getrela(data, i, &one); i++)
			vec_push(&all, one);
	}
	return all;
}

bool linkage_segment(Elf *elf, uint32_t type, GElf_Phdr *segment)
{
	for (int i = 0; gelf_getphdr(elf, i, segment); i++) {
		if (segment->p_type == type)
			return true;
	}
	return false;
}
