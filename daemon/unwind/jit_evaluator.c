// SPDX-License-Identifier: Apache-2.0
/*
 * PHP and LuaJIT jump from the evaluator into their JIT code, which has no return address of its
 * own. Such code is unwound as a place in the evaluator, once that frame's stack pointer is known.
 */
#include "binary/walker_output.h"
#include "unwind/cursor.h"

#define NEARBY_MAX 512 /* bytes; PHP saves every register on the stack when it leaves a trace */
#define STACK_ALIGNMENT 16
#define CALLERS_CHECKED 3

bool cursor_has_callers(struct cursor cursor, uint64_t place, size_t count)
{
	cursor_find_rule(&cursor, place);
	for (size_t i = 0; i < count && cursor.rule->kind != RULE_ROOT; i++) {
		enum walk_end end = step_to_caller(&cursor);
		uint64_t inside = cursor.registers.value[REGISTER_PC] - 1;
		const struct mapping *mapping = space_find(cursor.walk->space, inside);
		struct frame frame;

		if (end != END_ONWARD || !mapping)
			return i && end == END_COPY;
		frame = frame_at(mapping, inside);
		if (!frame.version->tables)
			return i;
		cursor.version = frame.version;
		cursor_find_rule(&cursor, frame.offset);
		if (cursor.rule->kind == RULE_NONE)
			return false;
	}
	return true;
}

static bool find_sp_nearby(struct cursor *cursor, uint64_t place)
{
	uint64_t *sp = &cursor->registers.value[REGISTER_SP], lowest = *sp;

	cursor->sp_is_low = HAS_LINK_REGISTER;
	for (*sp = roundup(lowest, STACK_ALIGNMENT); *sp - lowest <= NEARBY_MAX;
	     *sp += STACK_ALIGNMENT) {
		if (cursor_has_callers(*cursor, place, CALLERS_CHECKED))
			return true;
	}
	return false;
}

/* Any other JIT code that lies between, such as a regular expression's, is left out. */
static bool find_sp_in_items(struct cursor *cursor, struct reader items)
{
	uint64_t *sp = &cursor->registers.value[REGISTER_SP];
	struct item item;

	while (items_next(&items, &item)) {
		int32_t above = (int32_t)(item.value - (uint32_t)*sp);

		if (item.tag == TAG_EVALUATOR_SP && above >= 0) {
			*sp += above;
			cursor->sp_is_low = false;
			return true;
		}
	}
	return false;
}

static bool try_walker(struct cursor *cursor, const struct walker_result *walked)
{
	const struct file_tables *tables = walked->version->tables;
	const struct runtime_info *info = &tables->info.runtime;
	const struct binary *code = cursor->mapping->binary;
	struct reader items = walked->items;
	struct cursor moved = *cursor;
	struct item id;
	uint64_t pc;

	items_next(&items, &id);
	pc = reader_u64(&id.bytes) + info->jit_place - tables->info.segments->offset;
	moved.mapping = space_find(cursor->walk->space, pc);
	if (!moved.mapping || binaries_version(moved.mapping) != walked->version)
		return false;
	moved.version = walked->version;
	moved.exact = false;
	moved.registers.value[REGISTER_PC] = pc;
	if (info->jit_anchor == JIT_ANCHOR_WALKER
		    ? !find_sp_in_items(&moved, items)
		    : code != code->registry->shared || !find_sp_nearby(&moved, info->jit_place))
		return false;
	*cursor = moved;
	return true;
}

bool step_into_evaluator(struct cursor *cursor)
{
	struct reader items = sample_items(cursor->walk->sample);
	struct walker_result walked;

	while (!cursor->in_chain && items_next_result(&items, cursor->walk->space, &walked)) {
		if (walked.version->tables->info.runtime.jit_anchor && try_walker(cursor, &walked))
			return true;
	}
	return false;
}

void step_to_evaluator_sp(struct cursor *cursor)
{
	struct reader items = sample_items(cursor->walk->sample);
	struct walker_result walked;

	while (!cursor->in_chain && items_next_result(&items, cursor->walk->space, &walked)) {
		if (walked.version == cursor->version)
			find_sp_in_items(cursor, walked.items);
	}
}
