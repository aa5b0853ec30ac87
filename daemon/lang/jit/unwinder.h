/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The drain thread's side of JIT unwinding. It submits a request for each run of JIT frames, and
 * resumes the walk when the request is complete. lang/jit/jit.h has the whole sequence.
 */
#pragma once

#include "lang/functions.h"
#include "lang/jit/reader.h"

struct jit_unwinder {
	struct functions *functions;
	bool off;
	uint64_t active_at; /* when a request last completed, or waited for a file */

	/* Private. */
	struct table by_process;
	VEC(struct jit_client *) clients;
	struct work_queue queue;
	size_t reads; /* how many clients have a read under way */
};

/* The process and the time of a walk's sample. */
struct request_owner {
	uint64_t process; /* a serial */
	uint32_t pid;
	uint64_t time;
};

void jit_unwinder_init(struct jit_unwinder *unwinder, struct functions *functions,
		       struct workers *workers);

/* No walk may still hold a request. */
void jit_unwinder_free(struct jit_unwinder *unwinder);

/* Wraps unwind(). After END_WAITING, call it again once @walk's request or file is ready. */
enum walk_end jit_unwind(struct jit_unwinder *unwinder, struct walk *walk,
			 const struct request_owner *owner);

/* The first collects completed requests, and the second submits new ones. Neither blocks. */
void jit_unwinder_receive(struct jit_unwinder *unwinder);
void jit_unwinder_send(struct jit_unwinder *unwinder);

/* Forgets the processes that have had no request lately. */
void jit_unwinder_sweep(struct jit_unwinder *unwinder, uint64_t now);
