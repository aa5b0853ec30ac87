/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Adds up a range of a history for the page. Any thread may ask, but one range is read at a time,
 * and within bounds on its time and its memory.
 */
#pragma once

#include <pthread.h>
#include <stdio.h>

#include "viewer/history.h"

struct range_reader {
	pthread_mutex_t mutex; /* held for the whole of a range */
	size_t done, files; /* atomic: the progress of that range, or zeros */
};

struct range_query {
	const struct history_kind *kind;
	size_t column;
	struct time_range range;
	struct filter filter;
	bool may_estimate; /* if the files would take long, some of them stand for all */
	int client; /* a socket; the work ends once it is closed or shut down */
};

/* Writes the page's data to @out, and whether it is an estimate. */
int range_write(FILE *out, struct range_reader *reader, struct history *history,
		const struct range_query *query, struct error *error);
