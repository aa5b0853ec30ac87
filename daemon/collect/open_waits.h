/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The waits that are still going on at an interval's end. The module lists their threads a few at a
 * time, and a worker copies their stacks, since that can hang. Drain thread.
 */
#pragma once

#include "process/processes.h"
#include "source/control.h"

struct open_waits {
	uint64_t until; /* the interval's end; 0 once all have been listed */

	/* Private. */
	uint64_t listing;
	VEC(struct open_wait *) listed;
	struct work_queue queue;
};

void open_waits_init(struct open_waits *waits, struct workers *workers);
void open_waits_free(struct open_waits *waits);

/* Asks the module to write the next few waits to the rings, if due. Returns whether it asked. */
bool open_waits_ask(struct open_waits *waits, struct control *control);

/* Copies a listed sample, which has no stack yet, and starts to read its stack. */
void open_waits_add(struct open_waits *waits, const struct event *event,
		    const struct process *process);

/* Gives @handler the listed samples, once each has its stack or never will. */
void open_waits_run(struct open_waits *waits, event_handler *handler, void *context);
bool open_waits_busy(const struct open_waits *waits);
