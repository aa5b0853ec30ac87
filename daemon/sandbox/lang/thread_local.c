// SPDX-License-Identifier: Apache-2.0
/* Finds a file's thread-local storage, where glibc and musl keep it. */
#include "sandbox/lang/walker_program.h"

#ifdef __x86_64__
#define R_MODULE R_X86_64_DTPMOD64
#define R_FROM_THREAD_POINTER R_X86_64_TPOFF64
#define R_DESCRIPTOR 36
#define VECTOR_AT(musl) 8
#else
#define R_MODULE 1028
#define R_FROM_THREAD_POINTER 1030
#define R_DESCRIPTOR 1031
#define VECTOR_AT(musl) ((musl) ? -8 : 0)
#endif

#define FLAG_PIE 0x08000000

/* A TLS descriptor holds an offset from the thread pointer, or an address, which is larger. */
#define STATIC_REACH (4 * (int64_t)MIB)

static void read_dynamic(Elf *elf, bool *is_program, bool *uses_musl)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_table(elf, ".dynamic", &header);
	GElf_Ehdr file;
	GElf_Dyn entry;

	*is_program = gelf_getehdr(elf, &file) && file.e_type == ET_EXEC;
	*uses_musl = false;
	for (int i = 0; gelf_getdyn(data, i, &entry); i++) {
		const char *name = entry.d_tag == DT_NEEDED
					   ? elf_strptr(elf, header.sh_link, entry.d_un.d_val)
					   : NULL;

		*is_program |= entry.d_tag == DT_DEBUG ||
			       (entry.d_tag == DT_FLAGS_1 && entry.d_un.d_val & FLAG_PIE);
		*uses_musl |= name && (!strcmp(name, "libc.so") || starts_with(name, "libc.musl"));
	}
}

/* A program's TLS block adjoins the thread pointer: below it on x86-64, and above on arm64. */
static int64_t program_block(const GElf_Phdr *segment)
{
	uint64_t mask = MAX(segment->p_align, 1) - 1;

#ifdef __x86_64__
	return -(int64_t)(segment->p_memsz + ((-segment->p_vaddr - segment->p_memsz) & mask));
#else
	return (int64_t)(16 + ((segment->p_vaddr - 16) & mask));
#endif
}

/* Replaces the TLS module id in @slot with the address of that module's block. */
static void find_block(struct walker_program *steps, uint8_t slot, bool musl)
{
	step_load(steps, SLOT_SCRATCH, at(SLOT_THREAD_POINTER, VECTOR_AT(musl)));
	step_load(steps, slot, indexed(SLOT_SCRATCH, slot, musl ? 8 : 16, 0));
}

/* Leaves in @slot the address that the descriptor at @address stands for. */
static void follow_descriptor(struct walker_program *steps, uint8_t slot, int64_t address,
			      bool musl)
{
	const struct address argument = at(SLOT_BASE, address + 8);

	step_load(steps, slot, argument);
	step_set(steps, slot, indexed(SLOT_THREAD_POINTER, slot, 1, 0));
	in_group(steps) {
		step_load(steps, SLOT_SCRATCH, argument);
		step_require_at_most(steps, at(SLOT_SCRATCH, -STATIC_REACH), INT64_MAX);
		step_load(steps, slot, at(SLOT_SCRATCH, 0));
		find_block(steps, slot, musl);
		step_load(steps, SLOT_SCRATCH, argument);
		step_load(steps, SLOT_SCRATCH, at(SLOT_SCRATCH, 8));
		step_set(steps, slot, indexed(slot, SLOT_SCRATCH, 1, 0));
	}
}

/* Any TLS relocation into the file's own block will do, but that of the variable is best. */
static bool choose_relocation(Elf *elf, uint64_t offset, GElf_Rela *chosen)
{
	relocation_list all = elf_file_relocations(elf);
	GElf_Shdr header;
	Elf_Data *symbols = elf_file_table(elf, ".dynsym", &header);
	bool found = false;

	vec_for_each(one, &all) {
		uint32_t type = GELF_R_TYPE(one->r_info), number = GELF_R_SYM(one->r_info);
		GElf_Sym symbol = { 0 };

		if ((type != R_MODULE && type != R_FROM_THREAD_POINTER && type != R_DESCRIPTOR) ||
		    (number && (!gelf_getsym(symbols, (int)number, &symbol) || !symbol.st_shndx)) ||
		    (found && !(number && symbol.st_value == offset)))
			continue;
		*chosen = *one;
		chosen->r_addend = type == R_MODULE ? 0 : one->r_addend + (int64_t)symbol.st_value;
		found = true;
	}
	vec_free(&all);
	return found;
}

bool thread_local_find(struct walker_program *steps, uint8_t slot, uint64_t offset)
{
	bool is_program, musl;
	GElf_Rela relocation;
	GElf_Phdr segment;
	int64_t address;

	if (!elf_file_segment(steps->elf, PT_TLS, &segment))
		return false;
	read_dynamic(steps->elf, &is_program, &musl);
	if (is_program) {
		step_set(steps, slot,
			 at(SLOT_THREAD_POINTER, program_block(&segment) + (int64_t)offset));
		return true;
	}
	if (!choose_relocation(steps->elf, offset, &relocation))
		return false;
	address = (int64_t)relocation.r_offset;
	if (GELF_R_TYPE(relocation.r_info) == R_DESCRIPTOR)
		follow_descriptor(steps, slot, address, musl);
	else
		step_load(steps, slot, at(SLOT_BASE, address));
	if (GELF_R_TYPE(relocation.r_info) == R_MODULE)
		find_block(steps, slot, musl);
	step_set(steps, slot,
		 indexed(slot, SLOT_THREAD_POINTER,
			 GELF_R_TYPE(relocation.r_info) == R_FROM_THREAD_POINTER ? 1 : 0,
			 (int64_t)offset - relocation.r_addend));
	return true;
}
