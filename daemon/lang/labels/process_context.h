/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The OpenTelemetry process context of each sampled process. No event announces one, so a worker
 * thread polls for it at growing intervals. These calls are for the drain thread.
 */
#pragma once

#include "base/pairs.h"
#include "base/table.h"
#include "base/work_queue.h"

#define REQUEST_NAME_MAX 64

struct context {
	packed_pairs labels; /* from its resource */

	/* Private. */
	uint64_t process; /* a serial */
	uint32_t pid;
	VEC(char[REQUEST_NAME_MAX + 1]) names; /* of threads' attributes */
	uint64_t due_at, pause, used_at;
};

struct contexts {
	struct table by_process;
	struct work_queue queue;
	VEC(struct context_read *) reads; /* pending or hung */
};

void contexts_init(struct contexts *contexts, struct workers *workers);
void contexts_free(struct contexts *contexts);

/* Returns what is known of a process that was sampled at @time, and starts a read if one is due. */
struct context *contexts_get(struct contexts *contexts, uint64_t process, uint32_t pid,
			     uint64_t time);

/* The name of a thread's attribute. If it is unknown, returns NULL and hastens the next read. */
const char *context_name(struct context *context, uint8_t number);

/* Collects the finished reads. It never blocks. */
void contexts_run(struct contexts *contexts);

/* Frees the contexts that have not been asked for lately. */
void contexts_sweep(struct contexts *contexts, uint64_t now);
