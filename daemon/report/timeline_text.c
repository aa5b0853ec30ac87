// SPDX-License-Identifier: Apache-2.0
/* Writes a timeline for a terminal. The answer comes last, where a long report leaves the eye. */
#include <ctype.h>
#include <inttypes.h>
#include <math.h>
#include <time.h>

#include "pprof/value.h"
#include "report/timeline_chart.h"

#define COLUMN_WIDTH_MAX 40 /* a longer cell is not cut, but pushes the rest of its row along */
#define EXACT_SECONDS 30 /* a shorter time is given with its fractions of a second */
#define MAIN_SHARE 0.5
#define OWN_SERVICE "pyroprof"
#define PLAIN_IN_SHELL "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ" DIGITS "_-+=.,/:@"

enum spike_column {
	COLUMN_NUMBER,
	COLUMN_START,
	COLUMN_LENGTH,
	COLUMN_EXTRA,
	COLUMN_PEAK,
	COLUMN_USUAL,
	COLUMN_GROUP, /* from here on, cells are names, and are aligned on the left */
	COLUMN_FUNCTION,
	COLUMN_UNDER,
	COLUMNS,
};

struct row {
	const char *cells[COLUMNS];
};

static const char *moment(struct words *words, uint64_t second)
{
	return words_time(words, words->has_dates ? "%F %T" : "%T", second);
}

/* The chart is widened to whole seconds, but the heading gives the time that was profiled. */
static void print_time(FILE *out, struct words *words, double covered)
{
	const struct time_range exact = words->timeline->state->exact_time;
	struct time_range range = words->timeline->range;
	char text[VALUE_TEXT_SIZE], start[sizeof(".000")] = "", end[sizeof(".000")] = "";

	if (exact.since < range.until && exact.until > range.since) {
		range.since = MAX(range.since, exact.since);
		range.until = MIN(range.until, exact.until);
	}
	if (range.until - range.since < EXACT_SECONDS * NS_PER_SEC &&
	    (range.since % NS_PER_SEC || range.until % NS_PER_SEC)) {
		fputs(value_format(llround(covered * NS_PER_SEC), "nanoseconds", text), out);
		snprintf(start, sizeof(start), ".%03u",
			 (unsigned int)(range.since / NS_PER_MS % 1000));
		snprintf(end, sizeof(end), ".%03u", (unsigned int)(range.until / NS_PER_MS % 1000));
	} else {
		fputs(words_duration(words, llround(covered)), out);
		range.since += NS_PER_SEC / 2;
		range.until += NS_PER_SEC / 2;
	}
	fprintf(out, "\nCovers %s%s to %s%s %s\n",
		words_time(words, "%F %T", range.since / NS_PER_SEC), start,
		moment(words, range.until / NS_PER_SEC), end,
		words_time(words, "%Z", range.until / NS_PER_SEC));
}

static void print_heading(FILE *out, struct words *words, const struct summary_table *table)
{
	const struct timeline *timeline = words->timeline;

	if (timeline->options->title)
		fprintf(out, "%s\n", words_format(words, "%s", timeline->options->title));
	fprintf(out, "%s %s: %s in ", timeline->state->is_gauge ? "Mean" : "Total",
		words_format(words, "%s", timeline->state->sample_type),
		words_amount(words, table->all.total));
	print_time(out, words, table->covered_total);
	if (table->coarse_share >= 0.005)
		fprintf(out, "%.0f%% of it is placed only to its file's interval, of up to %s\n",
			100 * table->coarse_share,
			words_duration(words, llround(table->coarse_seconds)));
	vec_for_each(note, &timeline->notes)
		fprintf(out, "%c%s\n", toupper(**note), *note + 1);
}

static const char *function_name(struct words *words, const struct spike_function *function)
{
	if (!function->line || !*function->source)
		return function->name ?: "";
	return words_format(words, "%s at %s:%" PRIu32, function->name, basename(function->source),
			    function->line);
}

static struct row spike_row(struct words *words, const struct spike *spike)
{
	struct row row = { {
		words_format(words, "%td", spike - words->timeline->spikes.at + 1),
		words_format(words, "%s%s", spike->is_coarse ? "~" : "",
			     moment(words, spike->start)),
		words_duration(words, spike->end - spike->start),
		words_amount(words, spike->extra),
		words_rate(words, spike->peak),
		words_rate(words, spike->usual),
		words_group(words, spike->group),
		"-",
		function_name(words, &spike->under),
	} };

	if (spike->function.name)
		row.cells[COLUMN_FUNCTION] =
			words_format(words, "%s (%.0f%%)", function_name(words, &spike->function),
				     100 * MAX(spike->function.share, 0));
	return row;
}

static void print_row(FILE *out, const struct row *row, const int *widths)
{
	size_t last = *row->cells[COLUMN_UNDER] ? COLUMN_UNDER : COLUMN_FUNCTION;

	for (size_t i = 0; i < last; i++) {
		int padding = MAX(widths[i] - words_width(row->cells[i]), 0);

		fprintf(out, "%*s%s%*s  ", i < COLUMN_GROUP ? padding : 0, "", row->cells[i],
			i < COLUMN_GROUP ? 0 : padding, "");
	}
	fprintf(out, "%s\n", row->cells[last]);
}

