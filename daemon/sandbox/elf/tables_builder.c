// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/tables_builder.h"

#include <gelf.h>
#include <unistd.h>
#include <zlib.h>

#include "sandbox/elf/address_sort.h"
#include "sandbox/elf/elf_file.h"

void builder_add_symbol(struct tables_builder *builder, uint64_t start, uint64_t size,
			uint64_t limit, const char *name, enum rank rank)
{
	const char *version = rank == RANK_DERIVED ? NULL : strchr(name, '@');

	if (version)
		name = memcpy(arena_alloc(&builder->names, version - name + 1), name,
			      version - name);
	vec_push(&builder->symbols,
		 { start, MIN(size ?: limit - start, UNSIZED - 1) | (size ? 0 : UNSIZED), rank,
		   name });
}

uint64_t builder_function(const struct tables_builder *builder, const char *name)
{
	vec_for_each(entry, &builder->symbols) {
		if (*entry->name == *name && !strcmp(entry->name, name))
			return entry->start;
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
	vec_for_each(symbol, &builder->symbols) {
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
static int compare_aliases(const void *left, const void *right)
{
	const struct builder_symbol *a = left, *b = right;

	return compare_u64(MAX(a->rank, RANK_LOCAL), MAX(b->rank, RANK_LOCAL)) ?:
		       compare_u64(name_penalty(a->name), name_penalty(b->name)) ?:
		       compare_u64(a->rank, b->rank) ?:
		       compare_u64(strlen(a->name), strlen(b->name)) ?:
		       strcmp(a->name, b->name) ?:
		       compare_u64(a->size, b->size);
}

static struct builder_symbol merge_aliases(struct builder_symbol *aliases, size_t count)
{
	struct builder_symbol best;

	if (count > 2)
		qsort(aliases, count, sizeof(*aliases), compare_aliases);
	best = aliases[count == 2 && compare_aliases(&aliases[0], &aliases[1]) > 0];
	for (size_t i = 0; i < count && best.size & UNSIZED; i++)
		best.size = MIN(best.size, aliases[i].size);
	return best;
}

/* Leaves ascending symbols that do not overlap. */
static void deduplicate_symbols(struct tables_builder *builder)
{
	struct builder_symbol *all = builder->symbols.at;
	size_t total = builder->symbols.len, count = 0;

	vec_sort_by_start(&builder->symbols);
	for (size_t i = 0, next; i < total; i = next) {
		struct builder_symbol symbol, *last = count ? &all[count - 1] : NULL;

		for (next = i + 1; next < total && all[next].start == all[i].start;)
			next++;
		symbol = merge_aliases(all + i, next - i);
		if (last && symbol.start - last->start < (last->size & ~UNSIZED)) {
			/* Skip a label or an FDE that lies inside a named function. */
			if (last->rank != RANK_NAMELESS && !(last->size & UNSIZED) &&
			    (symbol.size & UNSIZED || symbol.rank == RANK_NAMELESS))
				continue;
			last->size = symbol.start - last->start;
		}
		all[count++] = symbol;
	}
	builder->symbols.len = count;
}

/* Appends to the tables in pieces, so that the symbols and their names are never held twice. */
struct appender {
	int fd;
	bool failed;
	uint64_t offset;
	uint32_t *checksum; /* or NULL */
	size_t held;
	uint8_t buffer[64 * KIB];
};

static void flush(struct appender *out)
{
	out->failed |=
		pwrite(out->fd, out->buffer, out->held, (off_t)out->offset) != (ssize_t)out->held;
	if (out->checksum)
		*out->checksum = crc32(*out->checksum, out->buffer, out->held);
	out->offset += out->held;
	out->held = 0;
}

static void append(struct appender *out, const void *bytes, size_t size)
{
	for (size_t done = 0, piece; done < size; done += piece) {
		if (out->held == sizeof(out->buffer))
			flush(out);
		piece = MIN(size - done, sizeof(out->buffer) - out->held);
		memcpy(out->buffer + out->held, (const char *)bytes + done, piece);
		out->held += piece;
	}
}

static bool append_symbols(const struct tables_builder *builder, int fd, uint32_t *checksum)
{
	struct appender out = { .fd = fd,
				.offset = builder->info.symbols_at,
				.checksum = checksum };
	size_t names_size = 1;

	vec_for_each(entry, &builder->symbols) {
		struct symbol symbol = { entry->start, entry->size & ~UNSIZED, 0 };

		if (*entry->name) {
			symbol.name = names_size;
			names_size += strlen(entry->name) + 1;
		}
		append(&out, &symbol, sizeof(symbol));
	}
	append(&out, "", 1);
	vec_for_each(entry, &builder->symbols) {
		if (*entry->name)
			append(&out, entry->name, strlen(entry->name) + 1);
	}
	flush(&out);
	return !out.failed;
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

/* Writes the ELF file, and notes in the info where the symbols will follow it. */
static bool write_parts(struct tables_builder *builder, Elf *elf)
{
	struct builder_part *parts = builder->parts;
	VEC(char) section_names = { 0 };
	bool is_32bit = builder->info.is_32bit; /* libdw reads tables by the file's class */
	GElf_Ehdr header = { 0 };
	bool made =
		gelf_newehdr(elf, is_32bit ? ELFCLASS32 : ELFCLASS64) && gelf_getehdr(elf, &header);

	parts[PART_INFO] = (struct builder_part){ &builder->info, sizeof(builder->info), 0 };
	vec_push(&section_names, '\0');
	for (size_t i = 0; i < PART_COUNT && made; i++) {
		if (!parts[i].size)
			continue;
		made = add_section(elf, section_names.len, &parts[i], SHT_PROGBITS);
		vec_append(&section_names, part_names[i], strlen(part_names[i]) + 1);
		header.e_shstrndx++;
	}
	header.e_shstrndx++;
	header.e_machine = is_32bit ? ELF_MACHINE_32 : ELF_MACHINE;
	header.e_type = ET_DYN;
	made = made && gelf_update_ehdr(elf, &header) &&
	       add_section(elf, 0, &(struct builder_part){ section_names.at, section_names.len, 0 },
			   SHT_STRTAB);
	if (made) {
		builder->info.symbols_at = roundup(elf_update(elf, ELF_C_NULL), sizeof(uint64_t));
		made = elf_update(elf, ELF_C_WRITE) >= 0;
	}
	vec_free(&section_names);
	return made;
}

int builder_write(struct tables_builder *builder, int fd, uint32_t *checksum, struct error *error)
{
	/* Only tables with a build id are shared, so no others need a checksum. */
	bool is_summed = builder->info.debug_id.build_id[0], made;
	Elf *elf = elf_begin(fd, ELF_C_WRITE, NULL);

	deduplicate_symbols(builder);
	builder->info.symbol_count = builder->symbols.len;
	elf_file_page_out();
	made = write_parts(builder, elf);
	elf_end(elf);
	*checksum = 0;
	for (size_t i = 0; i < PART_COUNT && is_summed; i++) {
		if (builder->parts[i].size)
			*checksum =
				crc32(*checksum, builder->parts[i].bytes, builder->parts[i].size);
	}
	elf_file_page_out();
	if (!made || !append_symbols(builder, fd, is_summed ? checksum : NULL))
		return fail(error,
			    "cannot copy its tables: %s (free space in /var/tmp, or set TMPDIR)",
			    made ? "cannot write data to file" : elf_errmsg(-1));
	return 0;
}
