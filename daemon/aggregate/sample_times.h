/* SPDX-License-Identifier: Apache-2.0 */
/*
 * In which seconds of an interval each of its samples arose. Most samples of a large host come in
 * one second only, and those take four bytes. It belongs to the interval's thread.
 */
#pragma once

#include "pprof/times.h"

struct time_entry {
	uint32_t previous; /* the sample's entry before this one, counted from 1; or 0 */
	uint32_t second, length;
	float weight;
};

/* Seconds count from this many before that of the wall clock in which the interval began. */
#define TIMES_LOOKBACK 4096

/* A zeroed one is empty. */
struct sample_times {
	size_t limit; /* on the entries, which get coarser as they near it; 0 for the most */

	/* Private. */
	VEC(uint32_t) newest; /* by sample: its one second, with a flag; its last entry; or 0 */
	VEC(struct time_entry) entries;
};

/* @weight arose evenly over these times, which are equal for an instant. */
struct timed_weight {
	uint64_t start_ns, end_ns, weight;
};

/* Adds to a sample whose weight so far is @before. */
void sample_times_add(struct sample_times *times, uint32_t sample, uint64_t before,
		      struct timed_weight added);

struct rate_change {
	uint32_t second;
	int32_t entries; /* 1 where an entry begins, and -1 where it ends */
	double rate;
};

struct time_runs {
	VEC(struct time_run) runs;
	VEC(struct rate_change) changes; /* scratch */
};

/*
 * Sets @out to the sample's runs, which end by the second @end, or to none if it has no times. If
 * @unit is not 0, it is the weight of one tick, and shares count ticks as far as they can.
 */
void sample_times_get(const struct sample_times *times, uint32_t sample, uint32_t end, double unit,
		      struct time_runs *out);

static inline size_t sample_times_size(const struct sample_times *times)
{
	return times->newest.len * sizeof(uint32_t);
}

void sample_times_free(struct sample_times *times);
void time_runs_free(struct time_runs *runs);
