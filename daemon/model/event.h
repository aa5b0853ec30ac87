/* SPDX-License-Identifier: Apache-2.0 */
/* A source's events, for the drain thread. They point into a ring, until the handler returns. */
#pragma once

#include <string.h>
#include <uapi/pyroprof.h>

#include "base/procfs.h"
#include "model/arch.h"
#include "model/types.h"

/* Hints of why a thread was waiting. */
#define HINT_IOWAIT 1
#define HINT_FUTEX_LOCK 2
#define HINT_STALLED 4 /* the sample stands for time in which its CPU did not run at all */

/* A wall sample has one of these unless its thread was blocked. No source sets them. */
#define HINT_RUNNING 8
#define HINT_RUNNABLE 16

/* It is a goroutine or an asyncio task with no thread. The other two say what it waits for. */
#define HINT_TASK 32
#define HINT_NETWORK 64
#define HINT_SLEEP 128

struct sample {
	enum profile_type type;
	uint64_t weight; /* the nanoseconds, faults or bytes that the sample stands for */
	uint64_t size; /* the sampled event's own size, in the same unit; 0 for a tick */
	uint64_t block; /* the address that was allocated, or 0 */
	uint8_t hints;
	bool open; /* an unfinished wait, whose @unread_stack bytes the daemon must read */
	size_t unread_stack;
	uint64_t runtime; /* the thread's CPU time, as the scheduler counts it; or 0 */
	uint64_t drops; /* how many samples the source had dropped before this one */
	uint64_t cgroup; /* the module's id for the cgroup, or 0 */
	uint32_t divisor; /* the module kept one in this many, and scaled @weight; or 0 */
	bool withheld; /* it has no stacks, as the rules had not yet been applied to its cgroup */
	char comm[COMM_SIZE]; /* empty if the source does not know */
	bool kernel_thread;
	bool kernel_cut;
	bool is_32bit;
	bool stack_top_unknown; /* most of @stack may then be no stack at all */
	bool stack_pages_missing; /* some zeros in @stack stand for absent pages */
	bool late; /* the module ran out of time, and cut @chain or @stack short */
	bool moved_on; /* the task had left the place of its event before the stack was read */
	bool chain_swapped; /* @chain ends at the first page in @swapped */
	bool maybe_in_exec; /* the registers may belong to the program from before the exec */

	const uint64_t *kernel_frames; /* the leaf first */
	size_t kernel_depth;

	struct registers registers; /* none is valid if there is no user stack */
	const uint64_t *chain; /* return addresses along the frame pointers */
	size_t chain_depth;
	const uint8_t *stack; /* secret: never to reach a file, a log or a socket */
	size_t stack_size;
	uint64_t stack_address;
	const uint64_t *swapped; /* pages that @stack and @chain needed, but were in swap */
	size_t swapped_count;
	const struct pyroprof_stack_block *far_stack; /* blocks beyond @stack; also secret */
	size_t far_count;
	uint64_t far_top; /* the address that @far_stack lies below, or 0 */

	uint64_t space_hash, thread_pointer; /* 0 unless the source has walkers */
	const uint8_t *items; /* the walkers' output */
	size_t items_size;
};

enum event_type {
	EVENT_NONE, /* a record of no interest */
	EVENT_SAMPLE,
	EVENT_FREE,
	EVENT_HEAP_CALLS,
	EVENT_UPROBE_HITS,
	EVENT_MMAP,
	EVENT_COMM,
	EVENT_EXEC,
	EVENT_FORK,
	EVENT_EXIT,
	EVENT_GAP, /* some events from EVENT_MMAP to EVENT_EXIT may have been lost */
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
			uint32_t count, trigger;
		} hits;
		struct {
			uint32_t pid, tid;
		} parent;
	};
};

typedef void event_handler(void *context, const struct event *event);

/* The process and the thread that a sample belongs to. */
struct owner {
	uint32_t pid;
	char process[COMM_SIZE], thread[COMM_SIZE]; /* padded with NULs */
	uint32_t kernel_thread;
	uint32_t tid; /* 0 unless the collector keeps them */
};
