// SPDX-License-Identifier: Apache-2.0
/*
 * Unwinds a JVM's frames. JIT frames have a fixed size, and interpreted ones a frame pointer. At
 * the leaf, a frame may be half built or have registers saved below it, so its instructions are
 * followed. If that fails, candidate callers are tried until one unwinds to the call stub.
 */
#include "lang/hotspot/hotspot.h"

#define WORDS(count) ((uint64_t)(count)*WORD_SIZE)

/* An interpreter's frame, in words below its frame pointer; and its registers. */
#define SENDER_SP_AT 1
#define METHOD_AT 3
#define BYTECODE_AT(version) ((version) == 8 ? 7 : HAS_LINK_REGISTER ? 9 : 8)
#define BYTECODE_REGISTER (HAS_LINK_REGISTER ? 22 : 13)
#define SENDER_SP_REGISTER(version) (HAS_LINK_REGISTER && (version) >= 20 ? 19 : 13)
#define RETURN_REGISTER (HAS_LINK_REGISTER ? REGISTER_RETURN : 0)

#define CONVINCING_DEPTH 8 /* no wrong guess leads through this many frames */
#define CANDIDATES_MAX 16
#define PUSHES_MAX 6
#define JVM_CODE_MAX (32 * MIB)

struct hotspot_cursor {
	struct jit *jit;
	const struct hotspot *vm;
	struct unwind_request *request;
	struct frame_state regs;
};

struct candidates {
	struct frame_state at[CANDIDATES_MAX];
	size_t count;
};

static uint64_t register_of(const struct hotspot_cursor *cursor, unsigned int number)
{
	uint64_t value = 0;

	register_read(&cursor->request->sample.registers, number, &value);
	return value;
}

static uint64_t frame_word(const struct hotspot_cursor *cursor, int below)
{
	return jit_stack_word(cursor->request, cursor->regs.fp - WORDS(below));
}

static enum walk_end cannot_read(const struct hotspot_cursor *cursor, uint64_t address)
{
	const struct sample *sample = &cursor->request->sample;

	return address - (sample->stack_address + sample->stack_size - WORD_SIZE) < MIB
		       ? END_COPY
		       : END_RUNTIME;
}

static const struct java_method *interpreted_method(const struct hotspot_cursor *cursor)
{
	if (cursor->regs.fp < cursor->regs.sp + WORDS(BYTECODE_AT(cursor->vm->version)))
		return NULL;
	return hotspot_method(cursor->jit, cursor->request, frame_word(cursor, METHOD_AT));
}

static enum walk_end leave_interpreted(struct hotspot_cursor *cursor, uint64_t bcp)
{
	const struct java_method *method = interpreted_method(cursor);
	uint64_t sender_sp = frame_word(cursor, SENDER_SP_AT), fp = cursor->regs.fp;

	if (!method)
		return cannot_read(cursor, fp);
	/* During a GC, JDK 8 stores an index in place of @bcp. A native method has no bytecode. */
	if (bcp <= UINT16_MAX)
		bcp += method->bytecode.start;
	if (!address_range_has(method->bytecode, bcp) &&
	    method->bytecode.start != method->bytecode.end)
		return END_RUNTIME;
	vec_push(&cursor->request->jit_frames,
		 hotspot_frame(cursor->jit, cursor->request, method,
			       (int64_t)(bcp - method->bytecode.start)));
	if (!jit_step_by_frame_pointer(cursor->request, &cursor->regs))
		return cannot_read(cursor, fp + WORD_SIZE);
	/* The frame of a caller in JIT code was extended, to hold the arguments and the locals. */
	cursor->regs.sp = MAX(sender_sp, cursor->regs.sp);
	return END_ONWARD;
}

/* The caller of a frame that ends @size bytes above the stack pointer. */
static struct frame_state caller_above(const struct hotspot_cursor *cursor, uint64_t size,
				       bool fp_is_saved)
{
	uint64_t sp = cursor->regs.sp + size;

	return (struct frame_state){ plain_address(jit_stack_word(cursor->request, sp - WORD_SIZE)),
				     sp,
				     fp_is_saved ? jit_stack_word(cursor->request, sp - WORDS(2))
						 : cursor->regs.fp,
				     false };
}

