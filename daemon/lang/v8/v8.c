// SPDX-License-Identifier: Apache-2.0
/*
 * Unwinds V8's frames, which all have frame pointers. A frame identifies its function, and its pc
 * gives the line and the inlined calls.
 */
#include "lang/v8/v8.h"

#include "binary/walker_output.h"

/* In words below the frame pointer. */
enum {
	CONTEXT_AT = 1, /* in a frame with no function: twice the frame's type */
	FUNCTION_AT = 2,
	BYTECODE_AT = 4,
	OFFSET_AT = 5,
};

#define FUNCTION_TYPES 17
#define OFFSET_REGISTER (HAS_LINK_REGISTER ? 19 : 9)
#define SEARCHED_WORDS 32

struct v8_cursor {
	struct jit *jit;
	struct unwind_request *request;
	struct frame_state regs;
	struct reader function_ids; /* the walker's items for this frame and its callers */
};

struct bytecode {
	uint64_t address;
	uint64_t snapshot; /* the last in which @function pointed to it */
	const struct v8_function *function;
};

/* An address in a bytecode array. */
struct bytecode_position {
	uint64_t address;
	const struct v8_function *function;
	int64_t position;
};

static uint64_t slot(const struct v8_cursor *cursor, uint64_t below)
{
	uint64_t address = cursor->regs.fp - below * WORD_SIZE;

	return address >= cursor->regs.sp ? jit_stack_word(cursor->request, address) : 0;
}

/* At sample time, the walker noted each frame pointer's low half and three items of identity. */
static bool find_function_id(struct v8_cursor *cursor, struct v8_identity *identity)
{
	struct item frame, literal, script, shared;

	for (struct reader items = cursor->function_ids; items_next(&items, &frame);
	     cursor->function_ids = items) {
		int32_t above = (int32_t)(frame.value - (uint32_t)cursor->regs.fp);

		if (frame.tag != TAG_FRAME || above < 0)
			continue;
		if (above || !items_next(&items, &literal) || !items_next(&items, &script) ||
		    !items_next(&items, &shared) || shared.tag != TAG_FUNCTION_ID)
			return false;
		*identity = (struct v8_identity){ reader_u64(&shared.bytes), literal.value,
						  script.value };
		return true;
	}
	return false;
}

static uint64_t bytecode_of(struct jit *jit, uint64_t shared)
{
	const struct v8_offsets *at = v8_at(jit);
	uint64_t data = v8_field(jit, shared, WORD_SIZE);

	if (v8_type(jit, data) == at->type_code)
		data = v8_field(jit, data, at->code_data);
	if (v8_type(jit, data) == at->type_interpreter_data)
		data = v8_field(jit, data, WORD_SIZE);
	return data;
}

/* A bytecode array has no pointer to its function, so check that a candidate still points to it. */
static const struct v8_function *owner_of_bytecode(struct jit *jit, uint64_t address,
						   const struct v8_function *likely)
{
	struct bytecode *known = jit_find(jit, V8_BYTECODES, address);

	if (likely && known && known->function == likely && known->snapshot == jit->now)
		return likely;
	if (!likely || bytecode_of(jit, likely->identity.shared) != address)
		likely = known && jit->stable_since < jit->now
				 ? v8_function(jit,
					       v8_identify(jit, known->function->identity.shared))
				 : NULL;
	if (!likely || bytecode_of(jit, likely->identity.shared) != address || jit_missed(jit))
		return NULL;
	if (!known) {
		known = jit_alloc(jit, sizeof(*known));
		known->address = address;
		jit_keep(jit, V8_BYTECODES, known);
	}
	known->function = likely;
	known->snapshot = jit->now;
	return likely;
}

static bool is_builtin(const struct jit *jit, uint64_t pc)
{
	vec_for_each(range, &jit->code_map.builtins) {
		if (address_range_has(*range, pc))
			return true;
	}
	return false;
}

static const struct v8_site *site_at(struct jit *jit, uint64_t pc, bool exact)
{
	if (is_builtin(jit, pc) || !jit_has_code(jit, pc) || v8_original(jit, pc) != pc)
		return &v8_no_site;
	return v8_site(jit, pc, exact);
}

static bool is_code_of(const struct v8_cursor *cursor, const struct v8_site *site,
		       const struct v8_function *function)
{
	if (site->tier == V8_BASELINE)
		return site->data == slot(cursor, BYTECODE_AT);
	return site->function && site->function == function;
}

