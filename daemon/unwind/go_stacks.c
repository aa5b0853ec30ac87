// SPDX-License-Identifier: Apache-2.0
#include "unwind/go.h"

#include "binary/walker_output.h"
#include "unwind/stack_memory.h"

/* Where the runtime's assembly keeps things on the system stack, from its stack pointer. */
#define CGOCALLBACK_SP (HAS_LINK_REGISTER ? 16 : 0)
#define STACK_ALIGNMENT 16
#define SWITCHES_MAX 64
#define NEARBY (16 * KIB)
#define MORESTACK_LINK 3 /* the register, on arm64 */

/* What Go's walker read. It is all zeros if the walker did not run or found no goroutine. */
struct goroutine {
	uint64_t low, high; /* the goroutine's stack */
	uint64_t sp, pc, link, fp; /* as the goroutine last saved them */
	uint64_t system_sp;
};

/* A process may have several Go runtimes. This reads the items of the last frame's runtime. */
static struct goroutine read_goroutine(const struct cursor *cursor)
{
	struct reader items = sample_items(cursor->walk->sample);
	struct goroutine goroutine = { 0 };
	struct walker_result walked;
	struct item item;

	while (items_next_result(&items, cursor->walk->space, &walked)) {
		while (walked.version == cursor->version && items_next(&walked.items, &item)) {
			uint64_t first = reader_u64(&item.bytes), second = reader_u64(&item.bytes);

			if (item.tag == TAG_GOROUTINE_STACK)
				goroutine.low = first, goroutine.high = second;
			else if (item.tag == TAG_GOROUTINE_SP_PC)
				goroutine.sp = first, goroutine.pc = second;
			else if (item.tag == TAG_GOROUTINE_LINK_FP)
				goroutine.link = first, goroutine.fp = second;
			else if (item.tag == TAG_SYSTEM_SP)
				goroutine.system_sp = first;
		}
	}
	return goroutine;
}

static bool holds(const struct sample *stack, uint64_t address)
{
	return address - stack->stack_address < stack->stack_size;
}

/* Switches to the copy that holds @address. The sample's is tried last, as it may overrun. */
static bool read_from(struct cursor *cursor, uint64_t address)
{
	struct reader items = sample_items(cursor->walk->sample);
	struct sample copy = { .stack_size = 0 };
	struct walker_result walked;
	struct item item;
	uint64_t high = 0;

	while (!holds(&copy, address) && items_next_result(&items, cursor->walk->space, &walked)) {
		while (!holds(&copy, address) && walked.version->tables->go.version &&
		       items_next(&walked.items, &item)) {
			if (item.tag == TAG_GOROUTINE_STACK || item.tag == TAG_SYSTEM_STACK) {
				reader_u64(&item.bytes);
				high = reader_u64(&item.bytes);
			} else if (item.tag == TAG_STACK_DEPTH) {
				copy = (struct sample){ .stack_address = high - item.value };
			} else if (item.tag == TAG_STACK_BYTES) {
				copy.stack = item.bytes.at;
				copy.stack_size = item.bytes.left;
			}
		}
	}
	if (holds(&copy, address)) {
		cursor->other->sample = copy;
		cursor->stack = &cursor->other->sample;
	} else if (holds(cursor->walk->sample, address)) {
		cursor->stack = cursor->walk->sample;
	}
	return holds(cursor->stack, address);
}

bool go_find_stack(struct cursor *cursor)
{
	const uint8_t *before = cursor->stack->stack;

	return read_from(cursor, cursor->registers.value[REGISTER_SP]) &&
	       cursor->stack->stack != before;
}

