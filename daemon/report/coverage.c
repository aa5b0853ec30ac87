// SPDX-License-Identifier: Apache-2.0
#include "report/coverage.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/parse.h"
#include "base/text.h"

/* Stored files hold these comments, the marks, so their wording must not change. */
#define MARK_RUNS "runs of a command to its end: "
#define MARK_WINDOW "a window of time"
#define MARK_TREE_WINDOW MARK_WINDOW " in one process tree"
#define MARK_TIME "covers "
#define TIME_SEPARATOR " to "

#define KERNEL_SERVICE "kernel"
#define TIMER_SLACK_NS (2 * NS_PER_MS)
#define RUNS_MAX UINT32_MAX

/* Returns what follows @prefix in the first comment that has it, or NULL. */
static const char *find_comment(const Pprof__Profile *message, const char *prefix)
{
	for (size_t i = 0; i < message->n_comment; i++) {
		const char *comment = message->string_table[message->comment[i]];

		if (starts_with(comment, prefix))
			return comment + strlen(prefix);
	}
	return NULL;
}

static const char *find_label(const Pprof__Profile *message, const Pprof__Sample *sample,
			      const char *key)
{
	for (size_t i = 0; i < sample->n_label; i++) {
		if (!strcmp(message->string_table[sample->label[i]->key], key))
			return message->string_table[sample->label[i]->str];
	}
	return NULL;
}

bool coverage_has_services(const Pprof__Profile *message)
{
	if (find_comment(message, MARK_RUNS) || find_comment(message, MARK_TREE_WINDOW))
		return false;
	for (size_t i = 0; i < message->n_sample; i++) {
		const Pprof__Sample *sample = message->sample[i];
		const char *service = find_label(message, sample, PROFILE_LABEL_SERVICE);
		const char *process = find_label(message, sample, PROFILE_LABEL_PROCESS);

		if (service &&
		    (process ? strcmp(service, process) != 0 : !strcmp(service, KERNEL_SERVICE)))
			return true;
	}
	return false;
}

/*
 * Infers the runs in a file with no mark, as release 0.1.0 wrote. A duration just past a whole
 * second was timed by -d, and so is a window. Otherwise each comment of statistics is one run.
 * Another profiler's file has no such comment, and so counts as a window, as most are.
 */
static uint64_t infer_runs(const Pprof__Profile *message)
{
	uint64_t duration = message->duration_nanos, runs = 0;

	if (duration >= NS_PER_SEC && duration % NS_PER_SEC < TIMER_SLACK_NS)
		return 0;
	for (size_t i = 0; i < message->n_comment; i++)
		runs += starts_with(message->string_table[message->comment[i]], COVERAGE_STATS);
	return runs;
}

static uint64_t read_end(const Pprof__Profile *message)
{
	const char *end = strstr(find_comment(message, MARK_TIME) ?: "", TIME_SEPARATOR);
	struct error ignored;
	uint64_t ns;

	if (end && !parse_moment("", end + strlen(TIME_SEPARATOR), &ns, &ignored))
		return ns;
	return (uint64_t)message->time_nanos + (uint64_t)message->duration_nanos;
}

struct coverage coverage_of(const Pprof__Profile *message)
{
	const char *runs = find_comment(message, MARK_RUNS);
	struct coverage coverage = { .one_tree = runs || find_comment(message, MARK_TREE_WINDOW) };

	coverage_extend(&coverage, message->time_nanos, read_end(message));
	coverage.assumed =
		!runs && !find_comment(message, MARK_WINDOW) && !coverage_has_services(message);
	if (runs)
		coverage.runs = MIN(strtoull(runs, NULL, 10), RUNS_MAX);
	else if (coverage.assumed)
		coverage.runs = infer_runs(message);
	return coverage;
}

void coverage_extend(struct coverage *coverage, uint64_t start_ns, uint64_t end_ns)
{
	if (!start_ns)
		return;
	coverage->start_ns = MIN(coverage->start_ns ?: start_ns, start_ns);
	coverage->end_ns = MAX(coverage->end_ns, end_ns);
}

void coverage_add(struct coverage *sum, const struct coverage *more)
{
	coverage_extend(sum, more->start_ns, more->end_ns);
	sum->runs = sum->runs && more->runs ? sum->runs + more->runs : 0;
	sum->one_tree &= more->one_tree;
	sum->assumed |= more->assumed;
}

int coverage_format_moment(char *text, size_t size, uint64_t ns)
{
	uint64_t ms = (ns + NS_PER_MS / 2) / NS_PER_MS;
	time_t seconds = (time_t)(ms / 1000);
	struct tm parts;
	size_t used = strftime(text, size, "%FT%T", gmtime_r(&seconds, &parts));

	return (int)used + snprintf(text + used, size - used, ".%03dZ", (int)(ms % 1000));
}

const char *coverage_format(const struct coverage *coverage, char text[COVERAGE_TEXT_SIZE])
{
	size_t used = coverage_format_moment(text, COVERAGE_TEXT_SIZE, coverage->start_ns);

	used += snprintf(text + used, COVERAGE_TEXT_SIZE - used, TIME_SEPARATOR);
	coverage_format_moment(text + used, COVERAGE_TEXT_SIZE - used, coverage->end_ns);
	return text;
}

void coverage_mark(struct profile *profile, const struct coverage *coverage)
{
	const Pprof__Profile *message = profile_tables(profile);
	char text[COVERAGE_TEXT_SIZE];

	/* If the files had gaps or overlaps, start plus duration is not the end, so record it. */
	if (coverage->end_ns && coverage->end_ns != coverage->start_ns + message->duration_nanos)
		profile_add_commentf(profile, MARK_TIME "%s", coverage_format(coverage, text));
	if (coverage->assumed)
		return;
	if (coverage->runs)
		profile_add_commentf(profile, MARK_RUNS "%" PRIu64, coverage->runs);
	else
		profile_add_comment(profile, coverage->one_tree ? MARK_TREE_WINDOW : MARK_WINDOW);
}

bool coverage_is_mark(const char *comment)
{
	return starts_with(comment, MARK_RUNS) || starts_with(comment, MARK_WINDOW) ||
	       starts_with(comment, MARK_TIME);
}

static void add_note(struct coverage_notes *notes, const char *prefix, const char *rest)
{
	char *line;

	if (!rest)
		return;
	line = xasprintf("%s%s", prefix, rest);
	text_printable(notes->lines[notes->count++], COVERAGE_TEXT_SIZE, line);
	free(line);
}

struct coverage_notes coverage_notes(const Pprof__Profile *message)
{
	struct coverage_notes notes = { .count = 0 };
	struct coverage time = { 0 };
	char text[COVERAGE_TEXT_SIZE];

	coverage_extend(&time, message->time_nanos, read_end(message));
	add_note(&notes, MARK_TIME, time.start_ns ? coverage_format(&time, text) : NULL);
	add_note(&notes, COVERAGE_BASE, find_comment(message, COVERAGE_BASE));
	add_note(&notes, COVERAGE_COMPARED, find_comment(message, COVERAGE_COMPARED));
	return notes;
}
