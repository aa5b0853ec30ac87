/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A tape is one unwind request in JIT code: this header, the parts that it gives the sizes of, and
 * then the bytes of each read of the process, in order. So each byte of a tape is one that is read,
 * and a changed tape is a process whose memory changes under its reader.
 */
#pragma once

#include "lang/jit/jit.h"

struct tape {
	uint32_t language, exact, layout_size, compiled_size, builtins_size, stack_size;
	uint64_t base, stack_address;
	struct registers registers;
};

static inline void tape_play(struct jit *jit, struct unwind_request *request)
{
	const struct jit_ops *ops = jit->code_map.runtime->jit;

	jit->now = request->time = now_ns();
	jit->deadline = jit->now + 2 * NS_PER_SEC;
	jit->state = ops->open(jit);
	if (jit->state && ops->epoch)
		jit->epoch = ops->epoch(jit);
	if (jit->state)
		request->end = ops->unwind_frames(jit, request);
}
