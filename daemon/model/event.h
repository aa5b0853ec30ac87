/* SPDX-License-Identifier: Apache-2.0 */
/* What a source gives. An event points into a ring, so it lasts only until its handler returns. */
#pragma once

#include <string.h>
#include <uapi/pyroprof.h>

#include "base/procfs.h"
#include "model/arch.h"
#include "model/types.h"

/* What the kernel saw of why a thread was waiting. */
#define HINT_IOWAIT 1
#define HINT_FUTEX_LOCK 2
#define HINT_STALLED 4 /* it stands for time in which its CPU did not run at all */

struct sample {
	enum profile_type type;
	uint64_t weight; /* the nanoseconds, faults or bytes that it stands for */
	uint64_t size; /* how many of those the event itself had; 0 for a tick */
	uint64_t block; /* the address that was allocated, or 0 */
	uint8_t hints;
	bool open; /* a wait that goes on; it comes with @unread_stack bytes still to be read */
	size_t unread_stack;
	uint64_t runtime; /* the thread's, by the scheduler; or 0 */
	uint64_t drops; /* how many samples the source had dropped before this one */
	uint64_t cgroup; /* the module's id, or 0 */
	uint32_t divisor; /* the module took one of this many, and weighed it so; or 0 */
	bool withheld; /* it has no stacks, since its cgroup had no ruling */
	char comm[COMM_SIZE]; /* empty if the source does not know */
	bool kernel_thread;
	bool kernel_cut;
	bool is_32bit;
	bool stack_top_unknown; /* its top is unknown, so most of @stack may be no stack at all */
	bool stack_pages_missing; /* some zeros in @stack stand for absent pages */
	bool late; /* the module ran out of time, and cut @chain or @stack short */
	bool chain_swapped; /* @chain ends at the first of @swapped */
	bool maybe_in_exec; /* the registers may be a former program's */

	const uint64_t *kernel_frames; /* the leaf first */
	size_t kernel_depth;

	struct registers registers; /* none is valid if there is no user stack */
	const uint64_t *chain; /* return addresses along the frame pointers */
	size_t chain_depth;
	const uint8_t *stack; /* secret: never to reach a file, a log or a socket */
	size_t stack_size;
	uint64_t stack_address;
	const uint64_t *swapped; /* the pages of those two that were in swap */
	size_t swapped_count;
	const struct pyroprof_stack_block *far_stack; /* parts beyond @stack, and as secret */
	size_t far_count;
	uint64_t far_top; /* those lie below it; or 0 */

	uint64_t space_hash, thread_pointer; /* 0 unless the source has walkers */
	const uint8_t *items; /* what those found */
	size_t items_size;
};

enum event_type {
	EVENT_NONE, /* a record of no interest */
	EVENT_SAMPLE,
	EVENT_FREE,
	EVENT_HEAP_CALLS,
	EVENT_MMAP,
	EVENT_COMM,
	EVENT_EXEC,
	EVENT_FORK,
	EVENT_EXIT,
	EVENT_GAP, /* some of the five just above may have been missed */
	EVENT_MODULE_LOADED,
};

struct event {
	enum event_type type;
	uint64_t time;
	uint32_t pid, tid;
	union {
		struct sample sample;
		struct map_entry mapped;
		const char *comm;
		uint64_t block, calls;
		struct {
			uint32_t pid, tid;
		} parent;
	};
};

typedef void event_handler(void *context, const struct event *event);

/* Whose sample it was. */
struct owner {
	uint32_t pid;
	char process[COMM_SIZE], thread[COMM_SIZE]; /* padded with NULs */
	uint32_t kernel_thread;
};
