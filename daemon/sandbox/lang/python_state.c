// SPDX-License-Identifier: Apache-2.0
/*
 * A thread state's thread_id names the thread that made it, but an embedding server may run it on
 * any other. Python's own pointer to the current state is cleared whenever the GIL is released. So
 * a state is matched to a thread by what the evaluator keeps on the native stack.
 */
#include "sandbox/lang/python_state.h"

#include "model/arch.h"

#define BEYOND (INT64_C(1) << 60) /* above every address */

/* A coroutine's stack has other threads' stacks above it, but not within this distance. */
#define FOREIGN_REACH ((int64_t)MIB)
#define RECENT_FRAMES 12

#define SCAN_REACH (16 * (int64_t)KIB)
#define SCAN_PAGE 4096
#define NEARBY_BELOW 64
#define NEARBY_ABOVE 1024

enum {
	INTERPRETER = LABELLED,
	CANDIDATE,
	CEILING,
	COUNT,

	/* For find_by_record(). */
	NEAREST,
	REACH,

	/* For find_by_scan(). */
	LOWEST = NEAREST,
	HIGHEST = REACH,
	FRAME_TYPE = CODE,
	CURSOR = SIZE,
};

_Static_assert(REACH < PYROPROF_WALK_SLOTS, "too many slots");

struct state_search {
	struct walker_program *steps;
	const struct python_offsets *of;
	struct address head;
};

typedef void visitor(const struct state_search *search);

static void visit_candidates(const struct state_search *search, visitor *visit)
{
	struct walker_program *steps = search->steps;

	step_load(steps, INTERPRETER, search->head);
	in_list(steps, INTERPRETER, search->of->interpreter_next) {
		step_load(steps, CANDIDATE, at(INTERPRETER, search->of->interpreter_threads));
		in_list(steps, CANDIDATE, search->of->thread_next)
			visit(search);
	}
}

/* glibc and musl put the thread pointer at the top of the stack, except in the main thread. */
static void limit_to_stack(struct walker_program *steps)
{
	in_group(steps) {
		step_load_register(steps, SLOT_SCRATCH, REGISTER_SP);
		step_require_order(steps, SLOT_SCRATCH, SLOT_THREAD_POINTER);
		step_require_order(steps, SLOT_THREAD_POINTER, CEILING);
		step_set(steps, CEILING, at(SLOT_THREAD_POINTER, 0));
	}
}

/*
 * From 3.13, the record is the evaluator's dummy entry frame. If no recent frame is one, there is
 * one before the first frame of the oldest data stack chunk, whose first word is unused.
 */
static void find_entry_frame(struct walker_program *steps, const struct python_offsets *of)
{
	step_load(steps, FRAME, at(CANDIDATE, of->thread_frame));
	step_require_nonzero(steps, FRAME);
	step_set(steps, SIZE, at(0, 0));
	in_array(steps, SIZE, at(0, RECENT_FRAMES), 1) {
		/* A step that fails before the count is put back ends the loop. */
		step_set(steps, CODE, at(SIZE, 0));
		step_set(steps, SIZE, at(0, RECENT_FRAMES));
		step_load_bits(steps, SLOT_SCRATCH, at(FRAME, of->frame_owner), UINT8_MAX);
		step_require_at_most(steps, at(SLOT_SCRATCH, 0), of->entry_owner - 1);
		step_load(steps, FRAME, at(FRAME, of->frame_previous));
		step_set(steps, SIZE, at(CODE, 0));
	}
	in_group(steps) {
		step_require_at_most(steps, at(SIZE, 0), RECENT_FRAMES);
		step_load(steps, CODE, at(CANDIDATE, of->thread_chunk));
		in_list(steps, CODE, of->chunk_previous)
			step_set(steps, FRAME, at(CODE, of->chunk_data + WORD_SIZE));
		step_load(steps, FRAME, at(FRAME, of->frame_previous));
	}
}

