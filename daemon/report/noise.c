// SPDX-License-Identifier: Apache-2.0
#include "report/noise.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "report/coverage.h"
#include "report/statistics.h"

/* Stored files hold these comments, so their wording must not change. */
#define MARK_WEIGHT "least weight of a sample: "
#define MARK_NOISE "noise of sample type "
#define MARK_STATS " source: " /* in the comment of statistics, before the number of samples */
#define UNSCALED "the base is scaled by 1 ("

#define BISECTIONS 16

void tally_add(struct tally *sum, const struct tally *more)
{
	for (int side = 0; side < SIDES; side++) {
		sum->value[side] += more->value[side];
		sum->variance[side] += more->variance[side];
	}
}

static bool is_count(const Pprof__Profile *message, size_t column)
{
	return !strcmp(message->string_table[message->sample_type[column]->unit], "count");
}

/* By pprof's convention, a count of events comes just before their time or size. */
static struct noise find_columns(const Pprof__Profile *message, size_t column)
{
	struct noise noise = { .column = column, .size_column = column, .count_column = -1 };
	const Pprof__ValueType *period = message->period_type, *size;

	if (column + 1 < message->n_sample_type && is_count(message, column) &&
	    !is_count(message, column + 1))
		noise.size_column++;
	if (noise.size_column && !is_count(message, noise.size_column) &&
	    is_count(message, noise.size_column - 1))
		noise.count_column = (int)noise.size_column - 1;
	size = message->sample_type[noise.size_column];
	noise.is_periodic =
		period && message->period > 1 &&
		!strcmp(message->string_table[period->unit], message->string_table[size->unit]);
	return noise;
}

static const char *comment_at(const Pprof__Profile *message, size_t index)
{
	return message->string_table[message->comment[index]];
}

static double samples_taken(const Pprof__Profile *message)
{
	double count = 0;

	for (size_t i = 0; i < message->n_comment; i++) {
		const char *stats = strstr(comment_at(message, i), MARK_STATS);

		if (stats && starts_with(comment_at(message, i), COVERAGE_STATS))
			count += (double)strtoull(stats + strlen(MARK_STATS), NULL, 10);
	}
	return count;
}

/* Every event of at least @weight gives a sample, and smaller ones give one for each @weight. */
static double samples_expected(const Pprof__Profile *message, const struct noise *columns,
			       double weight)
{
	double sum = 0;

	for (size_t i = 0; i < message->n_sample; i++) {
		const int64_t *values = message->sample[i]->value;
		double samples = (double)MAX(values[columns->size_column], 0) / weight;

		if (columns->count_column >= 0)
			samples = MIN(samples, (double)MAX(values[columns->count_column], 1));
		sum += samples;
	}
	return sum;
}

/*
 * The counts of waits and allocations are estimates of all events, and not of those sampled. So
 * this finds the weight at which they would have given as many samples as were taken.
 */
static double infer_weight(const Pprof__Profile *message, const struct noise *columns, double taken)
{
	double low = 1, high = (double)INT64_MAX;

	if (samples_expected(message, columns, low) <= taken)
		return low;
	for (int i = 0; i < BISECTIONS; i++) {
		double middle = sqrt(low * high);

		if (samples_expected(message, columns, middle) > taken)
			low = middle;
		else
			high = middle;
	}
	return high;
}

static bool is_sane(double number)
{
	return number >= 0 && number <= (double)UINT64_MAX;
}

double noise_weight(const Pprof__Profile *message)
{
	struct noise columns;
	double taken;

	if (!message->n_sample_type)
		return 0;
	columns = find_columns(message, 0);
	if (columns.is_periodic)
		return (double)message->period;
	for (size_t i = 0; i < message->n_comment; i++) {
		if (starts_with(comment_at(message, i), MARK_WEIGHT))
			return (double)strtoull(comment_at(message, i) + strlen(MARK_WEIGHT), NULL,
						10);
	}
	taken = samples_taken(message);
	return taken > 0 ? infer_weight(message, &columns, taken) : 0;
}

void noise_mark_weight(struct profile *profile, double weight)
{
	const Pprof__Profile *tables = profile_tables(profile);

	if (weight > 0 && !find_columns(tables, 0).is_periodic)
		profile_add_commentf(profile, MARK_WEIGHT "%.0f", weight);
}

void noise_mark(struct profile *profile, size_t column, const struct noise *noise)
{
	profile_add_commentf(profile,
			     MARK_NOISE "%zu: scale %.9g, weights %.0f and %.0f, runs %" PRIu64
					" and %" PRIu64 ", spread %.6g",
			     column, noise->scale, noise->weights[NEW], noise->weights[BASE],
			     noise->runs[NEW], noise->runs[BASE], noise->spread);
}

bool noise_is_weight(const char *comment)
{
	return starts_with(comment, MARK_WEIGHT);
}

