/* SPDX-License-Identifier: Apache-2.0 */
/*
 * When, within its profile, a sample's values arose. Each of its time labels is a run of whole
 * seconds, and each second of a run has the run's share. Any thread.
 */
#pragma once

#include "base/vec.h"
#include "pprof/pprof.pb-c.h"

#define TIME_RUN_LENGTH_MAX 1000
#define TIME_SHARE_MAX 999

struct time_run {
	int64_t second; /* since the epoch */
	int64_t length; /* from 1 */
	int64_t share; /* from 1; it means something only beside the sample's other shares */
};

/* In decimal, a label reads as the second, the length less one, and the share: S...SLLLHHH. */
static inline int64_t time_run_label(struct time_run run)
{
	return (run.second * TIME_RUN_LENGTH_MAX + run.length - 1) * (TIME_SHARE_MAX + 1) +
	       run.share;
}

/* Part of a sample's values, which is spread evenly from @start_ns to @end_ns by the wall clock. */
struct time_span {
	int64_t start_ns, end_ns;
	double fraction;
};

typedef VEC(struct time_span) time_span_list;

bool label_is_time(const Pprof__Profile *message, const Pprof__Label *label);

/*
 * Sets @spans to those of @sample, whose fractions add up to 1. Returns false if it has no time
 * labels, as in older files and in gauges: its one span is then the whole profile.
 */
bool sample_spans(const Pprof__Profile *message, const Pprof__Sample *sample,
		  time_span_list *spans);

/* The fraction of a sample that lies from @start_ns to @end_ns. */
double spans_fraction(const time_span_list *spans, int64_t start_ns, int64_t end_ns);