/* A frame that awaits deoptimization returns to a handler, and keeps its true address. */
static const struct hotspot_site *return_site(const struct hotspot_cursor *cursor,
					      bool may_be_leaf_call)
{
	const struct hotspot_site *site =
		hotspot_site(cursor->jit, cursor->request, cursor->regs.pc, false);
	const struct hotspot_site *original;
	uint64_t pc;

	if (!site || site->blob->kind != BLOB_NMETHOD || site->has_record)
		return site;
	if (may_be_leaf_call && site->follows_call)
		return site;
	pc = jit_stack_word(cursor->request, cursor->regs.sp + site->blob->original_pc);
	original = hotspot_site(cursor->jit, cursor->request, plain_address(pc), false);
	return original && original->blob == site->blob && original->has_record ? original : NULL;
}

/* Only a virtual thread returns into a stub. Its older frames are in the heap, and are unknown. */
static enum walk_end leave_site(struct hotspot_cursor *cursor, const struct hotspot_site *site)
{
	const struct blob *blob = site->blob;
	uint64_t fp = cursor->regs.fp;

	if (blob->kind == BLOB_INTERPRETER)
		return leave_interpreted(cursor,
					 frame_word(cursor, BYTECODE_AT(cursor->vm->version)));
	if (!blob->frame_size && !site->follows_call)
		jit_add_frame(cursor->request, NULL, 0);
	else
		vec_append(&cursor->request->jit_frames, site->jit_frames, site->depth);
	if (site->rule.end.base)
		cursor->regs = frame_rule_apply(&site->rule, cursor->request, cursor->regs);
	else if (blob->frame_size)
		cursor->regs = caller_above(cursor, blob->frame_size, true);
	else if (!jit_step_by_frame_pointer(cursor->request, &cursor->regs))
		return cannot_read(cursor, fp);
	cursor->regs.exact = blob->kind == BLOB_SAFEPOINT;
	return cursor->regs.pc ? END_ONWARD : cannot_read(cursor, cursor->regs.sp);
}

/* Unwinds from a return address up to native code, or to a method stopped at a safepoint. */
static enum walk_end unwind_callers(struct hotspot_cursor *cursor, bool may_be_leaf_call)
{
	while (!cursor->regs.exact) {
		uint64_t fp = cursor->regs.fp;
		const struct hotspot_site *site;
		enum walk_end end;

		if (cursor->regs.pc == cursor->vm->call_stub_return)
			return jit_step_by_frame_pointer(cursor->request, &cursor->regs)
				       ? END_ONWARD
				       : cannot_read(cursor, fp);
		site = return_site(cursor, may_be_leaf_call);
		if (!site)
			return END_RUNTIME;
		end = jit_request_is_full(cursor->jit, cursor->request) ? END_DEPTH
									: leave_site(cursor, site);
		may_be_leaf_call = site->blob->kind == BLOB_STUB;
		/* Native code, and a foreign function's upcall, call some stubs directly. */
		if (end != END_ONWARD ||
		    (may_be_leaf_call && !jit_has_code(cursor->jit, cursor->regs.pc)))
			return end;
	}
	return END_ONWARD;
}

static void add_candidate(struct candidates *candidates, const struct hotspot_cursor *cursor,
			  struct frame_state regs)
{
	if (regs.pc && regs.sp >= cursor->regs.sp && candidates->count < CANDIDATES_MAX)
		candidates->at[candidates->count++] = regs;
}

/* The return address is still in the link register, and @size bytes have been pushed. */
static void add_by_link_register(struct candidates *candidates, const struct hotspot_cursor *cursor,
				 uint64_t size)
{
	struct frame_state regs = caller_above(cursor, size, false);

	regs.pc = plain_address(register_of(cursor, RETURN_REGISTER));
	add_candidate(candidates, cursor, regs);
}