static void print_spikes(FILE *out, struct words *words)
{
	VEC(struct row) rows = { 0 };
	int widths[COLUMNS] = { 0 };

	vec_push(&rows, { { "#", "START", "FOR", "EXTRA", "PEAK", "USUAL", words_keys(words),
			    "FUNCTION", "" } });
	vec_for_each(spike, &words->timeline->spikes) {
		vec_push(&rows, spike_row(words, spike));
		if (spike->under.name)
			rows.at->cells[COLUMN_UNDER] = "UNDER";
	}
	vec_for_each(row, &rows) {
		for (size_t i = 0; i < COLUMNS; i++)
			widths[i] =
				MAX(widths[i], MIN(words_width(row->cells[i]), COLUMN_WIDTH_MAX));
	}
	fputs("\nLargest spikes\n", out);
	vec_for_each(row, &rows)
		print_row(out, row, widths);
	vec_free(&rows);
}

/* Work that is spread over many functions is better named by their caller. */
static void print_answer(FILE *out, struct words *words, const struct spike *spike)
{
	const struct summary_state *state = words->timeline->state;
	bool is_spread = spike->function.share < MAIN_SHARE && spike->under.name;
	const struct spike_function *function = is_spread ? &spike->under : &spike->function;
	const char *amount = words_amount(words, function->name ? function->value : spike->total);

	if (spike->is_coarse)
		fprintf(out, "Between %s and %s, ", moment(words, spike->start),
			moment(words, spike->end));
	else
		fprintf(out, "At %s, ", moment(words, spike->start));
	fputs(spike->group == SPIKE_ALL ? "all together" : words_group(words, spike->group), out);
	if (value_unit_ns(state->unit))
		fprintf(out, " spent %s", amount);
	else
		fprintf(out, " had %s of %s", amount,
			words_format(words, "%s", state->sample_type));
	if (function->name)
		fprintf(out, " %s %s", is_spread ? "under" : "in", function_name(words, function));
	fputs(".\n", out);
}

/* The user may paste this into a root shell. A label that does not print as it is, is left out. */
static void print_label_option(FILE *out, struct words *words, const char *key, const char *value)
{
	const char *label = words_format(words, "%s=%s", key, value);

	if (!*value || strpbrk(key, "=~!") || !starts_with(label, key) ||
	    strcmp(label + strlen(key) + 1, value) != 0 || strpbrk(label, "'\\"))
		return;
	fprintf(out, label[strspn(label, PLAIN_IN_SHELL)] ? " --label '%s'" : " --label %s", label);
}

/* A bare time means today. Any other gets its zone, since an hour may come twice. */
static const char *option_time(struct words *words, uint64_t second)
{
	const char *today = words_time(words, "%F %z", time(NULL));
	bool is_today = !strcmp(today, words_time(words, "%F %z", second)) &&
			!strcmp(words_time(words, "%z", second - 86400),
				words_time(words, "%z", second + 86400));

	return words_time(words, is_today ? "%T" : "%FT%T%z", second);
}

static void print_next_step(FILE *out, struct words *words, const struct spike *spike)
{
	const struct timeline *timeline = words->timeline;

	fprintf(out, "For its table, replace --timeline with: --since %s --until %s",
		option_time(words, spike->start), option_time(words, spike->end));
	for (size_t i = 0; spike->group != SPIKE_ALL && i < timeline->state->keys; i++)
		print_label_option(out, words, summary_key(timeline->summary, i),
				   summary_label(timeline->summary, spike->group, i));
	fputc('\n', out);
}

static bool is_own(const struct timeline *timeline, const struct spike *spike)
{
	return spike->group != SPIKE_ALL &&
	       !strcmp(summary_key(timeline->summary, 0), PROFILE_LABEL_SERVICE) &&
	       !strcmp(summary_label(timeline->summary, spike->group, 0), OWN_SERVICE);
}

/* The profiler has spikes as it starts and as it meets programs, but is seldom what was asked. */
static void print_answers(FILE *out, struct words *words)
{
	const spike_list *spikes = &words->timeline->spikes;
	const struct spike *spike = spikes->at;

	fputc('\n', out);
	print_answer(out, words, spike);
	while (spike < spikes->at + spikes->len && is_own(words->timeline, spike))
		spike++;
	if (spike == spikes->at + spikes->len)
		spike = spikes->at;
	if (spike != spikes->at)
		print_answer(out, words, spike);
	print_next_step(out, words, spike);
}

static void print_findings(FILE *out, struct words *words, const struct summary_table *table)
{
	const spike_list *spikes = &words->timeline->spikes;

	if (spikes->len) {
		print_spikes(out, words);
		print_answers(out, words);
	} else if (table->covered_total < SPIKE_SECONDS_MIN + 2) {
		fputs("\nThe time is too short to tell a spike from the usual level.\n", out);
	} else {
		fputs("\nNo spikes: nothing rose far above its usual level.\n", out);
	}
}

void timeline_write(FILE *out, const struct timeline *timeline)
{
	struct words words = { .timeline = timeline };
	struct summary_table table;

	tzset();
	chart_table(&words, &table);
	words.has_dates = strcmp(words_time(&words, "%F", table.start),
				 words_time(&words, "%F", table.end)) != 0;
	print_heading(out, &words, &table);
	if (table.all.total > 0) {
		chart_write(out, &words, &table);
		print_findings(out, &words, &table);
	} else {
		fputs("There are no samples in that time.\n", out);
	}
	summary_table_free(&table);
	arena_free(&words.arena);
}
