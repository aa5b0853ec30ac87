/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Unwinds through compiled code: sends a walk on a trip at each run of it, and takes the walk up
 * again when that is back. Drain thread.
 */
#pragma once

#include "lang/functions.h"
#include "lang/jit/reader.h"

struct jit_unwinder {
	struct functions *functions;
	bool off;
	uint64_t active_at; /* when a trip last came back, or waited for a file */

	/* Private. */
	struct table by_process;
	VEC(struct jit_client *) clients;
	struct work_queue queue;
	size_t reads; /* the clients that have one */
};

/* Whose walk it is. */
struct request_owner {
	uint64_t process; /* a serial */
	uint32_t pid;
	uint64_t time;
};

void jit_unwinder_init(struct jit_unwinder *unwinder, struct functions *functions,
		       struct workers *workers);

/* No walk may still have a trip. */
void jit_unwinder_free(struct jit_unwinder *unwinder);

/* As unwind(), which it calls. After END_WAITING, @walk may have a trip to wait for. */
enum walk_end jit_unwind(struct jit_unwinder *unwinder, struct walk *walk,
			 const struct request_owner *owner);

/* One takes back the trips that are made, and one sends those that are new. Neither waits. */
void jit_unwinder_receive(struct jit_unwinder *unwinder);
void jit_unwinder_send(struct jit_unwinder *unwinder);

/* Forgets the processes that have sent none lately. */
void jit_unwinder_sweep(struct jit_unwinder *unwinder, uint64_t now);
