/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A slice is the range of a batch's samples that goes into one request. This decides where it may
 * end, and what labels and what time it has. Any thread.
 */
#pragma once

#include "sink/batch.h"
#include "sink/sink_config.h"

/* For a server, a slice is part of one series, or else several whole ones. */
struct slice {
	const struct batch *batch;
	size_t first, end;
	size_t column; /* if not 0, the only sample type to send, counted from 1 */
	size_t label_limit; /* if not 0, the most labels that its series may have */
};

/* Shortens @slice to what one request may hold: at most @max_samples, and with @singly one series.
 */
void slice_cut(struct slice *slice, const struct sink_config *sink, size_t max_samples,
	       bool singly);

static inline bool slice_has_several_series(const struct slice *slice)
{
	return slice->first < slice->end &&
	       batch_series(slice->batch, slice->first)->end < slice->end;
}

/*
 * Pyroscope keeps one profile per series and millisecond, so each slice of a series gets its own
 * time. A series that is sent again gets the same time, whichever others share its request, so that
 * the server can drop the repeat. @overrides replace the series' labels. @server is NULL for a
 * copy.
 */
int64_t slice_time(const struct slice *slice, const pair_list *overrides,
		   const struct sink_config *server);

/* The labels of the series at @offset, overridden by @sink's. The caller frees the list. */
pair_list slice_labels(const struct slice *slice, size_t offset, const struct sink_config *sink);

/* Likewise, those that all of the slice's series share. */
pair_list slice_shared_labels(const struct slice *slice, const struct sink_config *sink);

/* Sets @text to a warning of the labels that the slice's label_limit drops, if it drops any. */
void slice_explain_dropped_labels(const struct slice *slice, const struct sink_config *sink,
				  struct error *text);
