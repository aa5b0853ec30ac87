/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What processes publish as their OpenTelemetry process context. No event tells of one, so a
 * sampled process is looked at ever more rarely, on a thread that may hang. Drain thread.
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

/* What is known so far of a process that was sampled at @time. */
struct context *contexts_get(struct contexts *contexts, uint64_t process, uint32_t pid,
			     uint64_t time);

/* The name of a thread's attribute. NULL if it is not known, and then the next look comes soon. */
const char *context_name(struct context *context, uint8_t number);

/* It never waits, so it is called often. */
void contexts_run(struct contexts *contexts);

/* Frees those that have not been asked for lately. */
void contexts_sweep(struct contexts *contexts, uint64_t now);
