/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The drain thread's side of JIT unwinding. It unwinds each run of JIT frames from a snapshot, or
 * else submits a request and resumes the walk later. lang/jit/jit.h has the whole sequence.
 */
#pragma once

#include "lang/functions.h"
#include "lang/jit/reader.h"

#define JIT_RECENT_NAMES 256

/* Saves looking a method up by its text. A method's address is not reused within one snapshot. */
struct recent_name {
	const struct method *method;
	uint64_t snapshot; /* its jit's @now */
	const struct file_version *version;
};

struct jit_unwinder {
	struct functions *functions;
	bool off;
	size_t reads; /* how many processes have a read under way */

	/* Private. */
	struct table by_process;
	VEC(struct jit_client *) clients;
	struct work_queue queue;
	struct unwind_request scratch;
	struct recent_name names[JIT_RECENT_NAMES];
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

/* Has the worker take snapshots of the busy processes. Returns whether it began any. */
bool jit_unwinder_refresh(struct jit_unwinder *unwinder);

/* How long samples may lie in the rings for the sake of JIT code, or UINT64_MAX if there is none.
 */
uint64_t jit_unwinder_tick_ns(const struct jit_unwinder *unwinder);

/* Forgets the processes that have had no request lately. */
void jit_unwinder_sweep(struct jit_unwinder *unwinder, uint64_t now);
