// SPDX-License-Identifier: Apache-2.0
#include "sandbox/jobs/jobs.h"

#include <dwarf.h>
#include <elfutils/libdw.h>

#include "sandbox/elf/readers.h"
#include "sandbox/elf/stubs.h"
#include "sandbox/lang/walker_program.h"

#define PCREL_SDATA4 (DW_EH_PE_pcrel | DW_EH_PE_sdata4)

static void set_part(struct tables_builder *builder, enum tables_part part, struct reader bytes,
		     uint64_t address)
{
	builder->parts[part] = (struct builder_part){ bytes.at, bytes.left, address };
}

static bool copy_section(struct tables_builder *builder, enum tables_part part, Elf *elf,
			 const char *name)
{
	uint64_t address;
	struct reader bytes = elf_file_contents(elf_file_section(elf, name), &address);

	set_part(builder, part, bytes, address);
	return bytes.left;
}

void extract_segments(Elf *elf, struct tables_info *info)
{
	/* A separate debug file has its program's segment headers, but not their bytes. */
	bool is_debug_file = !elf_file_section(elf, ".text") && elf_file_section(elf, ".symtab");
	GElf_Phdr header;

	for (int i = 0; gelf_getphdr(elf, i, &header); i++) {
		if (header.p_type == PT_LOAD && header.p_flags & PF_X &&
		    info->segment_count < MAX_SEGMENTS)
			info->segments[info->segment_count++] =
				(struct segment){ header.p_vaddr, header.p_offset,
						  is_debug_file ? header.p_memsz
								: header.p_filesz };
	}
}

/* Falls back on PT_GNU_EH_FRAME, as the C++ runtime does, for a file with no section table. */
static void copy_eh_frame(Elf *elf, const GElf_Phdr *segment, struct tables_builder *builder)
{
	struct reader header = elf_file_at(elf, segment->p_vaddr);
	uint64_t address = segment->p_vaddr + sizeof(uint32_t);
	uint32_t encodings;

	header.left = MIN(header.left, segment->p_filesz);
	set_part(builder, PART_EH_FRAME_HDR, header, segment->p_vaddr);
	if (copy_section(builder, PART_EH_FRAME, elf, ".eh_frame"))
		return;
	encodings = reader_u32(&header);
	address += (int32_t)reader_u32(&header);
	if ((uint8_t)(encodings >> 8) == PCREL_SDATA4)
		set_part(builder, PART_EH_FRAME, elf_file_at(elf, address), address);
}

/*
 * Adds a nameless symbol for each FDE, so that samples in stripped code add up by function. Every
 * toolchain encodes the range as pcrel sdata4; any other would fall outside the code.
 */
static void add_extents(Elf *elf, struct tables_builder *builder, covered_list *covered)
{
	const struct builder_part *part = &builder->parts[PART_EH_FRAME];
	Elf_Data data = { .d_buf = (void *)part->bytes, .d_size = part->size };
	const unsigned char *ident = (unsigned char *)elf_getident(elf, NULL);
	Dwarf_CFI_Entry entry;

	for (Dwarf_Off at = 0;
	     part->size && !dwarf_next_cfi(ident, &data, true, at, &at, &entry);) {
		struct reader fde;
		uint64_t start;
		uint32_t size;

		if (dwarf_cfi_cie_p(&entry))
			continue;
		fde = reader_of(entry.fde.start, entry.fde.end - entry.fde.start);
		start = part->address + (fde.at - (const uint8_t *)part->bytes);
		start += (int32_t)reader_u32(&fde);
		size = reader_u32(&fde);
		if (!size || !builder_segment(builder, start) ||
		    !builder_segment(builder, start + size - 1))
			continue;
		builder_add_symbol(builder, start, size, 0, "", RANK_NAMELESS);
		/* Zeros are an empty augmentation, or DW_CFA_nop. */
		while (fde.left && !*fde.at)
			reader_take(&fde, 1);
		vec_push(covered, { start, start + size, .is_blank = !fde.left });
	}
}

static void cover_go_code(const struct pclntab *table, covered_list *covered)
{
	struct go_function first, last;

	pclntab_function(table, 0, &first);
	pclntab_function(table, table->count - 1, &last);
	vec_push(covered, { first.start, last.end, .is_blank = false });
}

static void extract_tables(Elf *elf, Elf *debug, const GElf_Phdr *eh_frame_hdr,
			   struct tables_builder *builder, struct error *error)
{
	covered_list covered = { 0 };
	struct pclntab go;

	copy_eh_frame(elf, eh_frame_hdr, builder);
	add_extents(elf, builder, &covered);
	elf_file_page_out();
	if (!builder->info.is_32bit && go_module_read(elf, builder, &go, error))
		cover_go_code(&go, &covered);
	else if (!copy_section(builder, PART_DEBUG_FRAME, elf, ".debug_frame"))
		copy_section(builder, PART_DEBUG_FRAME, debug, ".debug_frame");
	if (!builder->info.is_32bit) {
		stubs_name(elf, builder);
		if (!builder->without_allocator)
			allocator_find_probes(elf, builder);
		elf_file_page_out();
		runtimes_inspect(elf, builder);
		elf_file_page_out();
	}
	derive_rules(elf, &covered, builder);
	vec_free(&covered);
	elf_file_page_out();
}

int extract(Elf *elf, Elf *debug, struct tables_builder *builder, struct error *error)
{
	struct tables_info *info = &builder->info;
	GElf_Phdr eh_frame_hdr = { 0 };
	GElf_Ehdr header;
	size_t named;

	gelf_getehdr(elf, &header);
	extract_segments(elf, info);
	if (!elf_file_segment(elf, PT_GNU_EH_FRAME, &eh_frame_hdr))
		eh_frame_hdr = (GElf_Phdr){ 0 };
	if (!info->segment_count)
		return fail(error, "it is a corrupt ELF file, with no code segment (reinstall it)");
	if (!elf_file_sections_fit(elf, &named) || (!named && header.e_shoff))
		fail(error, "it is a corrupt ELF file, with a broken section table (reinstall it)");
	elf_file_identify(elf, &info->debug_id);
	info->entry = header.e_entry;
	info->has_dwarf =
		elf_file_section(elf, ".debug_info") || elf_file_section(debug, ".debug_info");
	elf_symbols_read(elf, debug, builder, error);

	info->is_32bit = header.e_machine == ELF_MACHINE_32 && gelf_getclass(elf) == ELFCLASS32;
	if (info->is_32bit || (header.e_machine == ELF_MACHINE && gelf_getclass(elf) == ELFCLASS64))
		extract_tables(elf, debug, &eh_frame_hdr, builder, error);
	return 0;
}
