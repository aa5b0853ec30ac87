// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/stubs.h"

#include "base/table.h"

#ifdef __x86_64__

#define RELOCATION_JUMP_SLOT R_X86_64_JUMP_SLOT
#define RELOCATION_GLOBAL R_X86_64_GLOB_DAT
#define RELOCATION_RELATIVE R_X86_64_RELATIVE
#define RELOCATION_RESOLVED R_X86_64_IRELATIVE
#define VDSO_PREFIX "__vdso_"
#define JUMP_INDIRECT "\xff\x25"
#define JUMP_DIRECT 0xe9
#define ENDBR64 "\xf3\x0f\x1e\xfa"

/* Takes one stub off @code, which is at @address. Returns the slot that it jumps through, or 0. */
static uint64_t take_stub(struct reader *code, uint64_t address, size_t entry_size)
{
	size_t size = entry_size == 8 ? 8 : 16;
	const uint8_t *stub = reader_take(code, size);
	const uint8_t *jump = stub ? memmem(stub, size, JUMP_INDIRECT, 2) : NULL;
	struct reader operand;
	int32_t distance;

	if (!jump)
		return 0;
	operand = reader_from(reader_of(stub, size), jump + 2 - stub);
	distance = (int32_t)reader_u32(&operand);
	return operand.failed ? 0 : address + (size - operand.left) + distance;
}

/* Where @code at @address leads, if it is nothing but a jump; or 0. */
static uint64_t jump_target(struct reader code, uint64_t address)
{
	address += code.left;
	if (code.left > strlen(ENDBR64) && !memcmp(code.at, ENDBR64, strlen(ENDBR64)))
		reader_take(&code, strlen(ENDBR64));
	if (code.left != 1 + sizeof(int32_t) || reader_uint(&code, 1) != JUMP_DIRECT)
		return 0;
	return address + (int32_t)reader_u32(&code);
}

/* On x86-64, the C library reaches its own variants through the PLT. */
bool stubs_may_pick(struct reader resolver, uint64_t address, uint64_t function)
{
	(void)resolver, (void)address, (void)function;
	return false;
}

#else

#define RELOCATION_JUMP_SLOT R_AARCH64_JUMP_SLOT
#define RELOCATION_GLOBAL R_AARCH64_GLOB_DAT
#define RELOCATION_RELATIVE 1027
#define RELOCATION_RESOLVED 1032
#define VDSO_PREFIX "__kernel_"
#define BR_X17 0xd61f0220

static int64_t signed_bits(uint64_t value, unsigned int width)
{
	return (int64_t)(value << (64 - width)) >> (64 - width);
}

/* What the adrp instruction at @address gives. */
static uint64_t page_of(uint32_t word, uint64_t address)
{
	return (address & ~UINT64_C(0xfff)) +
	       4096 * signed_bits((word >> 5 & 0x7ffff) << 2 | (word >> 29 & 3), 21);
}

/* A resolver forms each address by an adrp, and then an add of a constant. */
bool stubs_may_pick(struct reader resolver, uint64_t address, uint64_t function)
{
	uint64_t pages[32] = { 0 };

	for (; resolver.left >= 4; address += 4) {
		uint32_t word = reader_u32(&resolver);

		if ((word & 0x9f000000) == 0x90000000)
			pages[word & 31] = page_of(word, address);
		else if ((word & 0xffc00000) == 0x91000000 &&
			 pages[word >> 5 & 31] + (word >> 10 & 0xfff) == function)
			return true;
	}
	return false;
}

/* A stub is "adrp x16; ldr x17, [x16, offset]; ...; br x17", with any hints around those. */
static uint64_t take_stub(struct reader *code, uint64_t address, size_t entry_size)
{
	uint64_t page = 0, slot = 0;

	(void)entry_size;
	for (uint32_t word; (word = reader_u32(code)) != BR_X17 && !code->failed; address += 4) {
		if ((word & 0x9f00001f) == 0x90000010)
			page = page_of(word, address);
		else if ((word & 0xffc003ff) == 0xf9400211)
			slot = page + (uint64_t)(word >> 10 & 0xfff) * sizeof(uint64_t);
	}
	return slot;
}

/* Where @code at @address leads, if it ends in a plain branch out of itself; or 0. */
static uint64_t jump_target(struct reader code, uint64_t address)
{
	struct reader last = reader_from(code, code.left - 4);
	uint32_t word = reader_u32(&last);
	uint64_t target = address + code.left - 4 + 4 * signed_bits(word, 26);

	return word >> 26 == 5 && target - address >= code.left ? target : 0;
}

#endif

static struct binding binding_of(Elf *elf, Elf_Scn *symbols, const Elf64_Rela *entry)
{
	uint32_t type = ELF64_R_TYPE(entry->r_info);
	GElf_Shdr header;
	GElf_Sym symbol;