bool go_find_chain(struct cursor *cursor)
{
	uint32_t wanted = cursor->registers.value[REGISTER_FP], address = 0;
	struct other_stack *other = cursor->other;
	struct reader items = sample_items(cursor->walk->sample);
	struct walker_result walked;
	struct item item;
	size_t depth = 0;

	while (!depth && items_next_result(&items, cursor->walk->space, &walked)) {
		while (walked.version->tables->go.version && items_next(&walked.items, &item) &&
		       depth < ARRAY_SIZE(other->chain) && (!depth || item.tag == TAG_CHAIN_LINK)) {
			bool taken = item.tag == TAG_CHAIN_LINK && (depth || address == wanted);

			address = item.tag == TAG_CHAIN_LINK ? reader_u64(&item.bytes) : item.value;
			if (taken)
				other->chain[depth++] = reader_u64(&item.bytes);
		}
	}
	if (depth) {
		other->sample = (struct sample){ .chain = other->chain, .chain_depth = depth };
		cursor->stack = &other->sample;
	}
	return depth;
}

static bool is_on_goroutine(const struct cursor *cursor, const struct goroutine *goroutine)
{
	return cursor->registers.value[REGISTER_SP] - goroutine->low <
	       goroutine->high - goroutine->low;
}

/* A function that switches stacks has a frame of the same size on both. */
static enum walk_end step_from(struct cursor *cursor, uint64_t sp)
{
	if (!read_from(cursor, sp))
		return END_STACK_SWITCH;
	cursor->registers.value[REGISTER_SP] = sp;
	cursor->sp_is_low = false;
	return step_by_offsets(cursor);
}

static void skip_frames(struct cursor *cursor)
{
	const struct binary *unknown = cursor->version->binary->registry->unknown;

	vec_push(cursor->walk->frames, { unknown->newest, 0 });
	cursor->go.skipped_frames = true;
}

/* On arm64, asmcgocall() loads the system stack's fp, as does systemstack() before Go 1.26. */
static bool keeps_frame_pointer(const struct cursor *cursor)
{
	const uint64_t *registers = cursor->registers.value;
	bool is_far = registers[REGISTER_FP] + NEARBY - registers[REGISTER_SP] > 2 * NEARBY;

	return (cursor->rule->kind == RULE_GO_SYSTEMSTACK && is_far) || !HAS_LINK_REGISTER;
}

/*
 * If its caller was on the system stack already, asmcgocall() saves no goroutine, and the stack
 * pointer that it saves is just above its own. Returns that, or else 0.
 */
static uint64_t find_unswitched_sp(const struct cursor *cursor)
{
	static const struct {
		uint8_t size, g, sp;
	} frames[] = {
		{ 16, HAS_LINK_REGISTER ? 0 : 8, HAS_LINK_REGISTER ? 8 : 0 },
		{ 64, 48, 40 }, /* x86-64, before Go 1.22 */
	};
	uint64_t sp = cursor->registers.value[REGISTER_SP], g, saved_sp;

	for (size_t i = 0; i < ARRAY_SIZE(frames); i++) {
		if (stack_read(cursor->stack, sp + frames[i].g, &g) && !g &&
		    stack_read(cursor->stack, sp + frames[i].sp, &saved_sp) &&
		    saved_sp - sp - frames[i].size < STACK_ALIGNMENT)
			return saved_sp;
	}
	return 0;
}

/* systemstack() and asmcgocall() run a function on the system stack, and then return. */
static enum walk_end step_from_call(struct cursor *cursor, const struct goroutine *goroutine)
{
	static const struct rule framed = { .kind = RULE_FRAME_POINTER, .framed = true };
	uint64_t saved_sp;
	bool calls_c = cursor->rule->kind == RULE_GO_ASMCGOCALL;
	bool keeps_fp = keeps_frame_pointer(cursor);

	if (is_on_goroutine(cursor, goroutine) || (cursor->exact && !cursor->rule->framed))
		return step_by_offsets(cursor);
	if (cursor->exact && keeps_fp)
		return step_by_frame_pointer(cursor);
	saved_sp = calls_c && !cursor->exact ? find_unswitched_sp(cursor) : 0;
	if (saved_sp)
		return step_from(cursor, saved_sp);
	saved_sp = cursor->go.goroutine_sp ?: goroutine->sp;
	if (saved_sp && read_from(cursor, saved_sp))
		return step_from(cursor, saved_sp);
	if (!keeps_fp)
		return END_STACK_SWITCH;
	/* Before Go 1.21 the function has no frame, so the frame pointer skips its caller. */
	if (!cursor->rule->framed) {
		skip_frames(cursor);
		cursor->rule = &framed;
	}
	return step_by_frame_pointer(cursor);
}

