/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The events on user functions: the processes that are watched for each, and their cost. Drain
 * thread.
 */
#pragma once

#include "aggregate/interval.h"
#include "probe/probe_search.h"
#include "target/targets.h"

struct user_events {
	uint64_t budget; /* hits a second in one process; 0 for any number */
	uint64_t detached; /* how many processes have exceeded the budget */

	/* The owner sets these. */
	struct processes *processes;
	struct targets *targets;
	struct pool *pool, *quick;

	/* Private. */
	VEC(struct user_event *) all; /* kept until the end, since helpers' replies point to them */
};

/* Ends every watch, and starts on the events that @config has, for the session @control. */
void user_events_restart(struct user_events *events, const struct source_config *config,
			 struct control *control);

/* Call it only after the helper pools have been freed. */
void user_events_free(struct user_events *events);

/* As watches_choose(), for each event. */
void user_events_choose(struct user_events *events, uint32_t pid, struct target *target);

/* Probes the files that the command @pid, which is about to run @program, is likely to map. */
void user_events_expect(struct user_events *events, uint32_t pid, const char *program);

/* Call it for every event, in order, after processes_apply(). */
void user_events_apply(struct user_events *events, const struct event *event);

/* Inserts and removes probes. It never blocks. */
void user_events_run(struct user_events *events);

/* Whether some watched process may still lack its probes. */
bool user_events_busy(const struct user_events *events);

/* Fails if the files of some event were found, and none of them could be probed. */
int user_events_check(const struct user_events *events, struct error *error);

/* Adds notes, on what they are missing, to the intervals in the list @first. */
void user_events_report(struct user_events *events, struct interval *first);
