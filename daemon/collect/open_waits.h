/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The waits that are still going on at an interval's end. The module lists their threads a page at
 * a time, and an errand copies their stacks, since that can hang. Drain thread.
 */
#pragma once

#include "base/vec.h"
#include "process/space.h"
#include "source/control.h"
#include "source/event.h"

/* A zeroed one is idle. */
struct open_waits {
	uint64_t until; /* 0 once all have been listed */
	struct page *filling, *reading;
	VEC(struct page *) stuck;
};

void open_waits_free(struct open_waits *waits);

/* Has the module put the next page in the rings, if it is time to. Returns whether it did. */
bool open_waits_ask(struct open_waits *waits, struct control *control);

/* Takes a copy of a sample that came with no stack. */
void open_waits_add(struct open_waits *waits, const struct event *event, const struct space *space);

/* Starts on what was added, and hands over the samples that have their stacks, or never will. */
void open_waits_run(struct open_waits *waits, event_handler *handler, void *context);

bool open_waits_busy(const struct open_waits *waits);
