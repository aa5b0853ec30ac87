// SPDX-License-Identifier: Apache-2.0
/* Finds the machine code of an interpreter's loop. */
#include "binary/instruction.h"
#include "sandbox/lang/walker_program.h"

#define CALLEES_MAX 256

static struct code_range largest_around(const struct tables_builder *builder, uint64_t address)
{
	struct code_range largest = { 0 };

	vec_for_each(symbol, &builder->symbols) {
		if (!(symbol->size & UNSIZED) && address - symbol->start < symbol->size &&
		    symbol->size > largest.size)
			largest = (struct code_range){ symbol->start, symbol->size };
	}
	return largest;
}

/* Appends to the @count in @known the other functions that @caller calls or jumps to. */
static size_t add_callees(struct walker_program *steps, struct code_range caller,
			  struct code_range *known, size_t count)
{
	struct reader code = elf_file_at(steps->elf, caller.start);
	struct instruction instruction;

	for (uint64_t i = 0; i < caller.size && count < CALLEES_MAX; i += instruction.size) {
		uint64_t target;
		size_t same = 0;

		instruction = flow_decode(reader_from(code, i));
		if (instruction.flow == FLOW_UNKNOWN)
			break;
		if (!instruction.calls && instruction.flow != FLOW_JUMP)
			continue;
		target = caller.start + i + instruction.target;
		while (same < count && target - known[same].start >= known[same].size)
			same++;
		if (same == count)
			known[count++] = largest_around(steps->builder, target);
	}
	return count;
}

struct code_range steps_largest_callee(struct walker_program *steps, uint64_t address,
				       unsigned int depth)
{
	struct code_range known[CALLEES_MAX] = { largest_around(steps->builder, address) };
	struct code_range largest = { 0 };
	size_t count = 1, done = 0;

	while (depth--) {
		for (size_t end = count; done < end; done++)
			count = add_callees(steps, known[done], known, count);
	}
	for (size_t i = 1; i < count; i++) {
		if (known[i].size > largest.size)
			largest = known[i];
	}
	return largest;
}

/* Adds the function at @address to the evaluator's parts, unless it is unknown or listed. */
static void add_part(struct tables_builder *builder, uint64_t address, bool may_be_entry)
{
	const struct segment *segment = builder_segment(builder, address);
	struct extent *parts = builder->info.runtime.evaluator;
	uint64_t start, end;

	for (size_t i = 0; segment && i < EVALUATOR_PARTS; i++) {
		if (address - segment->address + segment->offset - parts[i].offset < parts[i].size)
			return;
		if (parts[i].size)
			continue;
		builder_extent(builder, address, &start, &end);
		if (end && (may_be_entry || start != address))
			parts[i] = (struct extent){ start - segment->address + segment->offset,
						    end - start };
		return;
	}
}

/* Cold parts may have no symbols. Only a function's own parts are jumped to in their middle. */
void steps_set_evaluator(struct walker_program *steps, uint64_t address)
{
	struct instruction instruction;
	struct reader code;
	uint64_t start, end;

	add_part(steps->builder, address, true);
	builder_extent(steps->builder, address, &start, &end);
	code = elf_file_at(steps->elf, start);
	for (address = start; address < end; address += instruction.size) {
		instruction = flow_decode(reader_from(code, address - start));
		if (instruction.flow == FLOW_UNKNOWN)
			return;
		if (instruction.flow == FLOW_BRANCH || instruction.flow == FLOW_JUMP)
			add_part(steps->builder, address + instruction.target, false);
	}
}

void steps_set_jit_in_evaluator(struct walker_program *steps, enum jit_anchor anchor)
{
	struct runtime_info *info = &steps->builder->info.runtime;
	size_t size;
	const char *file = elf_rawfile(steps->elf, &size);
	struct reader code = reader_from(reader_of(file, size), info->evaluator->offset);
	struct instruction instruction;

	for (size_t i = 0; i < info->evaluator->size; i += instruction.size) {
		instruction = flow_decode(reader_from(code, i));
		if (instruction.flow == FLOW_UNKNOWN)
			return;
		if (instruction.flow == FLOW_INDIRECT_JUMP) {
			info->jit_place = info->evaluator->offset + i + 1;
			info->jit_anchor = anchor;
			return;
		}
	}
}