static void try_record(const struct state_search *search)
{
	const struct python_offsets *of = search->of;
	struct walker_program *steps = search->steps;

	step_set(steps, OBJECT, at(REACH, 0));
	in_group(steps) {
		step_require_own_thread(steps, at(CANDIDATE, of->thread_id));
		step_set(steps, OBJECT, at(0, BEYOND));
	}
	step_require_nonzero(steps, OBJECT);
	if (of->thread_cframe)
		step_load(steps, FRAME, at(CANDIDATE, of->thread_cframe));
	else
		find_entry_frame(steps, of);
	step_require_order(steps, FLOOR, FRAME);
	step_require_order(steps, FRAME, CEILING);
	step_load_register(steps, SLOT_SCRATCH, REGISTER_SP);
	step_set(steps, OBJECT, indexed(SLOT_SCRATCH, OBJECT, 1, 0));
	step_require_order(steps, FRAME, OBJECT);
	step_set(steps, COUNT, at(COUNT, 1));
	step_require_order(steps, FRAME, NEAREST);
	step_set(steps, NEAREST, at(FRAME, 0));
	step_set(steps, THREAD, at(CANDIDATE, 0));
	step_require_at_most(steps, at(REACH, 0), 0);
	step_set(steps, CANDIDATE, at(0, 0));
}

/*
 * From 3.10, a running state points to a record (a CFrame or an entry frame) on its thread's stack.
 * With one interpreter, a first round with a REACH of 0 tries only this thread's own states.
 */
static void find_by_record(const struct state_search *search)
{
	struct walker_program *steps = search->steps;

	step_set(steps, CEILING, at(0, BEYOND));
	limit_to_stack(steps);
	step_set(steps, NEAREST, at(0, BEYOND));
	step_set(steps, THREAD, at(0, 0));
	step_set(steps, REACH, at(0, 0));
	in_group(steps) {
		step_load(steps, INTERPRETER, search->head);
		step_load(steps, INTERPRETER, at(INTERPRETER, search->of->interpreter_next));
		step_require_nonzero(steps, INTERPRETER);
		step_set(steps, REACH, at(0, FOREIGN_REACH));
	}
	in_array(steps, REACH, at(0, FOREIGN_REACH + 1), FOREIGN_REACH) {
		step_require_at_most(steps, at(THREAD, 0), 0);
		visit_candidates(search, try_record);
	}
	step_set(steps, FLOOR, at(NEAREST, 0));
	step_set(steps, LABELLED, at(THREAD, 0));
}

/* Bounds the current frames. Counts in COUNT this thread's own states, and puts one in OBJECT. */
static void note_frame(const struct state_search *search)
{
	const struct python_offsets *of = search->of;
	struct walker_program *steps = search->steps;

	step_load(steps, FRAME, at(CANDIDATE, of->thread_frame));
	step_require_nonzero(steps, FRAME);
	in_group(steps) {
		step_require_order(steps, FRAME, LOWEST);
		step_set(steps, LOWEST, at(FRAME, 0));
	}
	in_group(steps) {
		step_require_order(steps, HIGHEST, FRAME);
		step_set(steps, HIGHEST, at(FRAME, 0));
		step_load(steps, FRAME_TYPE, at(FRAME, of->object_type));
	}
	step_require_own_thread(steps, at(CANDIDATE, of->thread_id));
	step_set(steps, OBJECT, at(CANDIDATE, 0));
	step_set(steps, COUNT, at(COUNT, 1));
}

