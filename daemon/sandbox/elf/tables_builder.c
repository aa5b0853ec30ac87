// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/tables_builder.h"

#include <gelf.h>
#include <zlib.h>

void builder_add_symbol(struct tables_builder *builder, uint64_t start, uint64_t size,
			uint64_t limit, const char *name, enum rank rank)
{
	struct symbol symbol = { start, MIN(size ?: limit - start, UNSIZED - 1), 0 };

	if (!size)
		symbol.size |= UNSIZED;
	if (!builder->names.len)
		vec_push(&builder->names, '\0');
	if (*name) {
		symbol.name = builder->names.len;
		vec_append(&builder->names, name,
			   rank == RANK_DERIVED ? strlen(name)
						: (size_t)(strchrnul(name, '@') - name));
		vec_push(&builder->names, '\0');
	}
	vec_push(&builder->symbols, { symbol, rank });
}

uint64_t builder_function(const struct tables_builder *builder, const char *name)
{
	vec_for_each(entry, &builder->symbols) {
		if (!strcmp(builder->names.at + entry->symbol.name, name))
			return entry->symbol.start;
	}
	return 0;
}

const struct segment *builder_segment(const struct tables_builder *builder, uint64_t address)
{
	for (size_t i = 0; i < builder->info.segment_count; i++) {
		if (address - builder->info.segments[i].address < builder->info.segments[i].size)
			return &builder->info.segments[i];
	}
	return NULL;
}

void builder_extent(const struct tables_builder *builder, uint64_t address, uint64_t *start,
		    uint64_t *end)
{
	*start = *end = 0;
	vec_for_each(entry, &builder->symbols) {
		const struct symbol *symbol = &entry->symbol;

		if (symbol->size & UNSIZED || address - symbol->start >= symbol->size ||
		    (*end && symbol->size >= *end - *start))
			continue;
		*start = symbol->start;
		*end = symbol->start + symbol->size;
	}
}

static size_t name_penalty(const char *name)
{
	return starts_with(name, "__GI_") ? SIZE_MAX : strspn(name, "_");
}

/* Among aliases, prefers the name that a programmer would write: malloc, not __libc_malloc. */
static int compare_symbols(const void *left, const void *right, void *names)
{
	const struct builder_symbol *a = left, *b = right;
	const char *a_name = (char *)names + a->symbol.name,
		   *b_name = (char *)names + b->symbol.name;

	return compare_u64(a->symbol.start, b->symbol.start) ?:
		       compare_u64(MAX(a->rank, RANK_LOCAL), MAX(b->rank, RANK_LOCAL)) ?:
		       compare_u64(name_penalty(a_name), name_penalty(b_name)) ?:
		       compare_u64(a->rank, b->rank) ?:
		       compare_u64(strlen(a_name), strlen(b_name)) ?:
		       strcmp(a_name, b_name);
}

/* Sorts only the runs that are out of order: the kernel's 100,000 symbols are nearly sorted. */
static void sort_symbols(struct tables_builder *builder)
{
	struct builder_symbol *all = builder->symbols.at;
	size_t total = builder->symbols.len, first = 0;
	uint64_t *lowest_after = xreallocarray(NULL, total, sizeof(uint64_t)), highest = 0;

	for (size_t i = total; i--;)
		lowest_after[i] = i + 1 < total ? MIN(lowest_after[i + 1], all[i + 1].symbol.start)
						: UINT64_MAX;
	for (size_t i = 0; i < total; i++) {
		highest = MAX(highest, all[i].symbol.start);
		if (highest >= lowest_after[i] && i + 1 < total)
			continue;
		if (i > first)
			qsort_r(all + first, i + 1 - first, sizeof(*all), compare_symbols,
				builder->names.at);
		first = i + 1;
	}
	free(lowest_after);
}

/* Leaves one symbol for each address, in the same memory. Returns their number. */
static size_t deduplicate_symbols(struct tables_builder *builder)
{
	struct builder_symbol *all = builder->symbols.at;
	struct symbol *kept = (struct symbol *)all;
	size_t total = builder->symbols.len, count = 0;

	sort_symbols(builder);
	for (size_t i = 0, next; i < total; i = next) {
		struct symbol symbol = all[i].symbol, *last = count ? &kept[count - 1] : NULL;
		bool sized;

		for (next = i + 1; next < total && all[next].symbol.start == symbol.start; next++) {
			if (symbol.size & UNSIZED)
				symbol.size = MIN(symbol.size, all[next].symbol.size);
		}
		sized = !(symbol.size & UNSIZED);
		if (last && symbol.start - last->start < (last->size & ~UNSIZED)) {
			/* Skip a label or an FDE that lies inside a named function. */
			if (last->name && !(last->size & UNSIZED) && (!sized || !symbol.name))
				continue;
			last->size = symbol.start - last->start;
		}
		kept[count++] = symbol;
	}
	for (size_t i = 0; i < count; i++)
		kept[i].size &= ~UNSIZED;
	return count;
}

static bool add_section(Elf *elf, size_t name, const struct builder_part *part, Elf64_Word type)
{
	Elf_Scn *section = elf_newscn(elf);
	Elf_Data *data = elf_newdata(section);
	GElf_Shdr header;

	if (!data || !gelf_getshdr(section, &header))
		return false;
	data->d_buf = (void *)part->bytes;
	data->d_size = part->size;
	data->d_align = sizeof(uint64_t);
	header.sh_name = name;
	header.sh_type = type;
	header.sh_addr = part->address;
	return gelf_update_shdr(section, &header);
}

int builder_write(struct tables_builder *builder, int fd, uint32_t *checksum, struct error *error)
{
	Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);
	struct builder_part *parts = builder->parts;
	VEC(char) section_names = { 0 };
	bool is_32bit = builder->info.is_32bit; /* libdw reads tables by the file's class */
	GElf_Ehdr header = { 0 };
	bool made =
		gelf_newehdr(elf, is_32bit ? ELFCLASS32 : ELFCLASS64) && gelf_getehdr(elf, &header);

	parts[PART_INFO] = (struct builder_part){ &builder->info, sizeof(builder->info), 0 };
	parts[PART_NAMES] = (struct builder_part){ builder->names.at, builder->names.len, 0 };
	parts[PART_SYMBOLS] =
		(struct builder_part){ builder->symbols.at,
				       deduplicate_symbols(builder) * sizeof(struct symbol), 0 };
	*checksum = 0;
	vec_push(&section_names, '\0');
	for (size_t i = 0; i < PART_COUNT && made; i++) {
		if (!parts[i].size)
			continue;
		made = add_section(elf, section_names.len, &parts[i], SHT_PROGBITS);
		vec_append(&section_names, part_names[i], strlen(part_names[i]) + 1);
		*checksum = crc32(*checksum, parts[i].bytes, parts[i].size);
		header.e_shstrndx++;
	}
	if (made) {
		header.e_shstrndx++;
		header.e_machine = is_32bit ? ELF_MACHINE_32 : ELF_MACHINE;
		header.e_type = ET_DYN;
		made = gelf_update_ehdr(elf, &header) &&
		       add_section(elf, 0,
				   &(struct builder_part){ section_names.at, section_names.len, 0 },
				   SHT_STRTAB) &&
		       elf_update(elf, ELF_C_WRITE) >= 0;
	}
	vec_free(&section_names);
	elf_end(elf);
	if (!made)
		return fail(error,
			    "cannot copy its tables: %s (free space in /var/tmp, or set TMPDIR)",
			    elf_errmsg(-1));
	return 0;
}
