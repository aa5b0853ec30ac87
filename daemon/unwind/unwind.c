// SPDX-License-Identifier: Apache-2.0
#include "unwind/unwind.h"

#include "unwind/cursor.h"
#include "unwind/go.h"
#include "unwind/stack_memory.h"

#define PREFETCH_SIZE 512

static const struct rule no_rule;

static uint64_t offset_in(const struct mapping *mapping, uint64_t address)
{
	return mapping->binary->kind == BINARY_ANONYMOUS
		       ? 0
		       : address - mapping->start + mapping->offset;
}

struct frame frame_at(const struct mapping *mapping, uint64_t address)
{
	return (struct frame){ binaries_version(mapping), offset_in(mapping, address) };
}

static bool is_jit_code(const struct cursor *cursor, const struct frame *frame)
{
	const struct file_tables *tables = frame->version->tables;

	if (cursor->walk->skips_jit || cursor->in_chain)
		return false;
	return tables ? frame->offset - tables->info.runtime.builtins.offset <
				tables->info.runtime.builtins.size
		      : file_version_is_jit(frame->version);
}

static bool is_anchored_evaluator(const struct frame *frame)
{
	const struct file_tables *tables = frame->version->tables;

	return tables && tables->info.runtime.jit_anchor == JIT_ANCHOR_WALKER &&
	       frame->offset - tables->info.runtime.evaluator->offset <
		       tables->info.runtime.evaluator->size;
}

static enum walk_end enter_mapping(struct cursor *cursor, uint64_t pc)
{
	struct walk *walk = cursor->walk;
	const struct mapping *mapping = cursor->mapping;

	if (mapping && pc >= mapping->start && pc < mapping->end)
		return END_ONWARD;
	cursor->mapping = mapping = space_find(walk->space, pc);
	if (!mapping)
		return END_UNMAPPED;
	walk->awaited = mapping->binary;
	binaries_sampled(mapping, walk->time);
	if (!binaries_pending(mapping, walk->task) || mapping->binary->is_assembly)
		cursor->version = binaries_version(mapping);
	else if (walk->may_wait)
		return END_WAITING;
	else
		cursor->version = binaries_awaited_version(mapping);
	return END_ONWARD;
}

void cursor_find_rule(struct cursor *cursor, uint64_t offset)
{
	const struct file_tables *tables = cursor->version->tables;

	cursor->rule = &no_rule;
	cursor->segment = tables_segment(tables, offset);
	if (cursor->segment && tables->info.is_32bit == cursor->stack->is_32bit) {
		cursor->address = segment_address(cursor->segment, offset);
		cursor->rule = rules_find(cursor->walk->rules, tables, cursor->address,
					  cursor->walk->time);
	}
}

/*
 * A system call may be a function's last instruction, as it is in a signal's trampoline. There, the
 * kernel restores the other registers before the pc, so they cannot tell.
 */
static void look_before_leaf(struct cursor *cursor, struct frame *leaf)
{
	cursor_find_rule(cursor, leaf->offset - SYSTEM_CALL_SIZE);
	if (cursor->rule->kind == RULE_SIGNAL ||
	    (cursor->rule->kind != RULE_NONE && in_system_call(cursor->registers.value)))
		leaf->offset -= SYSTEM_CALL_SIZE;
	else
		cursor_find_rule(cursor, leaf->offset);
}

/* Adds the frame at @pc. A call may end a function, so a return address is looked up at pc - 1. */
static enum walk_end visit(struct cursor *cursor, uint64_t pc)
{
	frame_list *frames = cursor->walk->frames;
	uint64_t inside = pc - !cursor->exact;
	enum walk_end end = enter_mapping(cursor, inside);
	struct frame frame;

	if (end != END_ONWARD)
		return end;
	if (frames->len - cursor->first >= MAX_USER_FRAMES ||
	    ++cursor->visits > (size_t)2 * MAX_USER_FRAMES)
		return END_DEPTH;
	frame = (struct frame){ cursor->version, offset_in(cursor->mapping, inside) };
	if (file_version_is_jit(frame.version) && step_into_evaluator(cursor))
		frame = frame_at(cursor->mapping, cursor->registers.value[REGISTER_PC]);
	else if (is_jit_code(cursor, &frame))
		return END_JIT;
	else if (is_anchored_evaluator(&frame))
		step_to_evaluator_sp(cursor);
	cursor_find_rule(cursor, frame.offset);
	if (cursor->rule->kind == RULE_NONE && frames->len == cursor->first &&
	    frame.offset >= SYSTEM_CALL_SIZE)
		look_before_leaf(cursor, &frame);
	/* The kernel enters a signal's trampoline at its start, with no call before it. */
	if (cursor->rule->kind >= RULE_SIGNAL && cursor->rule->interrupted_caller && !cursor->exact)
		frame.offset++;
	if (!cursor->rule->is_wrapper || frames->len == cursor->first)
		vec_push(frames, frame);
	cursor->go.dropped_goroutine |= cursor->rule->drops_goroutine;
	cursor->go.in_callback |= cursor->rule->runs_callback;
	return cursor->rule->kind == RULE_ROOT ? END_ROOT : END_ONWARD;
}

