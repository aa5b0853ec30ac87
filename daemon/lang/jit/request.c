// SPDX-License-Identifier: Apache-2.0
/* A sample's way across compiled frames, through its copy of the stack. */
#include "lang/jit/jit.h"

struct frame_state jit_first_frame_state(const struct unwind_request *request)
{
	const uint64_t *values = request->sample.registers.value;

	return (struct frame_state){ values[REGISTER_PC], values[REGISTER_SP], values[REGISTER_FP],
				     request->exact };
}

enum walk_end jit_return_to_native(struct unwind_request *request, struct frame_state regs)
{
	request->caller = (struct registers){ 0 };
	register_write(&request->caller, REGISTER_PC, regs.pc);
	register_write(&request->caller, REGISTER_SP, regs.sp);
	register_write(&request->caller, REGISTER_FP, regs.fp);
	return END_ONWARD;
}

uint64_t jit_stack_word(const struct unwind_request *request, uint64_t address)
{
	uint64_t value = 0;

	stack_read(&request->sample, address, &value);
	return value;
}

bool jit_step_by_frame_pointer(const struct unwind_request *request, struct frame_state *regs)
{
	uint64_t fp = regs->fp, pc = plain_address(jit_stack_word(request, fp + WORD_SIZE));

	if (!pc || fp % WORD_SIZE || fp < regs->sp)
		return false;
	*regs = (struct frame_state){ pc, fp + 2 * (uint64_t)WORD_SIZE, jit_stack_word(request, fp),
				      false };
	return true;
}

void unwind_request_release(struct unwind_request *request)
{
	if (!request || --request->holders)
		return;
	vec_free(&request->jit_frames);
	vec_free(&request->frames);
	free(request);
}
