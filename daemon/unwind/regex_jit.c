// SPDX-License-Identifier: Apache-2.0
/*
 * PCRE's JIT code has no unwind table and no frame pointer. It backtracks on a stack of its own, so
 * its native frame is small, and the first return address into the library is found by a search.
 */
#include "unwind/cursor.h"
#include "unwind/stack_memory.h"

#define FRAME_SIZE_MAX (4 * KIB)
#define CALLERS_CHECKED 6 /* an unset variable may hold a return address of an earlier match */

static enum walk_end try_return(struct cursor *cursor, const struct mapping *library, uint64_t slot)
{
	struct cursor moved;
	struct frame frame;
	uint64_t pc;

	if (!stack_read(cursor->stack, slot, &pc) || pc <= library->start || pc >= library->end)
		return END_NO_TABLE;
	if (binaries_pending(library, cursor->walk->task) && cursor->walk->may_wait) {
		cursor->walk->awaited = library->binary;
		cursor->walk->frames->len--; /* it is visited again when the walk resumes */
		return END_WAITING;
	}
	frame = frame_at(library, pc - 1);
	moved = *cursor;
	moved.version = frame.version;
	moved.exact = moved.sp_is_low = false;
	moved.registers.value[REGISTER_PC] = pc;
	moved.registers.value[REGISTER_SP] = slot + WORD_SIZE;
	if (!frame.version->tables || !cursor_has_callers(moved, frame.offset, CALLERS_CHECKED))
		return END_NO_TABLE;
	cursor->registers = moved.registers;
	return END_ONWARD;
}

enum walk_end step_out_of_regex(struct cursor *cursor)
{
	uint64_t sp = cursor->registers.value[REGISTER_SP];

	/* On arm64 the return address does not mark the end of its frame. */
	if (HAS_LINK_REGISTER || cursor->stack->is_32bit || !file_version_is_jit(cursor->version))
		return END_NO_TABLE;
	vec_for_each(mapping, &cursor->walk->space->mappings) {
		for (uint64_t i = 0; mapping->binary->is_pcre && i < FRAME_SIZE_MAX;
		     i += WORD_SIZE) {
			enum walk_end end = try_return(cursor, mapping, sp + i);

			if (end != END_NO_TABLE)
				return end;
		}
	}
	return END_NO_TABLE;
}