/* morestack() clears the frame pointer, so only the goroutine's saved state leads on. */
static enum walk_end step_from_morestack(struct cursor *cursor, const struct goroutine *goroutine)
{
	uint64_t *registers = cursor->registers.value;
	enum walk_end end;

	if (cursor->go.dropped_goroutine)
		return END_ROOT;
	if (is_on_goroutine(cursor, goroutine)) {
		end = step_by_offsets(cursor);
		if (HAS_LINK_REGISTER)
			registers[REGISTER_RETURN] = registers[MORESTACK_LINK];
		return end;
	}
	if (!goroutine->sp || !read_from(cursor, goroutine->sp))
		return END_STACK_SWITCH;
	registers[REGISTER_RETURN] = goroutine->link;
	registers[REGISTER_PC] = goroutine->pc;
	registers[REGISTER_SP] = goroutine->sp;
	registers[REGISTER_FP] = goroutine->fp;
	cursor->sp_is_low = false;
	return END_ONWARD;
}

/* Whether the goroutine called C, as opposed to being made for a thread that C created. */
static bool has_go_caller(const struct cursor *cursor, uint64_t cfa)
{
	struct go_function function;
	uint64_t pc;

	if (!stack_read(cursor->stack, cfa + cursor->rule->saved[SAVED_PC], &pc))
		return false;
	pc += cursor->address - cursor->registers.value[REGISTER_PC];
	return pclntab_find(&cursor->version->tables->go, pc, &function) &&
	       strcmp(function.name, "runtime.goexit") != 0;
}

/* cgocallback() is called on the system stack, and continues below the goroutine's last frame. */
static enum walk_end step_from_callback(struct cursor *cursor, const struct goroutine *goroutine)
{
	uint64_t cfa = cursor->registers.value[REGISTER_SP] + cursor->rule->cfa_offset;
	uint64_t system_sp = cursor->go.system_sp ?: goroutine->system_sp;
	enum walk_end end;

	if (!cursor->go.in_callback && !is_on_goroutine(cursor, goroutine))
		return HAS_LINK_REGISTER || !cursor->rule->framed ? step_by_offsets(cursor)
								  : step_by_frame_pointer(cursor);
	cursor->go.in_callback = false;
	cursor->go.goroutine_sp = cfa;
	if (system_sp && read_from(cursor, system_sp)) {
		stack_read(cursor->stack, system_sp + CGOCALLBACK_SP, &cursor->go.system_sp);
		return step_from(cursor, system_sp);
	}
	if (!has_go_caller(cursor, cfa))
		return END_STACK_SWITCH;
	skip_frames(cursor);
	end = step_by_offsets(cursor);
	/* That pc follows no call, and before Go 1.21 is its function's first byte. */
	cursor->registers.value[REGISTER_PC] += end == END_ONWARD;
	return end;
}

enum walk_end go_step(struct cursor *cursor)
{
	struct goroutine goroutine = read_goroutine(cursor);

	if (++cursor->go.switches > SWITCHES_MAX)
		return END_DEPTH;
	if (cursor->go.runtime != cursor->version)
		cursor->go.goroutine_sp = cursor->go.system_sp = 0;
	cursor->go.runtime = cursor->version;
	go_find_stack(cursor);
	if (cursor->rule->kind == RULE_GO_MORESTACK)
		return step_from_morestack(cursor, &goroutine);
	if (cursor->rule->kind == RULE_GO_CGOCALLBACK)
		return step_from_callback(cursor, &goroutine);
	return step_from_call(cursor, &goroutine);
}
