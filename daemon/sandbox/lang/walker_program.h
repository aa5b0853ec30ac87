/* SPDX-License-Identifier: Apache-2.0 */
/* Generates a file's walker, which is a program in uapi/pyroprof.h's steps. Sandbox only. */
#pragma once

#include <uapi/pyroprof.h>

#include "lang/runtime.h"
#include "sandbox/elf/elf_file.h"
#include "sandbox/elf/tables_builder.h"

enum slot {
	SLOT_THREAD_POINTER = PYROPROF_SLOT_THREAD_POINTER,
	SLOT_BASE, /* the file's load bias in the process */
	SLOT_SCRATCH, /* any step_ function may change this slot */
	SLOT_FIRST_OWN,
};

struct walker_program {
	Elf *elf;
	struct tables_builder *builder;
	VEC(struct pyroprof_step) all;
};

/* An address: slot @base, plus slot @index times @scale, plus @offset. */
struct address {
	uint8_t base, index;
	int16_t scale;
	int64_t offset;
};

static inline struct address at(uint8_t base, int64_t offset)
{
	return (struct address){ base, 0, 0, offset };
}

static inline struct address indexed(uint8_t base, uint8_t index, int16_t scale, int64_t offset)
{
	return (struct address){ base, index, scale, offset };
}

static inline struct address difference(uint8_t from, uint8_t less)
{
	return (struct address){ from, less, -1, 0 };
}

void step_add(struct walker_program *steps, enum pyroprof_action action, uint8_t slot,
	      struct address address, uint16_t size, uint64_t limit);

void step_set(struct walker_program *steps, uint8_t slot, struct address value);

/* Adjacent loads from one slot, with no index, are read together at little more cost than one. */
void step_load(struct walker_program *steps, uint8_t slot, struct address from);
void step_load_bits(struct walker_program *steps, uint8_t slot, struct address from, uint64_t mask);
void step_load_register(struct walker_program *steps, uint8_t slot, uint16_t number);
void step_note(struct walker_program *steps, uint16_t tag, struct address value);
void step_note_int(struct walker_program *steps, uint16_t tag, struct address from);
void step_once(struct walker_program *steps);

/* Copies the number of bytes in @size_slot, up to @most. If @size_slot is 0, copies @most. */
void step_copy(struct walker_program *steps, uint16_t tag, struct address from, uint8_t size_slot,
	       uint64_t most);

void step_require_at_most(struct walker_program *steps, struct address value, uint64_t most);
void step_require_above(struct walker_program *steps, struct address value, uint64_t bound);
void step_require_order(struct walker_program *steps, uint8_t lower, uint8_t higher);
void step_require_equal(struct walker_program *steps, uint8_t one, uint8_t other);
void step_require_different(struct walker_program *steps, uint8_t one, uint8_t other);
void step_require_value(struct walker_program *steps, uint8_t slot, uint64_t value);
void step_require_other_value(struct walker_program *steps, uint8_t slot, uint64_t value);
void step_require_nonzero(struct walker_program *steps, uint8_t slot);
void step_require_bits(struct walker_program *steps, struct address from, uint64_t mask,
		       uint64_t bits);

/* Requires that the pthread_t at @from is the sampled thread's. */
void step_require_own_thread(struct walker_program *steps, struct address from);

/* Requires that the address in @slot is in a frame of the sampled thread's stack. */
void step_require_own_stack(struct walker_program *steps, uint8_t slot);

/*
 * Adds steps that put in @slot the sampled thread's address of the file's thread-local byte at
 * @offset. Returns false, and adds no step, if the file does not show where its block is.
 */
bool thread_local_find(struct walker_program *steps, uint8_t slot, uint64_t offset);

/* For the macros below. step_open() never returns 0, and step_close() always does. */
size_t step_open(struct walker_program *steps, enum pyroprof_action action, uint8_t slot,
		 struct address address, uint64_t limit);
size_t step_close(struct walker_program *steps, size_t opened);

#define IN_BODY(steps, ...)                                         \
	for (size_t opened = step_open(steps, __VA_ARGS__); opened; \
	     opened = step_close(steps, opened))

/* The steps that the next statement adds form the body. An empty body adds nothing at all. */
#define in_group(steps) IN_BODY(steps, PYROPROF_STEP_GROUP, 0, at(0, 0), 0)
#define in_list(steps, slot, next) IN_BODY(steps, PYROPROF_STEP_LIST, slot, at(slot, next), 0)
#define in_array(steps, slot, end, stride) IN_BODY(steps, PYROPROF_STEP_ARRAY, slot, end, stride)

/*
 * A group that the daemon runs again, a moment later, if one of its pages was absent. It may read
 * only data that lives as long as a function does, and must not change the slots that it starts
 * from.
 */
#define in_repeatable_group(steps) \
	IN_BODY(steps, PYROPROF_STEP_GROUP, 0, at(0, 0), PYROPROF_GROUP_REPEATABLE)

/* Records a warning for the user: why a runtime that was recognised cannot be read. */
void steps_give_up(struct walker_program *steps, const char *format, ...) PRINTF_LIKE(2);

/* What follows @text in the file's constants. It is empty if they do not have that. */
struct reader steps_find_text(struct walker_program *steps, const char *text);

/* The "MAJOR.MINOR" that follows @prefix in the file's constants, as 100 * MAJOR + MINOR; or 0. */
uint32_t steps_find_version(struct walker_program *steps, const char *prefix);

/* Sets PART_OFFSETS, which a JIT runtime's reader gets in the daemon. */
void steps_set_offsets(struct walker_program *steps, const void *bytes, size_t size);

/* Likewise for PART_DUMP, unless an earlier runtime has set that. */
void steps_set_dump(struct walker_program *steps, const void *bytes, size_t size);

struct code_range {
	uint64_t start, size;
};

/* The largest function that the one at @address reaches in up to @depth direct calls. */
struct code_range steps_largest_callee(struct walker_program *steps, uint64_t address,
				       unsigned int depth);

/* Records the function that holds @address, and its cold parts, as the interpreter loop. */
void steps_set_evaluator(struct walker_program *steps, uint64_t address);

/*
 * Records that JIT code runs in the evaluator's native frame, if that has indirect jumps by which
 * it could enter such code. See unwind/jit_evaluator.c.
 */
void steps_set_jit_in_evaluator(struct walker_program *steps, enum jit_anchor anchor);

/* Each NAME_inspect() adds steps or sets offsets, but only for a file of its own runtime. */
#define DECLARE_INSPECT(name) void name##_inspect(struct walker_program *steps);
RUNTIMES(DECLARE_INSPECT)

/* Fills in @builder's PART_WALKER, PART_OFFSETS, PART_DUMP and runtime_info. */
void runtimes_inspect(Elf *elf, struct tables_builder *builder);
