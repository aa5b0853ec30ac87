/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A batch is one stored profile on its way to a sink. Its samples are sorted by series, in an order
 * that no setting changes, so an offset means the same after a restart. One thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "pprof/profile.h"
#include "sink/sink_config.h"

/* The samples that agree in every text label, except process, thread, span and trace labels. */
struct series {
	pair_list labels;
	size_t first, end; /* offsets of its samples */
};

struct batch {
	Pprof__Profile *message;
	const char *path; /* the spool's file of the whole batch, or NULL */
	VEC(struct series *) series;
	struct arena arena; /* holds the message */
};

/* A range of a batch's samples, which becomes one request. */
struct slice {
	const struct batch *batch;
	size_t first, end;
	size_t column; /* if not 0, the only sample type to send, counted from 1 */
	size_t label_limit; /* if not 0, the most labels that its series may have */
};

/* The caller has zeroed @batch, and read a message into its arena. */
void batch_init(struct batch *batch, Pprof__Profile *message);
void batch_uninit(struct batch *batch);

const struct series *batch_series(const struct batch *batch, size_t offset);

/*
 * The next two make a profile of a slice. Pyroscope keeps one profile per series and millisecond,
 * so each slice of a series gets its own time, which depends only on the slice's first offset.
 */

/* Keeps everything that was stored. @labels override each sample's own. */
struct profile *slice_copy(const struct slice *slice, const pair_list *labels);

/*
 * Cuts stacks to @sink's depth. A sample has only @labels, and those of its process, thread, span
 * and trace labels that @sink wants.
 */
struct profile *slice_for_server(const struct slice *slice, const struct sink_config *sink,
				 const pair_list *labels);

/* Returns the labels of the slice's series, overridden by @sink's. The caller frees the list. */
pair_list slice_labels(const struct slice *slice, const struct sink_config *sink);

/* Sets @text to a warning of the labels that the slice's label_limit drops, if it drops any. */
void slice_explain_dropped_labels(const struct slice *slice, const struct sink_config *sink,
				  struct error *text);