	if (type == RELOCATION_RELATIVE || type == RELOCATION_RESOLVED)
		return (struct binding){ NULL, entry->r_addend, type == RELOCATION_RESOLVED };
	if ((type != RELOCATION_JUMP_SLOT && type != RELOCATION_GLOBAL) ||
	    !gelf_getshdr(symbols, &header) ||
	    !gelf_getsym(elf_getdata(symbols, NULL), (int)ELF64_R_SYM(entry->r_info), &symbol))
		return (struct binding){ NULL, 0, false };
	return (struct binding){ elf_strptr(elf, header.sh_link, symbol.st_name),
				 symbol.st_shndx ? symbol.st_value : 0,
				 GELF_ST_TYPE(symbol.st_info) == STT_GNU_IFUNC };
}

/* Sets *@binding from the relocation of @slot, and adds each slot's name to @names if given. */
static void read_slots(Elf *elf, uint64_t slot, struct binding *binding, struct table *names)
{
	Elf_Scn *section = NULL;
	GElf_Shdr header;

	while ((section = elf_nextscn(elf, section))) {
		uint64_t address;
		struct reader entries;
		const Elf64_Rela *entry;
		Elf_Scn *symbols;

		if (!gelf_getshdr(section, &header) || header.sh_type != SHT_RELA ||
		    !(header.sh_flags & SHF_ALLOC))
			continue;
		symbols = elf_getscn(elf, header.sh_link);
		entries = elf_file_contents(section, &address);
		while ((entry = reader_take(&entries, sizeof(*entry)))) {
			const char *name = names ? binding_of(elf, symbols, entry).name : NULL;

			if (name)
				table_put(names, &entry->r_offset, sizeof(entry->r_offset),
					  (char *)name);
			if (binding && entry->r_offset == slot)
				*binding = binding_of(elf, symbols, entry);
		}
	}
}

/* The bytes from @address to the end of section @name; none if @address is outside it. */
static struct reader rest_of_section(Elf *elf, const char *name, uint64_t address)
{
	uint64_t start = 0;
	struct reader bytes = elf_file_contents(elf_file_section(elf, name), &start);

	return address - start < bytes.left ? reader_from(bytes, address - start)
					    : reader_of(NULL, 0);
}

uint64_t stubs_slot(Elf *elf, uint64_t address)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got", ".iplt" };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		struct reader code = rest_of_section(elf, sections[i], address);

		if (code.left)
			return take_stub(&code, address, code.left);
	}
	return 0;
}

/*
 * A pointer outside the GOT is a variable, which the program may change. A slot with a packed
 * relocation, or with none, has its target's address in the file.
 */
struct binding stubs_binding(Elf *elf, uint64_t slot)
{
	struct reader bytes = rest_of_section(elf, ".got", slot);
	struct binding binding = { NULL, 0, false };

	if (!bytes.left)
		bytes = rest_of_section(elf, ".got.plt", slot);
	if (!bytes.left)
		return binding;
	binding.address = reader_u64(&bytes);
	read_slots(elf, slot, &binding, NULL);
	return binding;
}

static void name_stubs(Elf_Scn *section, const struct table *slots, struct tables_builder *builder)
{
	uint64_t address;
	struct reader code = elf_file_contents(section, &address);
	GElf_Shdr header = { 0 };

	gelf_getshdr(section, &header);
	while (code.left && !code.failed) {
		size_t before = code.left;
		uint64_t slot = take_stub(&code, address, header.sh_entsize);
		const char *target = slot ? table_get(slots, &slot, sizeof(slot)) : NULL;
		char *name = target ? xasprintf("%s@plt", target) : NULL;

		if (name)
			builder_add_symbol(builder, address, before - code.left, 0,
					   arena_adopt(&builder->names, name), RANK_DERIVED);
		address += before - code.left;
	}
}

static void follow_vdso_entries(Elf *elf, struct tables_builder *builder)
{
	for (size_t i = 0, count = builder->symbols.len; i < count; i++) {
		const struct builder_symbol entry = builder->symbols.at[i];
		struct reader code;
		uint64_t body;

		if (!starts_with(entry.name, VDSO_PREFIX))
			continue;
		code = elf_file_at(elf, entry.start);
		code.left = MIN(code.left, entry.size);
		body = jump_target(code, entry.start);
		if (!body)
			continue;
		builder_add_symbol(builder, body, 0, body + 1, entry.name + strlen(VDSO_PREFIX),
				   RANK_DERIVED);
	}
}

void stubs_name(Elf *elf, struct tables_builder *builder)
{
	static const char *const sections[] = { ".plt", ".plt.sec", ".plt.got" };
	struct table slots = { 0 };

	follow_vdso_entries(elf, builder);
	read_slots(elf, 0, NULL, &slots);
	for (size_t i = 0; i < ARRAY_SIZE(sections); i++)
		name_stubs(elf_file_section(elf, sections[i]), &slots, builder);
	table_free(&slots);
}