/* A builtin may make no frame. Then its return address is somewhere near the stack pointer. */
static const struct v8_site *find_return(const struct v8_cursor *cursor,
					 const struct v8_function *function)
{
	const struct frame_state *regs = &cursor->regs;

	for (uint64_t i = 0; i < SEARCHED_WORDS && regs->sp + i * WORD_SIZE <= regs->fp; i++) {
		uint64_t pc = jit_stack_word(cursor->request,
					     regs->sp + (i - HAS_LINK_REGISTER) * WORD_SIZE);
		const struct v8_site *site;

		if (HAS_LINK_REGISTER && !i)
			pc = regs->exact ? cursor->request->sample.registers.value[REGISTER_RETURN]
					 : 0;
		site = site_at(cursor->jit, plain_address(pc), false);
		if (is_code_of(cursor, site, function))
			return site;
	}
	return NULL;
}

/* Returns @likely, or the function that the frame's bytecode or return address shows, or NULL. */
static const struct v8_function *confirm(const struct v8_cursor *cursor,
					 const struct v8_function *likely)
{
	uint64_t bytecode = slot(cursor, BYTECODE_AT);
	const struct v8_function *owner = NULL;

	if (v8_type(cursor->jit, bytecode) == v8_at(cursor->jit)->type_bytecode)
		owner = owner_of_bytecode(cursor->jit, bytecode, likely);
	return owner ?: likely && find_return(cursor, likely) ? likely : NULL;
}

/*
 * @validity is that of @function or of its code. V8 has no epoch, and generated scripts can take
 * each other's addresses several times before a late read, so that trusts only a known script.
 */
static bool existed_at_sample(const struct v8_cursor *cursor, const struct v8_function *function,
			      const struct validity *validity)
{
	return jit_existed_at_sample(cursor->jit, cursor->request, validity) &&
	       (function->script_seen_at <= cursor->request->time ||
		!jit_has_lagged(cursor->jit, cursor->request));
}

static const struct v8_function *function_of_closure(struct jit *jit, uint64_t closure)
{
	const struct v8_offsets *at = v8_at(jit);
	struct v8_closure *known = &((struct v8 *)jit->state)->closures[closure % V8_CLOSURES];
	struct v8_closure found = { closure, jit->now, NULL };

	if (known->address == closure && known->snapshot == jit->now)
		return known->function;
	/* A closure that the GC moved leaves an untagged forwarding address. */
	if (v8_type(jit, closure) < 0)
		closure = v8_field(jit, closure, 0) + 1;
	if ((uint32_t)(v8_type(jit, closure) - at->type_function) < FUNCTION_TYPES)
		found.function = v8_function(
			jit, v8_identify(jit, v8_field(jit, closure, at->function_shared)));
	if (!jit_missed(jit))
		*known = found;
	return found.function;
}

/* For a frame that the walker missed. The closure may be stale, so the code must confirm it. */
static const struct v8_function *infer_function(const struct v8_cursor *cursor,
						const struct v8_site *site)
{
	struct jit *jit = cursor->jit;
	const struct v8_function *function = function_of_closure(jit, slot(cursor, FUNCTION_AT));

	if (site->function && site->function != function && !cursor->regs.exact)
		function = (function ? site->validity.first <= cursor->request->time
				     : existed_at_sample(cursor, site->function, &site->validity))
				   ? site->function
				   : NULL;
	else if (!function || (function->script && function != site->function))
		function = confirm(cursor, function);
	return function && existed_at_sample(cursor, function, &function->validity) ? function
										    : NULL;
}

static int64_t interpreted_position(const struct v8_cursor *cursor,
				    const struct v8_function *function)
{
	struct jit *jit = cursor->jit;
	const struct v8_offsets *at = v8_at(jit);
	uint64_t bytecode = slot(cursor, BYTECODE_AT), saved = slot(cursor, OFFSET_AT);
	uint64_t live = cursor->request->sample.registers.value[OFFSET_REGISTER];
	uint64_t size = v8_small(v8_field(jit, bytecode, WORD_SIZE));
	struct bytecode_position *cached;

	/* Both offsets count from the tagged pointer. The frame's is saved only for a call. */
	if (!cursor->regs.exact || live - (at->bytecode_data - 1) >= size)
		live = v8_small(saved);
	cached = jit_find(jit, V8_POSITIONS, bytecode + live);
	if (cached && cached->function == function)
		return cached->position;
	if (!jit_may_learn(jit))
		return -1;
	cached = cached ?: jit_alloc(jit, sizeof(*cached));
	*cached =
		(struct bytecode_position){ bytecode + live, function,
					    v8_position(jit, bytecode,
							(int64_t)live - (at->bytecode_data - 1)) };
	jit_keep(jit, V8_POSITIONS, cached);
	return cached->position;
}

