/* SPDX-License-Identifier: Apache-2.0 */
/*
 * How far chance alone can move a difference. The number of samples behind a value is taken to be
 * a Poisson count, so each adds the square of its weight to the variance. What that needs travels
 * in comments, so a saved difference keeps its noise. Any thread.
 */
#pragma once

#include "pprof/profile.h"

#define NOISE_CONFIDENCE 0.99

enum {
	NEW,
	BASE,
	SIDES
};

/* A sum of values. Without a base, only @value[NEW] is used. */
struct tally {
	int64_t value[SIDES]; /* the base's is scaled, and positive */
	double variance[SIDES];
};

static inline int64_t tally_change(const struct tally *tally)
{
	return tally->value[NEW] - tally->value[BASE];
}

void tally_add(struct tally *sum, const struct tally *more);

/* What is known of the two sides of a difference, for one sample type. */
struct noise {
	double scale; /* of the base; 0 if the noise is unknown */
	double weights[SIDES]; /* see noise_weight() */
	uint64_t runs[SIDES]; /* 0 unless @spread was measured */
	double spread; /* the standard deviation of one run's total, as a fraction of the mean */

	/* Set by noise_of(). */
	size_t column, size_column;
	int count_column; /* the number of events that make up @size_column, or -1 */
	bool is_periodic;
};

/*
 * The least that one sample of @message stands for, in the unit of its time or size. Smaller events
 * were sampled at random, and given this weight. Returns 0 if the profile does not tell.
 */
double noise_weight(const Pprof__Profile *message);

/* These add the comments that noise_weight() and noise_of() read. */
void noise_mark_weight(struct profile *profile, double weight);
void noise_mark(struct profile *profile, size_t column, const struct noise *noise);
bool noise_is_weight(const char *comment);
bool noise_is_mark(const char *comment);

struct noise noise_of(const Pprof__Profile *difference, size_t column);

/* Returns the tally of one sample. @noise may be unknown. */
struct tally noise_tally(const struct noise *noise, const Pprof__Sample *sample, bool is_base);

/* Returns the standard error of the change in @tally, if the two sides did not really differ. */
double noise_error(const struct noise *noise, const struct tally *tally);

/* The standard errors that chance stays within, for all of @comparisons at once. */
double noise_critical_value(size_t comparisons);

/* The largest change in the total that sampling, or else the spread between runs, explains. */
double noise_of_total(const struct noise *noise, const struct tally *total);