static void add_frameless(struct candidates *candidates, const struct hotspot_cursor *cursor)
{
	if (HAS_LINK_REGISTER)
		add_by_link_register(candidates, cursor, 0);
	else
		add_candidate(candidates, cursor, caller_above(cursor, WORD_SIZE, false));
	add_candidate(candidates, cursor, caller_above(cursor, WORDS(2), true));
}

static void add_by_frame_size(struct candidates *candidates, const struct hotspot_cursor *cursor,
			      uint64_t size)
{
	add_candidate(candidates, cursor, caller_above(cursor, size, true));
	add_candidate(candidates, cursor, caller_above(cursor, size, false));
	/* An intrinsic may have pushed a register or two. */
	add_candidate(candidates, cursor, caller_above(cursor, size + WORD_SIZE, true));
	add_candidate(candidates, cursor, caller_above(cursor, size + WORDS(2), true));
}

/* On the way into the interpreter, a register has the caller's stack pointer. */
static void add_by_sender_sp(struct candidates *candidates, const struct hotspot_cursor *cursor)
{
	uint64_t sp = register_of(cursor, SENDER_SP_REGISTER(cursor->vm->version));
	struct frame_state regs = cursor->regs;

	if (sp - regs.sp > MIB)
		return;
	add_candidate(candidates, cursor,
		      (struct frame_state){ jit_stack_word(cursor->request, regs.sp), sp, regs.fp,
					    false });
	add_candidate(
		candidates, cursor,
		(struct frame_state){ register_of(cursor, RETURN_REGISTER), sp, regs.fp, false });
	if (regs.fp < sp && jit_step_by_frame_pointer(cursor->request, &regs))
		add_candidate(candidates, cursor,
			      (struct frame_state){ regs.pc, sp, regs.fp, false });
}

/* A method's entry barrier pushes a word of all ones before it makes its frame. */
static void add_by_frame_pointer(struct candidates *candidates, const struct hotspot_cursor *cursor)
{
	struct frame_state regs = cursor->regs;

	if (!jit_step_by_frame_pointer(cursor->request, &regs))
		return;
	if (regs.pc == UINT64_MAX) {
		regs.pc = jit_stack_word(cursor->request, regs.sp);
		regs.sp += WORD_SIZE;
	}
	add_candidate(candidates, cursor, regs);
}

/* For a subtype check, C1 pushes two classes and calls a stub that saves some registers. */
static void add_after_pushes(struct candidates *candidates, const struct hotspot_cursor *cursor)
{
	for (size_t pushes = 0; pushes < PUSHES_MAX; pushes++) {
		struct frame_state regs = caller_above(cursor, WORDS(pushes + 1), false);

		regs.sp += WORDS(2);
		if (jit_has_code(cursor->jit, regs.pc))
			add_candidate(candidates, cursor, regs);
	}
}

/* Lists the possible callers of the leaf at @site, the likeliest first. */
static struct candidates list_candidates(const struct hotspot_cursor *cursor,
					 const struct hotspot_site *site)
{
	const struct blob *blob = site->blob;
	bool is_routine = blob->kind == BLOB_STUB && !blob->frame_size;
	struct frame_state regs = cursor->regs;
	struct candidates candidates = { 0 };

	if (site->rule.end.base) {
		add_candidate(&candidates, cursor,
			      frame_rule_apply(&site->rule, cursor->request, regs));
		return candidates;
	}
	/* Unwritten slots hold old return addresses, which would make any guess succeed. */
	if (blob->kind == BLOB_SAFEPOINT || (!HAS_LINK_REGISTER && blob->frame_size)) {
		if (blob->kind == BLOB_NMETHOD && !site->is_frameless)
			add_candidate(&candidates, cursor,
				      caller_above(cursor, blob->frame_size, true));
		return candidates;
	}
	if (!regs.exact)
		add_by_frame_pointer(&candidates, cursor);
	if (blob->frame_size && !site->is_frameless)
		add_by_frame_size(&candidates, cursor, blob->frame_size);
	if (blob->kind == BLOB_INTERPRETER) {
		add_by_sender_sp(&candidates, cursor);
		add_candidate(&candidates, cursor,
			      (struct frame_state){ regs.pc, regs.sp, regs.fp, false });
	}
	add_frameless(&candidates, cursor);
	/* On arm64, the stubs for digests make no frame, but save vector registers. */
	if (HAS_LINK_REGISTER && is_routine) {
		add_by_link_register(&candidates, cursor, WORDS(4));
		add_by_link_register(&candidates, cursor, WORDS(8));
	}
	if (site->is_frameless)
		add_by_frame_size(&candidates, cursor, blob->frame_size);
	if (is_routine)
		add_by_sender_sp(&candidates, cursor);
	if (blob->kind != BLOB_NMETHOD)
		add_by_frame_pointer(&candidates, cursor);
	if (HAS_LINK_REGISTER && is_routine)
		add_after_pushes(&candidates, cursor);
	return candidates;
}