static void add_builtin(const struct v8_cursor *cursor)
{
	jit_add_frame(cursor->request, NULL, cursor->regs.pc - !cursor->regs.exact);
}

static void add_function(struct v8_cursor *cursor, const struct v8_site *site)
{
	struct jit *jit = cursor->jit;
	struct v8_identity identity;
	const struct v8_function *function = find_function_id(cursor, &identity)
						     ? v8_function(jit, identity)
						     : infer_function(cursor, site);
	bool interpreted = site->tier <= V8_STUB && !(uint32_t)slot(cursor, OFFSET_AT) &&
			   v8_type(jit, slot(cursor, BYTECODE_AT)) == v8_at(jit)->type_bytecode;
	int64_t position = interpreted && function ? interpreted_position(cursor, function) : -1;

	if (is_builtin(jit, cursor->regs.pc) &&
	    (cursor->regs.exact || (function && function->script && !interpreted)))
		add_builtin(cursor);
	/* In a prologue or an epilogue, the frame pointer is the caller's, so add both. */
	if (site->function && cursor->regs.exact && function != site->function && function &&
	    existed_at_sample(cursor, site->function, &site->validity) &&
	    find_return(cursor, function))
		vec_append(&cursor->request->jit_frames, site->jit_frames, site->depth);
	if (function && function->script && !interpreted && !is_code_of(cursor, site, function))
		site = find_return(cursor, function);
	if (site && site->tier == V8_BASELINE && is_code_of(cursor, site, function))
		position = site->position;
	if (site && function && site->function == function)
		vec_append(&cursor->request->jit_frames, site->jit_frames, site->depth);
	else
		vec_push(&cursor->request->jit_frames, v8_frame(function, position));
}

static void add_frame(struct v8_cursor *cursor)
{
	struct jit *jit = cursor->jit;
	const struct v8 *v8 = jit->state;
	uint64_t context = slot(cursor, CONTEXT_AT), pc = cursor->regs.pc;
	bool is_wasm = context == 2 * (uint64_t)v8->at.frame_wasm &&
		       !is_builtin(jit, v8_original(jit, pc));
	const struct v8_site *site = site_at(jit, is_wasm ? 0 : pc, cursor->regs.exact);

	if (!is_wasm && !site->tier && !is_builtin(jit, pc)) {
		if (v8_original(jit, pc) == pc)
			v8_seek_copy(jit, pc);
		cursor->regs.pc = v8_original(jit, pc);
	}
	if (is_wasm)
		jit_add_frame(cursor->request, v8->wasm, 0);
	else if (site->tier == V8_REGEXP)
		jit_add_frame(cursor->request, v8->regexp, 0);
	else if (context % 2 && slot(cursor, FUNCTION_AT))
		add_function(cursor, site);
	else if (site->function && existed_at_sample(cursor, site->function, &site->validity))
		vec_append(&cursor->request->jit_frames, site->jit_frames, site->depth);
	else if (site->tier == V8_STUB)
		jit_add_frame(cursor->request, v8->stub, 0);
	else if (!site->tier)
		add_builtin(cursor);
}

static enum walk_end unwind_frames(struct jit *jit, struct unwind_request *request)
{
	struct v8_cursor cursor = { jit, request, jit_first_frame_state(request),
				    sample_items(&request->sample) };

	while (jit_has_code(jit, cursor.regs.pc)) {
		if (jit_request_is_full(jit, request))
			return END_DEPTH;
		add_frame(&cursor);
		if (!jit_step_by_frame_pointer(request, &cursor.regs))
			return END_COPY;
	}
	return jit_return_to_native(request, cursor.regs);
}

static void *open_v8(struct jit *jit)
{
	struct v8 *v8;

	if (jit->code_map.offsets.len != sizeof(v8->at))
		return NULL;
	v8 = jit_alloc(jit, sizeof(*v8));
	memcpy(&v8->at, jit->code_map.offsets.at, sizeof(v8->at));
	v8->regexp = jit_method(jit, "(regexp)", "", 0);
	v8->wasm = jit_method(jit, "(wasm)", "", 0);
	v8->stub = jit_method(jit, "(stub)", "", 0);
	return v8;
}

const struct runtime v8_runtime = {
	.name = "JavaScript",
	.heap_advice = "run node with --heap-prof, or take a heap snapshot",
	.file = "[javascript]",
	.frame_type = "v8js",
	.hints = (const char *const[]){ "node", NULL },
	.jit = &(const struct jit_ops){ .open = open_v8, .unwind_frames = unwind_frames },
};
