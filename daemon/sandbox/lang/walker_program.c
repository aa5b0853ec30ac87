// SPDX-License-Identifier: Apache-2.0
#include "sandbox/lang/walker_program.h"

#include <stdarg.h>
#include <stdio.h>

#include "model/arch.h"

/* On x86-64 a pthread_t is the thread pointer. On arm64 it is lower, by a size that varies. */
#define THREAD_BLOCK_MAX (HAS_LINK_REGISTER ? 4096 : 0)

void step_add(struct walker_program *steps, enum pyroprof_action action, uint8_t slot,
	      struct address address, uint16_t size, uint64_t limit)
{
	vec_push(&steps->all, { action, slot, address.base, address.index, address.scale, size,
				address.offset, limit });
}

void step_set(struct walker_program *steps, uint8_t slot, struct address value)
{
	step_add(steps, PYROPROF_STEP_SET, slot, value, 0, 0);
}

void step_load_bits(struct walker_program *steps, uint8_t slot, struct address from, uint64_t mask)
{
	step_add(steps, PYROPROF_STEP_LOAD, slot, from, 8 - __builtin_clzll(mask) / 8, mask);
}

void step_load(struct walker_program *steps, uint8_t slot, struct address from)
{
	step_load_bits(steps, slot, from, UINT64_MAX);
}

void step_load_register(struct walker_program *steps, uint8_t slot, uint16_t number)
{
	step_add(steps, PYROPROF_STEP_REGISTER, slot, at(0, 0), number, 0);
}

void step_note(struct walker_program *steps, uint16_t tag, struct address value)
{
	step_add(steps, PYROPROF_STEP_NOTE, 0, value, tag, 0);
}

void step_note_int(struct walker_program *steps, uint16_t tag, struct address from)
{
	step_load_bits(steps, SLOT_SCRATCH, from, UINT32_MAX);
	step_note(steps, tag, at(SLOT_SCRATCH, 0));
}

void step_once(struct walker_program *steps)
{
	step_add(steps, PYROPROF_STEP_ONCE, 0, at(0, 0), 0, 0);
}

void step_copy(struct walker_program *steps, uint16_t tag, struct address from, uint8_t size_slot,
	       uint64_t most)
{
	step_add(steps, PYROPROF_STEP_COPY, size_slot, from, tag, most);
}

void step_require_at_most(struct walker_program *steps, struct address value, uint64_t most)
{
	step_add(steps, PYROPROF_STEP_REQUIRE, 0, value, 0, most);
}

void step_require_above(struct walker_program *steps, struct address value, uint64_t bound)
{
	value.offset = (int64_t)((uint64_t)value.offset - bound - 1);
	step_require_at_most(steps, value, UINT64_MAX - bound - 1);
}

void step_require_order(struct walker_program *steps, uint8_t lower, uint8_t higher)
{
	step_require_at_most(steps, difference(higher, lower), INT64_MAX);
}

void step_require_equal(struct walker_program *steps, uint8_t one, uint8_t other)
{
	step_require_at_most(steps, difference(one, other), 0);
}

void step_require_different(struct walker_program *steps, uint8_t one, uint8_t other)
{
	step_require_above(steps, difference(one, other), 0);
}

void step_require_value(struct walker_program *steps, uint8_t slot, uint64_t value)
{
	step_require_at_most(steps, at(slot, (int64_t)-value), 0);
}

void step_require_other_value(struct walker_program *steps, uint8_t slot, uint64_t value)
{
	step_require_above(steps, at(slot, (int64_t)-value), 0);
}

void step_require_nonzero(struct walker_program *steps, uint8_t slot)
{
	step_require_other_value(steps, slot, 0);
}

void step_require_bits(struct walker_program *steps, struct address from, uint64_t mask,
		       uint64_t bits)
{
	step_load_bits(steps, SLOT_SCRATCH, from, mask);
	step_require_value(steps, SLOT_SCRATCH, bits);
}

void step_require_own_thread(struct walker_program *steps, struct address from)
{
	step_load(steps, SLOT_SCRATCH, from);
	step_require_at_most(steps, difference(SLOT_THREAD_POINTER, SLOT_SCRATCH),
			     THREAD_BLOCK_MAX);
}

/* glibc and musl put the thread pointer at the top of the stack, except in the main thread. */
void step_require_own_stack(struct walker_program *steps, uint8_t slot)
{
	step_load_register(steps, SLOT_SCRATCH, REGISTER_SP);
	step_require_order(steps, SLOT_SCRATCH, slot);
	in_group(steps) {
		step_require_order(steps, SLOT_SCRATCH, SLOT_THREAD_POINTER);
		step_require_order(steps, SLOT_THREAD_POINTER, slot);
		step_set(steps, SLOT_SCRATCH, at(0, 0));
	}
	step_require_nonzero(steps, SLOT_SCRATCH);
}

size_t step_open(struct walker_program *steps, enum pyroprof_action action, uint8_t slot,
		 struct address address, uint64_t limit)
{
	step_add(steps, action, slot, address, 0, limit);
	return steps->all.len;
}

size_t step_close(struct walker_program *steps, size_t opened)
{
	steps->all.at[opened - 1].size = steps->all.len - opened;
	steps->all.len -= steps->all.len == opened;
	return 0;
}

void steps_give_up(struct walker_program *steps, const char *format, ...)
{
	struct runtime_info *info = &steps->builder->info.runtime;
	va_list arguments;

	va_start(arguments, format);
	vsnprintf(info->problem, sizeof(info->problem), format, arguments);
	va_end(arguments);
}

struct reader steps_find_text(struct walker_program *steps, const char *text)
{
	struct reader all =
		elf_file_contents(elf_file_section(steps->elf, ".rodata"), &(uint64_t){ 0 });
	const uint8_t *found = all.left ? memmem(all.at, all.left, text, strlen(text)) : NULL;

	return reader_from(all, found ? (size_t)(found - all.at) + strlen(text) : all.left);
}

uint32_t steps_find_version(struct walker_program *steps, const char *prefix)
{
	struct reader after = steps_find_text(steps, prefix);
	char text[8] = "", *dot;
	unsigned long major;

	if (!after.left)
		return 0;
	memcpy(text, after.at, MIN(after.left, sizeof(text) - 1));
	major = strtoul(text, &dot, 10);
	return *dot == '.' ? 100 * major + strtoul(dot + 1, NULL, 10) : 0;
}

void steps_set_offsets(struct walker_program *steps, const void *bytes, size_t size)
{
	steps->builder->parts[PART_OFFSETS] =
		(struct builder_part){ xduplicate(bytes, size), size, 0 };
}

void steps_set_dump(struct walker_program *steps, const void *bytes, size_t size)
{
	if (!steps->builder->parts[PART_DUMP].size)
		steps->builder->parts[PART_DUMP] =
			(struct builder_part){ xduplicate(bytes, size), size, 0 };
}
