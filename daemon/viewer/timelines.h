/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The summaries behind the page's timeline, and the thread that reads the files of the one that was
 * last asked for. Any thread.
 */
#pragma once

#include "viewer/history.h"

#define TIMELINE_BUCKETS_MAX 2000

struct timeline_query {
	const struct history_kind *kind;
	size_t column, buckets;
	struct time_range range;
	const char *labels; /* as for labels_filter(); ignored if @range has too many files */
	const char *services; /* one a line; each gets a series, however small it is */
};

/* Borrows @history, and starts on its first kind. */
struct timelines *timelines_start(struct history *history);
void timelines_stop(struct timelines *timelines);

/* Waits up to a second for files that are still unread. The answer counts those that are left. */
json_t *timelines_answer(struct timelines *timelines, const struct timeline_query *asked);

/* The largest spikes in the files that have been read, each with its service and its function. */
json_t *timelines_spikes(struct timelines *timelines, const struct timeline_query *asked);