static enum walk_end try_candidates(struct hotspot_cursor *cursor, const struct hotspot_site *site)
{
	struct candidates candidates = list_candidates(cursor, site);
	struct unwind_request *request = cursor->request;
	size_t depth;

	vec_append(&request->jit_frames, site->jit_frames, site->depth);
	depth = request->jit_frames.len;
	for (size_t i = 0; i < candidates.count; i++) {
		enum walk_end end;

		cursor->regs = candidates.at[i];
		end = unwind_callers(cursor, true);
		if ((end == END_ONWARD && !cursor->regs.exact) ||
		    (site->rule.end.base && site->blob->kind != BLOB_STUB && end != END_ONWARD) ||
		    request->jit_frames.len - depth >= CONVINCING_DEPTH)
			return end;
		request->jit_frames.len = depth;
	}
	/* The JVM's own compiler and garbage collector call stubs too. */
	for (size_t i = 0; site->blob->kind == BLOB_STUB && i < candidates.count; i++) {
		cursor->regs = candidates.at[i];
		if (cursor->regs.pc - cursor->jit->code_map.base < JVM_CODE_MAX)
			return END_ONWARD;
	}
	return END_RUNTIME;
}

static enum walk_end leave_leaf(struct hotspot_cursor *cursor)
{
	const struct hotspot_site *site =
		hotspot_site(cursor->jit, cursor->request, cursor->regs.pc, true);
	uint64_t bcp = register_of(cursor, BYTECODE_REGISTER);
	const struct java_method *method;
	enum walk_end end;

	if (!site)
		return END_RUNTIME;
	method = site->blob->kind == BLOB_INTERPRETER ? interpreted_method(cursor) : NULL;
	if (!method || !address_range_has(method->bytecode, bcp))
		return try_candidates(cursor, site);
	end = leave_interpreted(cursor, bcp);
	return end == END_ONWARD ? unwind_callers(cursor, false) : end;
}

static enum walk_end unwind_frames(struct jit *jit, struct unwind_request *request)
{
	struct hotspot_cursor cursor = { jit, jit->state, request, jit_first_frame_state(request) };
	const struct hotspot_site *site = request->exact ? NULL : return_site(&cursor, true);
	enum walk_end end;

	if (request->allocated_class)
		vec_push(&request->jit_frames,
			 hotspot_class_frame(jit, request, request->allocated_class));
	if (site && site->blob->kind == BLOB_STUB && !site->blob->frame_size &&
	    cursor.regs.pc != cursor.vm->call_stub_return)
		end = try_candidates(&cursor, site);
	else
		end = unwind_callers(&cursor, true);
	if (end == END_ONWARD && cursor.regs.exact)
		end = leave_leaf(&cursor);
	if (end == END_RUNTIME && request->jit_frames.len == !!request->allocated_class)
		jit_add_frame(request, NULL, 0);
	return end == END_ONWARD ? jit_return_to_native(request, cursor.regs) : end;
}

const struct runtime hotspot_runtime = {
	.name = "Java",
	.file = "[java]",
	.frame_type = "jvm",
	.hints = (const char *const[]){ "jvm.so", NULL },
	.heap = "java",
	.heap_advice = "the type alloc has its allocations; for what is in use, take a heap dump",
	.parks = true,
	.jit = &(const struct jit_ops){ .open = hotspot_open,
					.epoch = hotspot_epoch,
					.unwind_frames = unwind_frames },
};
