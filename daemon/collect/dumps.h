/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The processes whose runtimes are dumped (lang/dump.h), and when. Profiles are read at the end of
 * each interval, and tasks as often as a share of one CPU allows. Drain thread.
 */
#pragma once

#include "aggregate/interval.h"
#include "lang/dump.h"
#include "target/targets.h"

/* A process, and what its stacks need to become samples. */
struct dumped {
	uint64_t serial;
	struct owner owner;
	char executable[EXECUTABLE_SIZE];
	struct target *target; /* held */
	struct space *space; /* held; as of the last read */
	type_set types; /* that are wanted of it now */
	const char *heap; /* its runtime's */
};

/* @stacks are sums over the @span_ns up to now, or else gauges for the list @gauges_to. */
typedef void dump_handler(void *context, const struct dumped *process,
			  const struct dump_stacks *stacks, uint64_t span_ns,
			  struct interval *gauges_to);

struct dumps {
	/* The owner sets these. */
	struct processes *processes;
	struct targets *targets;
	dump_handler *handler;
	void *context;

	/* Private. */
	const struct source_config *config;
	struct work_queue queue;
	struct table by_serial;
	size_t reads, live_count;
	uint64_t started_at, searched_at, next_at;
	uint64_t closed_at; /* when the end of the interval was asked for, or 0 */
	bool is_searching; /* some process's file or target is yet to be known */
	unsigned int seed;
};

/* For a new source, whose @config it borrows. */
void dumps_restart(struct dumps *dumps, const struct source_config *config);
void dumps_free(struct dumps *dumps);

/* Finds processes, starts the reads that are due, and hands over their sums. It never blocks. */
void dumps_run(struct dumps *dumps);

/* How long the caller may wait before it calls dumps_run(). */
uint64_t dumps_rest_ns(const struct dumps *dumps);

/* Asks for a last read of each process, before the interval ends. */
void dumps_close(struct dumps *dumps);
bool dumps_are_closing(const struct dumps *dumps);

/* Whether some process may have yet to be read for the first time. */
bool dumps_are_starting(const struct dumps *dumps);

/* The types of thread samples that the process's own profiles replace. */
type_set dumps_replaced_types(const struct dumps *dumps, uint64_t serial);

/* Hands over the latest gauges for the intervals in the list @first, and perhaps the notes. */
void dumps_report(struct dumps *dumps, struct interval *first, bool with_notes);

void dumps_mark(const struct dumps *dumps, uint64_t now);
