// SPDX-License-Identifier: Apache-2.0
/* Unwinds JIT code of which only the names and start addresses are known. Threads are as in jit.h.
 */
#include "lang/jit/jit.h"

#define PROLOGUE_MAX 48
#define RETURN 0xc3
#define PUSH_FP 0x55
#define COPY_SAVED_FP 0x5000458b48 /* mov rax, [rbp]; push rax */
#define OSR_FRAME_MAX (32 * KIB)

struct prologue {
	uint64_t depth; /* of the return address */
	uint64_t fp_below; /* from the return address down to the saved frame pointer, or 0 */
	bool framed;
};

static bool sets_fp(const uint8_t *code)
{
	return code[0] == 0x48 &&
	       ((code[1] == 0x89 && code[2] == 0xe5) || (code[1] == 0x8b && code[2] == 0xec) ||
		(code[1] == 0x8d && (code[2] == 0x6c || code[2] == 0xac)));
}

/* Follows x86-64's pushes and subtractions from @start, as far as they go or to @pc. */
static struct prologue read_prologue(struct jit *jit, uint64_t start, uint64_t pc)
{
	struct prologue prologue = { .framed = true };
	uint8_t bytes[PROLOGUE_MAX + WORD_SIZE];

	if (!start || !remote_read(&jit->remote, bytes, start, sizeof(bytes)))
		return prologue;
	for (uint64_t at = 0; at < MIN(pc - start, PROLOGUE_MAX);) {
		const uint8_t *code = bytes + at;
		struct reader operand = reader_of(code + 3, sizeof(uint32_t));

		if (sets_fp(code))
			return prologue;
		if (!memcmp(code, "\xf3\x0f\x1e\xfa", 4)) {
			at += 4;
		} else if (!memcmp(code, "\xc5\xf8\x77", 3)) {
			at += 3;
		} else if ((code[code[0] == 0x41] & 0xf8) == 0x50) {
			prologue.depth += WORD_SIZE;
			prologue.fp_below = code[0] == PUSH_FP ? prologue.depth : prologue.fp_below;
			at += 1 + (code[0] == 0x41);
		} else if (code[0] == 0x48 && (code[1] | 2) == 0x83 && code[2] == 0xec) {
			prologue.depth += reader_uint(&operand, code[1] == 0x83 ? 1 : 4);
			at += code[1] == 0x83 ? 4 : 7;
		} else {
			break;
		}
	}
	prologue.framed = false;
	return prologue;
}

/* Steps out of a function with no frame pointer. A leaf with no @start is most likely a stub. */
static bool leave_frameless(struct jit *jit, const struct unwind_request *request,
			    struct frame_state *regs, uint64_t start)
{
	struct prologue prologue = { 0 };
	uint64_t slot, pc;

	/* With a link register, only a function's first instruction is known to have no frame. */
	if (HAS_LINK_REGISTER) {
		pc = plain_address(request->sample.registers.value[REGISTER_RETURN]);
		if (!regs->exact ||
		    (start ? regs->pc != start
			   : pc == plain_address(jit_stack_word(request, regs->fp + WORD_SIZE))))
			return false;
		regs->pc = pc;
		regs->exact = false;
		return true;
	}
	if (!start && regs->exact)
		start = regs->pc;
	if (!regs->exact || jit_byte(jit, regs->pc) != RETURN)
		prologue = read_prologue(jit, start, regs->pc);
	slot = regs->sp + prologue.depth;
	pc = jit_stack_word(request, slot);
	/* An unrecognised prologue may have made a frame, so require a call before the address. */
	if (prologue.framed || !(jit_byte(jit, pc - 5) == 0xe8 || jit_byte(jit, pc - 2) == 0xff ||
				 jit_byte(jit, pc - 3) == 0xff || jit_byte(jit, pc - 6) == 0xff))
		return false;
	*regs = (struct frame_state){ pc, slot + WORD_SIZE,
				      prologue.fp_below
					      ? jit_stack_word(request, slot - prologue.fp_below)
					      : regs->fp,
				      false };
	return true;
}

/*
 * In on-stack replacement, .NET builds a new frame below the old one, and copies the old one's
 * saved frame pointer. The true return address lies beside the original.
 */
static bool leave_osr_frame(struct jit *jit, const struct unwind_request *request,
			    struct frame_state *regs, uint64_t start)
{
	uint64_t saved = jit_stack_word(request, regs->fp);

	if (HAS_LINK_REGISTER || !start || remote_uint(&jit->remote, start, 5) != COPY_SAVED_FP ||
	    saved - regs->fp > OSR_FRAME_MAX)
		return false;
	for (uint64_t above = (saved - regs->fp) / WORD_SIZE; above; above--) {
		uint64_t fp = regs->fp + above * WORD_SIZE;

		if (jit_stack_word(request, fp) == saved &&
		    jit_has_code(jit, jit_stack_word(request, fp + WORD_SIZE))) {
			regs->fp = fp;
			return jit_step_by_frame_pointer(request, regs);
		}
	}
	return false;
}

enum walk_end frame_pointer_unwind(struct jit *jit, struct unwind_request *request)
{
	const struct jit_ops *ops = jit->code_map.runtime->jit;
	struct frame_state regs = jit_first_frame_state(request);

	while (jit_has_code(jit, regs.pc)) {
		struct code_found code = ops->find_code(jit, request, regs.pc - !regs.exact);

		if (jit_request_is_full(jit, request))
			return END_DEPTH;
		vec_push(&request->jit_frames, code.frame);
		if (!leave_osr_frame(jit, request, &regs, code.start) &&
		    !leave_frameless(jit, request, &regs, code.start) &&
		    !jit_step_by_frame_pointer(request, &regs))
			return END_NO_TABLE;
	}
	return jit_return_to_native(request, regs);
}
