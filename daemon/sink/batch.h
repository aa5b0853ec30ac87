/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One stored profile on its way out. Its samples are put in order of series, in a way that no
 * setting changes, so that an offset means the same after a restart. One thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "pprof/profile.h"
#include "sink/sink_config.h"

/* The samples that share every text label but the process's and thread's names, and span ids. */
struct series {
	pair_list labels;
	size_t first, end; /* of its samples */
};

struct batch {
	Pprof__Profile *message;
	const char *path; /* a file in the spool that has all of it, or NULL */
	VEC(struct series *) series;
	struct arena arena; /* has the message */
};

/* A run of a parcel's samples. */
struct slice {
	const struct batch *batch;
	size_t first, end;
	size_t column; /* if not 0, the values of all but that one, counted from 1, are left out */
	size_t label_limit; /* if not 0, the most labels that its series may have */
};

/* The caller has zeroed @batch, and read a message into its arena. */
void batch_init(struct batch *batch, Pprof__Profile *message);
void batch_uninit(struct batch *batch);

/* The series of the sample at @offset. */
const struct series *batch_series(const struct batch *batch, size_t offset);

/*
 * These give each part of a series a millisecond of its own within the parcel's duration, because
 * Pyroscope keeps one profile for each. A part's time depends only on where it starts.
 */

/* With everything that was stored, and @labels over each sample's own. */
struct profile *slice_copy(const struct slice *slice, const pair_list *labels);

/*
 * For a server: stacks are cut to @sink's depth, and a sample has only @labels, the process's name,
 * its span's ids and, if @sink wants it, the thread's.
 */
struct profile *slice_for_server(const struct slice *slice, const struct sink_config *sink,
				 const pair_list *labels);

/* The labels of a part's one series, with @sink's over them. The caller frees the list. */
pair_list slice_labels(const struct slice *slice, const struct sink_config *sink);

/* Says which labels those lack because of the part's limit. It says nothing if there are none. */
void slice_explain_dropped_labels(const struct slice *slice, const struct sink_config *sink,
				  struct error *text);
