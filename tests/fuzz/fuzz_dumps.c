// SPDX-License-Identifier: Apache-2.0
/* Go's and asyncio's structures, from a tape: a dump ends, and its stacks are well formed. */
#include <math.h>

#include "dump_tape.h"
#include "fuzz.h"
#include "tape_reads.h"

#define go_place_at go_place_by_table
#include "lang/go/go.c" /* NOLINT(bugprone-suspicious-include) */
#undef go_place_at

struct go_place go_place_at(struct go_state *go, uint64_t address);

/* The tape has no pclntab, but what was found in it. */
struct go_place go_place_at(struct go_state *go, uint64_t address)
{
	struct go_place place;

	(void)go, (void)address;
	fuzz_take(&reads, &place, sizeof(place));
	for (size_t i = offsetof(struct go_place, is_entry); i < sizeof(place); i++)
		((uint8_t *)&place)[i] &= 1;
	return place;
}

/* These three take the place of process/memory.c. */
size_t process_memory_read(const struct process_memory *memory, void *to, uint64_t from,
			   size_t size, bool *was_swapped)
{
	(void)memory, (void)from;
	if (was_swapped)
		*was_swapped = false;
	size = MIN(size, reader_u32(&reads));
	fuzz_take(&reads, to, size);
	return size;
}

void process_memory_open(struct process_memory *memory, uint32_t pid, uint32_t task)
{
	(void)memory, (void)pid, (void)task;
}

void process_memory_close(struct process_memory *memory)
{
	(void)memory;
}

static void check(const struct dump_stacks *stacks)
{
	for (size_t i = 0; i < stacks->values.len; i++) {
		struct reader labels;
		const struct dump_stack *stack = dump_stack_at(stacks, i, &labels);

		assert(TYPE_BIT(stack->type) & TYPES_DUMPED && stack->depth <= DUMP_DEPTH_MAX);
		assert(memchr(stack->state, 0, sizeof(stack->state)) && !labels.failed);
		assert(!isnan(stacks->values.at[i].count) && stacks->values.at[i].weight >= 0);
		for (const struct dump_frame *frame = stack->frames;
		     frame < stack->frames + stack->depth; frame++)
			assert(!frame->method || strlen(frame->method->text) < frame->method->size);
	}
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct file_tables tables = { 0 };
	struct dump dump = { .files = { { &tables, 0 } }, .file_count = 1 };
	struct dump_tape tape;

	reads = reader_of(data, size);
	fuzz_take(&reads, &tape, sizeof(tape));
	if (!runtime_row(tape.language) || !runtime_row(tape.language)->dump ||
	    tape.size > reads.left)
		return 0;
	tables.dump = reader_of(reader_take(&reads, tape.size), tape.size);
	dump.remote.memory.pid = tape.pid;
	dump_tape_prepare(&dump, tape.language);
	dump_read(&dump);
	check(&dump.sums);
	check(&dump.gauges);
	dump.file_count = 0;
	dump_free(&dump);
	return 0;
}
