/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Watches the counters, tracepoints and kernel functions that a source samples. It pauses one that
 * passes its budget, and reports one that has lost its hardware counter. Drain thread.
 */
#pragma once

#include "source/backend.h"

struct event_monitor {
	uint64_t checked_at;
	uint64_t pauses;
	struct monitored_event {
		uint64_t hits, missed; /* at the last check */
		uint64_t paid_until; /* the budget covers the hits so far at this time */
		uint64_t resume_at; /* 0 unless it is paused, or lacks a counter */
		uint64_t noted_at; /* the last check at which @note was true */
		bool has_retried;
		struct error note;
	} events[PYROPROF_MAX_TRIGGERS];
};

/* @budget is in hits a second on the busiest CPU, or 0 for no limit. */
void event_monitor_check(struct event_monitor *monitor, const struct backend *backend, void *state,
			 const struct source_config *config, uint64_t budget);

/* What a profile of @type that began at @since is missing, or NULL. */
const char *event_monitor_note(const struct event_monitor *monitor,
			       const struct source_config *config, enum profile_type type,
			       uint64_t since);
