// SPDX-License-Identifier: Apache-2.0
/* Unwinds an Erlang process's stack. Its first function is the root, and no C code is above it. */
#include "lang/beam/beam.h"

#include "binary/walker_output.h"

/* What the walker found. It copies the Erlang stack unless that is the sample's own. */
struct scheduler {
	bool on_own_stack;
	uint32_t start, saved; /* the low halves of the copy's address, and of the stored pointer */
	struct reader copy;
};

static void *open_beam(struct jit *jit)
{
	const struct code_map *code_map = &jit->code_map;
	struct beam beam = { 0 };

	if (code_map->offsets.len != sizeof(beam.at))
		return NULL;
	memcpy(&beam.at, code_map->offsets.at, sizeof(beam.at));
	beam.at.ranges += code_map->base;
	beam.at.active_index += code_map->base;
	beam.at.atoms += code_map->base;
	beam.at.purger += code_map->base;
	beam.root = jit_word(jit, code_map->base + beam.at.normal_exit);
	if (beam.root && beam_has_atoms(jit, &beam)) {
		beam_note_first_modules(jit, &beam);
		return memcpy(jit_alloc(jit, sizeof(beam)), &beam, sizeof(beam));
	}
	if (beam.root)
		fail(&jit->problem, "its frames have no Erlang names: its atoms cannot be read");
	return NULL;
}

static struct scheduler read_scheduler(const struct sample *sample)
{
	struct reader items = sample_items(sample);
	struct scheduler found = { 0 };
	struct item item;

	while (items_next(&items, &item)) {
		found.on_own_stack |= item.tag == TAG_SCHEDULER;
		if (item.tag == TAG_PROCESS_STACK_START)
			found.start = item.value;
		else if (item.tag == TAG_PROCESS_STACK_SAVED)
			found.saved = item.value;
		else if (item.tag == TAG_STACK_BYTES && found.on_own_stack)
			found.copy = item.bytes;
	}
	return found;
}

/* Returns the Erlang stack from its pointer up, or nothing. */
static struct reader find_stack(const struct unwind_request *request,
				const struct scheduler *scheduler, const struct beam_place *place)
{
	const struct sample *sample = &request->sample;
	const uint64_t *registers = sample->registers.value;
	enum beam_stack_source source = place->stack_source;

	if (!HAS_LINK_REGISTER && request->exact && !scheduler->on_own_stack)
		return reader_from(reader_of(sample->stack, sample->stack_size),
				   registers[REGISTER_SP] - sample->stack_address);
	if (HAS_LINK_REGISTER && (request->exact || !source))
		source = BEAM_STACK_IN_REGISTER;
	if (source == BEAM_STACK_IN_PROCESS)
		return reader_from(scheduler->copy, scheduler->saved - scheduler->start);
	if (source == BEAM_STACK_IN_REGISTER)
		return reader_from(scheduler->copy,
				   (uint32_t)registers[BEAM_STACK_REGISTER] - scheduler->start);
	return reader_of(NULL, 0);
}

/* On arm64, the return address that the first code has not put on the Erlang stack; or 0. */
static uint64_t find_link(const struct unwind_request *request, const struct beam_place *place,
			  struct reader stack)
{
	const uint64_t *registers;
	uint64_t link;

	if (!HAS_LINK_REGISTER)
		return 0;
	registers = request->sample.registers.value;
	link = request->exact ? registers[REGISTER_RETURN]
			      : jit_stack_word(request, registers[REGISTER_FP] + WORD_SIZE);
	if (place->method)
		return request->exact && place->frame_size == BEAM_IN_LINK_REGISTER ? link : 0;
	return link == reader_u64(&stack) ? 0 : link;
}

/* Until it first calls, the first function's frame has older return addresses in its unset slots.
 */
static void add_place(struct unwind_request *request, const struct beam_place *place,
		      struct reader *stack)
{
	if (place && place->frame_size > 0 && !request->jit_frames.len)
		reader_take(stack, place->frame_size);
	if (!place || place->method)
		jit_add_frame(request, place ? place->method : NULL, place ? place->line : 0);
}

static enum walk_end unwind_frames(struct jit *jit, struct unwind_request *request)
{
	const struct beam *beam = jit->state;
	const struct scheduler scheduler = read_scheduler(&request->sample);
	const struct beam_place *first = beam_find_place(
		jit, request, request->sample.registers.value[REGISTER_PC], request->exact);
	const struct beam_place unknown = { 0 };
	struct reader stack = find_stack(request, &scheduler, first ?: &unknown);
	uint64_t word = first ? find_link(request, first, stack) : 0;

	/* The scheduler's own loop is JIT code too, with only the thread's start above it. */
	if (first && !first->method && scheduler.on_own_stack && !first->stack_source &&
	    !stack.left)
		return END_ROOT;
	add_place(request, first, &stack);
	if (!stack.left)
		return END_STACK_SWITCH;
	for (; word != beam->root && !stack.failed; word = reader_u64(&stack)) {
		if (!jit_has_code(jit, word))
			continue;
		if (jit_request_is_full(jit, request))
			return END_DEPTH;
		add_place(request, beam_find_place(jit, request, word, false), &stack);
	}
	return word == beam->root ? END_ROOT : END_COPY;
}

const struct runtime beam_runtime = {
	.name = "Erlang",
	.heap_advice = "use erlang:memory/0, or tprof with the type call_memory",
	.file = "[erlang]",
	.frame_type = "beam",
	.hints = (const char *const[]){ "beam.", NULL },
	.jit = &(const struct jit_ops){ .open = open_beam,
					.epoch = beam_epoch,
					.unwind_frames = unwind_frames },
};
