// SPDX-License-Identifier: Apache-2.0
#include "sandbox/dwarf/discarded.h"

#include <dwarf.h>
#include <sys/mman.h>
#include <unistd.h>

#define OUT_OF_THE_WAY 0xf0 /* as an address's highest byte */

/* The instructions of the table at @offset, without its header. */
static struct reader find_program(struct reader table, uint64_t offset)
{
	uint64_t length;
	size_t width;

	table = reader_from(table, offset);
	length = reader_u32(&table);
	width = length == UINT32_MAX ? 8 : 4;
	if (width == 8)
		length = reader_u64(&table);
	table.left = MIN(table.left, length);
	if (reader_uint(&table, 2) >= 5)
		reader_take(&table, 2);
	length = reader_uint(&table, width);
	return reader_from(table, length);
}

/*
 * Nothing else in a program can look like the instruction that sets the address to 0, because no
 * instruction begins with two zeros. The file's mapping is private, so only our copy changes.
 */
void discarded_lines_move(Dwarf_Die *unit, const struct dwarf_sections *sections)
{
	uint8_t address_size, wanted[3 + sizeof(uint64_t)] = { 0, 0, DW_LNE_set_address }, *found;
	Dwarf_Attribute attribute;
	struct reader program;
	Dwarf_Word offset;
	Dwarf_Die same;

	if (dwarf_formudata(dwarf_attr(unit, DW_AT_stmt_list, &attribute), &offset) ||
	    !dwarf_diecu(unit, &same, &address_size, NULL) || address_size > sizeof(uint64_t))
		return;
	wanted[1] = 1 + address_size;
	program = find_program(sections->at[DWARF_LINE], offset);
	while (program.left &&
	       (found = memmem(program.at, program.left, wanted, 3 + (size_t)address_size))) {
		uint8_t *highest = found + 2 + address_size;

		if (!mprotect(highest - (uintptr_t)highest % getpagesize(), 1,
			      PROT_READ | PROT_WRITE))
			*highest = OUT_OF_THE_WAY;
		program = reader_from(program, highest + 1 - program.at);
	}
}