/* A stale word may point to another thread's frame, so also require the frame's state nearby. */
static void match_frame(const struct state_search *search)
{
	struct walker_program *steps = search->steps;

	step_load(steps, SLOT_SCRATCH, at(CANDIDATE, search->of->thread_frame));
	step_require_equal(steps, SLOT_SCRATCH, FRAME);
	step_require_different(steps, CANDIDATE, THREAD);
	step_set(steps, CURSOR, at(FLOOR, -NEARBY_BELOW));
	in_array(steps, CURSOR, at(FLOOR, NEARBY_ABOVE), WORD_SIZE) {
		step_load(steps, SLOT_SCRATCH, at(CURSOR, 0));
		step_require_equal(steps, SLOT_SCRATCH, CANDIDATE);
		step_set(steps, THREAD, at(CANDIDATE, 0));
		step_set(steps, CEILING, at(0, 0));
		step_set(steps, CURSOR, at(0, BEYOND));
	}
}

/* Sets CEILING to 0 when it finds a state. */
static void scan_stack(const struct state_search *search)
{
	struct walker_program *steps = search->steps;

	in_array(steps, FLOOR, at(CEILING, 0), WORD_SIZE) {
		/* A read that fails skips a page. */
		step_set(steps, FLOOR, at(FLOOR, SCAN_PAGE));
		step_load(steps, FRAME, at(FLOOR, -SCAN_PAGE));
		step_set(steps, FLOOR, at(FLOOR, -SCAN_PAGE));
		step_require_order(steps, FRAME, HIGHEST);
		step_require_order(steps, LOWEST, FRAME);
		step_load(steps, SLOT_SCRATCH, at(FRAME, search->of->object_type));
		step_require_equal(steps, SLOT_SCRATCH, FRAME_TYPE);
		visit_candidates(search, match_frame);
	}
}

/*
 * Before 3.10 there is no record, but the evaluator and its caller keep both the current frame and
 * its state on the stack. Where native code has used more stack than is scanned, the state that
 * this thread made is presumed, and the daemon checks that the thread is in the evaluator.
 */
static void find_by_scan(const struct state_search *search)
{
	struct walker_program *steps = search->steps;

	step_load_register(steps, CEILING, REGISTER_SP);
	step_set(steps, CEILING, at(CEILING, SCAN_REACH));
	limit_to_stack(steps);
	step_set(steps, LOWEST, at(0, BEYOND));
	step_set(steps, HIGHEST, at(0, 0));
	visit_candidates(search, note_frame);
	scan_stack(search);
	step_set(steps, LABELLED, at(THREAD, 0));
	in_group(steps) {
		step_require_nonzero(steps, CEILING);
		step_set(steps, FLOOR, at(0, BEYOND));
		step_set(steps, THREAD, at(0, 0));
		step_require_at_most(steps, at(LABELLED, 0), 0);
		step_require_at_most(steps, at(COUNT, -1), 0);
		step_set(steps, THREAD, at(OBJECT, 0));
		step_note(steps, TAG_PRESUMED, at(0, 0));
		/* Nothing checks labels later, and a shallow stack was scanned to its end. */
		step_load_register(steps, SLOT_SCRATCH, REGISTER_SP);
		step_load(steps, SLOT_SCRATCH, at(SLOT_SCRATCH, SCAN_REACH));
		step_set(steps, LABELLED, at(THREAD, 0));
	}
}

size_t python_state_open(struct walker_program *steps, const struct python_offsets *of,
			 uint64_t head)
{
	const struct state_search search = { steps, of, at(SLOT_BASE, (int64_t)head) };
	size_t loop;

	step_load_register(steps, FLOOR, REGISTER_SP);
	step_require_nonzero(steps, FLOOR);
	step_set(steps, THREAD, at(0, 0));
	loop = step_open(steps, PYROPROF_STEP_ARRAY, FLOOR, at(0, BEYOND), WORD_SIZE);
	step_set(steps, COUNT, at(0, 0));
	if (of->thread_cframe || of->thread_chunk)
		find_by_record(&search);
	else
		find_by_scan(&search);
	in_group(steps) {
		step_require_at_most(steps, at(COUNT, 0), 1);
		step_set(steps, FLOOR, at(0, BEYOND));
	}
	step_require_nonzero(steps, THREAD);
	return loop;
}
