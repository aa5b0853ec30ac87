// SPDX-License-Identifier: Apache-2.0
/* The structures of each JIT runtime, from a tape: unwinding ends, and names are whole. */
#include "fuzz.h"
#include "tape.h"
#include "tape_reads.h"

#define TAKE(vec, size)                                            \
	do {                                                       \
		size_t taken = MIN(size, reads.left);              \
		const void *part = reader_take(&reads, taken);     \
		vec_append(vec, part, taken / vec_item_size(vec)); \
	} while (0)

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct jit *jit = xzalloc(sizeof(*jit));
	struct unwind_request request = { 0 };
	byte_vec stack = { 0 };
	struct tape tape;

	reads = reader_of(data, size);
	fuzz_take(&reads, &tape, sizeof(tape));
	jit->code_map =
		(struct code_map){ .runtime = runtime_of(tape.language), .base = tape.base };
	TAKE(&jit->code_map.offsets, tape.layout_size);
	TAKE(&jit->code_map.code, tape.compiled_size);
	TAKE(&jit->code_map.builtins, tape.builtins_size);
	TAKE(&stack, tape.stack_size);
	request.exact = tape.exact;
	request.sample = (struct sample){ .registers = tape.registers,
					  .stack = stack.at,
					  .stack_size = stack.len,
					  .stack_address = tape.stack_address };
	if (jit->code_map.runtime && jit->code_map.runtime->jit)
		tape_play(jit, &request);
	assert(request.jit_frames.len <= 2UL * MAX_USER_FRAMES && request.end != END_WAITING);
	vec_for_each(frame, &request.jit_frames)
		assert(!frame->method || strlen(frame->method->text) < frame->method->size);
	vec_free(&request.jit_frames);
	vec_free(&stack);
	jit_free(jit);
	return 0;
}
