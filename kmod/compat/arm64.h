/* SPDX-License-Identifier: GPL-2.0-only */
/* Differences between kernels on arm64. Everything here is for the sample path. */
#ifndef PYROPROF_COMPAT_ARM64_H
#define PYROPROF_COMPAT_ARM64_H

#include <linux/stacktrace.h>

#include "compat/compat.h"

#define PP_HAS_UNWINDER IS_ENABLED(CONFIG_STACKTRACE)

/* Stores the current stack, from here outwards, and returns the number of frames. */
static inline unsigned int pp_compat_stack_trace(unsigned long *frames, unsigned int max)
{
#if defined(HAVE_STACK_TRACE_SAVE)
	return stack_trace_save(frames, max, 0);
#elif defined(CONFIG_STACKTRACE)
	struct stack_trace trace = { .entries = frames, .max_entries = max };

	save_stack_trace(&trace);
	return trace.nr_entries - (trace.nr_entries && frames[trace.nr_entries - 1] == ULONG_MAX);
#else
	return 0;
#endif
}

#endif