bool noise_is_mark(const char *comment)
{
	return noise_is_weight(comment) || starts_with(comment, MARK_NOISE);
}

static void read_mark(struct noise *noise, const char *comment)
{
	enum {
		COLUMN,
		SCALE,
		WEIGHTS,
		RUNS = WEIGHTS + SIDES,
		SPREAD = RUNS + SIDES,
		FIELDS
	};
	double fields[FIELDS];

	for (int i = 0; i < FIELDS; i++) {
		char *end;

		comment += strcspn(comment, DIGITS);
		fields[i] = strtod(comment, &end);
		if (end == comment || !is_sane(fields[i]))
			return;
		comment = end;
	}
	if (fields[COLUMN] != (double)noise->column)
		return;
	noise->scale = fields[SCALE];
	noise->spread = fields[SPREAD];
	for (int side = 0; side < SIDES; side++) {
		noise->weights[side] = fields[WEIGHTS + side];
		noise->runs[side] = (uint64_t)MIN(fields[RUNS + side], (double)UINT32_MAX);
	}
}

struct noise noise_of(const Pprof__Profile *difference, size_t column)
{
	struct noise noise = find_columns(difference, column);

	for (size_t i = 0; i < difference->n_comment; i++) {
		const char *comment = comment_at(difference, i);

		/* Folded stacks keep only the comment that people read. */
		if (starts_with(comment, COVERAGE_COMPARED) && strstr(comment, UNSCALED))
			noise.scale = 1;
		else if (starts_with(comment, MARK_NOISE))
			read_mark(&noise, comment);
	}
	if (noise.count_column < 0 && !is_count(difference, column) && noise.weights[NEW] <= 0 &&
	    noise.weights[BASE] <= 0)
		noise.scale = 0;
	return noise;
}

struct tally noise_tally(const struct noise *noise, const Pprof__Sample *sample, bool is_base)
{
	double sign = is_base ? -1 : 1, scale = is_base ? noise->scale : 1;
	double size = sign * (double)sample->value[noise->size_column];
	double weight = scale * MAX(noise->weights[is_base], 1), value;
	struct tally tally = { .value = { 0 } };

	tally.value[is_base] =
		is_base ? -sample->value[noise->column] : MAX(sample->value[noise->column], 0);
	value = (double)tally.value[is_base];
	if (noise->count_column >= 0) {
		double count = sign * (double)sample->value[noise->count_column];

		/* A wait that has not ended has no count yet, and is one event. */
		if (count > 0)
			weight = MAX(weight, scale * size / count);
		else if (!noise->is_periodic)
			weight = MAX(weight, size);
	}
	tally.variance[is_base] = size > 0 ? value * value * MIN(weight / size, 1) : value * scale;
	return tally;
}

/* The mean weight of a side's samples. A side with none would have had the other's events. */
static double mean_weight(const struct noise *noise, const struct tally *tally, int side)
{
	double coarser = MAX(noise->weights[side], 1) / MAX(noise->weights[!side], 1);

	if (tally->value[side])
		return tally->variance[side] / (double)tally->value[side];
	return tally->variance[!side] / (double)tally->value[!side] * MAX(coarser, 1) *
	       (side == BASE ? noise->scale : 1 / noise->scale);
}

/*
 * Each side's own variance is too small if it has few samples: a short base with none would seem
 * exact. If the sides do not differ, their pooled mean is the better estimate, and gives each value
 * the other side's weight. The larger of the two variances is safe whichever side is short.
 */
double noise_error(const struct noise *noise, const struct tally *tally)
{
	double pooled = 0;

	if (!tally->value[NEW] && !tally->value[BASE])
		return 0;
	for (int side = 0; side < SIDES; side++)
		pooled += (double)tally->value[side] * mean_weight(noise, tally, !side);
	return sqrt(MAX(pooled, tally->variance[NEW] + tally->variance[BASE]));
}

/* Bonferroni's correction. */
double noise_critical_value(size_t comparisons)
{
	return normal_critical_value((1 - NOISE_CONFIDENCE) / (double)MAX(comparisons, 1));
}

/* The spread between runs includes their sampling noise, so the two are not added. */
double noise_of_total(const struct noise *noise, const struct tally *total)
{
	double sampling = noise_critical_value(1) * noise_error(noise, total), squares = 0;
	uint64_t runs = noise->runs[NEW] + noise->runs[BASE];

	if (!noise->runs[NEW] || !noise->runs[BASE] || runs <= SIDES)
		return sampling;
	for (int side = 0; side < SIDES; side++)
		squares += pow((double)total->value[side], 2) / (double)noise->runs[side];
	return MAX(sampling, student_critical_value(1 - NOISE_CONFIDENCE, runs - SIDES) *
				     noise->spread * sqrt(squares));
}