static enum walk_end end_without_rule(const struct cursor *cursor)
{
	return cursor->version->tables || cursor->version->binary->kind == BINARY_ANONYMOUS
		       ? END_NO_TABLE
		       : END_NO_FILE;
}

/* The index in the sample's frame pointer chain of the current frame, found by retracing it. */
static size_t index_in_chain(const struct cursor *cursor)
{
	const struct sample *sample = cursor->stack;
	uint64_t fp = sample->registers.value[REGISTER_FP];
	size_t link = 0;

	while (link < sample->chain_depth && fp != cursor->registers.value[REGISTER_FP])
		link = stack_read(sample, fp, &fp) ? link + 1 : sample->chain_depth;
	return link;
}

/* Follows the chain beyond the stack copy, until a table shows a function with no frame pointer. */
static enum walk_end follow_chain(struct cursor *cursor, size_t link)
{
	const struct sample *sample = cursor->stack;
	enum walk_end fallback =
		cursor->rule->kind == RULE_NONE ? end_without_rule(cursor) : END_COPY;

	if (cursor->rule->kind >= RULE_GO_SYSTEMSTACK && cursor->rule->kind <= RULE_GO_CGOCALLBACK)
		fallback = END_STACK_SWITCH;
	cursor->exact = false;
	cursor->in_chain = true;
	for (; link < sample->chain_depth &&
	       (cursor->rule->framed || cursor->rule->kind == RULE_NONE);
	     link++) {
		enum walk_end end = visit(cursor, plain_address(sample->chain[link]));

		if (end != END_ONWARD)
			return end == END_UNMAPPED ? fallback : end;
	}
	return fallback;
}

/* Where the copy ends, a walker may have read more of this stack, or the next one. */
static enum walk_end step(struct cursor *cursor)
{
	enum walk_end end =
		cursor->rule->kind == RULE_NONE ? step_out_of_regex(cursor) : END_NO_TABLE;

	if (end != END_NO_TABLE)
		return end;
	end = step_to_caller(cursor);
	if (end == END_COPY && go_find_stack(cursor))
		end = step_to_caller(cursor);
	return end;
}

static enum walk_end leave_copy(struct cursor *cursor)
{
	size_t link = index_in_chain(cursor);

	if (link == cursor->stack->chain_depth && go_find_chain(cursor))
		link = 0;
	return follow_chain(cursor, link);
}

/* Another CPU wrote the stack copy, so each frame would otherwise wait for memory in turn. */
static void prefetch_stack(const struct cursor *cursor, size_t *fetched)
{
	const struct sample *sample = cursor->walk->sample;
	size_t at = cursor->registers.value[REGISTER_SP] - sample->stack_address;

	if (at >= sample->stack_size)
		return;
	for (*fetched = MAX(*fetched, at); *fetched < MIN(at + PREFETCH_SIZE, sample->stack_size);
	     *fetched += CACHE_LINE)
		__builtin_prefetch(sample->stack + *fetched);
}

static enum walk_end walk_frames(struct cursor *cursor)
{
	const struct sample *sample = cursor->walk->sample;
	enum walk_end guess = END_ONWARD; /* why the last step had to be a guess, if it was one */

	for (size_t fetched = 0;;) {
		enum walk_end end;

		prefetch_stack(cursor, &fetched);
		end = visit(cursor, cursor->registers.value[REGISTER_PC]);
		if (end != END_ONWARD)
			return end == END_UNMAPPED && guess != END_ONWARD ? guess : end;
		if (HAS_LINK_REGISTER && sample->is_32bit)
			return follow_chain(cursor, 0);
		guess = cursor->rule->kind == RULE_NONE ? end_without_rule(cursor) : END_ONWARD;
		end = step(cursor);
		if (end != END_ONWARD)
			return end == END_COPY ? leave_copy(cursor) : end;
		cursor->exact = cursor->rule->interrupted_caller;

		/* Coroutine libraries end a stack with a zero pc, as a missing page does. */
		if (!cursor->registers.value[REGISTER_PC] && guess == END_ONWARD)
			return sample->stack_pages_missing ? END_COPY : END_ROOT;
	}
}

/* Saves what is left to unwind. Omitting the rest keeps large frames out of the deferred queue. */
static void save_rest(const struct cursor *cursor)
{
	struct walk *walk = cursor->walk;
	struct sample *rest = &walk->rest;
	uint64_t unwound = cursor->registers.value[REGISTER_SP] - walk->sample->stack_address;
	size_t link =
		cursor->stack == walk->sample ? index_in_chain(cursor) : walk->sample->chain_depth;

	*rest = *walk->sample;
	walk->go = cursor->go;
	walk->sp_is_low = cursor->sp_is_low;
	walk->resumed_at_return = !cursor->exact;
	rest->registers = cursor->registers;
	if (link) {
		rest->chain += link;
		rest->chain_depth -= link;
	}
	if (unwound > RED_ZONE && unwound <= rest->stack_size) {
		rest->stack += unwound - RED_ZONE;
		rest->stack_address += unwound - RED_ZONE;
		rest->stack_size -= unwound - RED_ZONE;
	}
	while (cursor->stack == walk->sample && rest->far_count &&
	       rest->far_stack[rest->far_count - 1].address + PYROPROF_STACK_BLOCK_SIZE +
			       RED_ZONE <=
		       rest->registers.value[REGISTER_SP])
		rest->far_count--;
}

void unwind_from(struct walk *walk, const struct registers *caller)
{
	save_rest(&(struct cursor){ .walk = walk,
				    .stack = walk->sample,
				    .go = walk->go,
				    .registers = *caller,
				    .sp_is_low = HAS_LINK_REGISTER });
	walk->sample = &walk->rest;
}

enum walk_end unwind(struct walk *walk)
{
	const struct sample *sample = walk->sample;
	struct other_stack other;
	const struct cursor start = {
		.walk = walk,
		.stack = sample,
		.other = &other,
		.go = walk->go,
		.first = sample->kernel_depth,
		.registers = sample->registers,
		.exact = !walk->resumed_at_return,
		.sp_is_low = walk->sp_is_low,
	};
	size_t frames_before = walk->frames->len;
	struct cursor cursor = start;
	enum walk_end end;

	if (!sample->registers.valid)
		return sample->withheld	  ? END_WITHHELD
		       : sample->moved_on ? END_MOVED_ON
					  : END_NO_STACK;
	if (space_is_unread(walk->space))
		return END_STUCK;
	cursor.may_guess_leaf = true;
	end = walk_frames(&cursor);
	/* Retry without a failed guess at the leaf. At an allocator's return it is no guess. */
	if (cursor.guessed_leaf && sample->type != TYPE_HEAP && end != END_ROOT &&
	    end != END_WAITING && end != END_JIT) {
		cursor = start;
		walk->frames->len = frames_before;
		end = walk_frames(&cursor);
	}
	if (end == END_ROOT && cursor.go.skipped_frames)
		return END_UNNAMED;
	if (end == END_WAITING && (cursor.guessed_leaf || cursor.in_chain)) {
		walk->rest = *sample;
		walk->frames->len = frames_before;
	} else if (end == END_WAITING || end == END_JIT) {
		save_rest(&cursor);
	}
	return walk->frames->len == start.first && end == END_UNMAPPED && sample->maybe_in_exec
		       ? END_NO_STACK
		       : end;
}

static const void *copy_array(uint8_t **to, const void *bytes, size_t size)
{
	*to += size;
	return size ? memcpy(*to - size, bytes, size) : NULL;
}

uint8_t *sample_copy_arrays(struct sample *sample, void *buffer)
{
	uint8_t *to = buffer;

	sample->kernel_frames = sample->swapped = NULL;
	sample->chain = copy_array(&to, sample->chain, sample->chain_depth * WORD_SIZE);
	sample->far_stack =
		copy_array(&to, sample->far_stack, sample->far_count * sizeof(*sample->far_stack));
	sample->items = copy_array(&to, sample->items, sample->items_size);
	return to;
}

const char *const walk_end_causes[END_COUNT] = {
	[END_UNNAMED] = "missing their language's frames",
	[END_COPY] = "past the copied stack",
	[END_DEPTH] = "past the depth limit",
	[END_NO_FILE] = "in unread files",
	[END_NO_TABLE] = "in code with no unwind table",
	[END_UNMAPPED] = "at unmapped addresses",
	[END_STUCK] = "in stuck processes",
	[END_WITHHELD] = "before the rules had seen their cgroup",
	[END_INTERPRETER] = "among an interpreter's frames",
	[END_RUNTIME] = "in JIT code that had changed or gone",
	[END_SWAPPED] = "at a page in swap",
	[END_LATE] = "by the module's time limit",
	[END_STACK_SWITCH] = "at a switch to a stack that was not read",
	[END_MOVED_ON] = "in tasks that had moved on since their event",
	[END_MEMORY] = "by the limit on memory",
};

const char *const walk_end_names[END_COUNT] = {
	[END_COPY] = "stack_size",	     [END_DEPTH] = "depth",
	[END_NO_FILE] = "unread_file",	     [END_NO_TABLE] = "no_unwind_table",
	[END_UNMAPPED] = "unmapped",	     [END_WITHHELD] = "new_cgroup",
	[END_INTERPRETER] = "interpreter",   [END_RUNTIME] = "compiled_code",
	[END_UNNAMED] = "language_frames",   [END_SWAPPED] = "swapped",
	[END_LATE] = "time_limit",	     [END_STUCK] = "stuck_process",
	[END_STACK_SWITCH] = "stack_switch", [END_MEMORY] = "memory_limit",
	[END_MOVED_ON] = "moved_on",
};
