/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One kind of perf event, opened on each CPU and on every task of a scope, with a ring for each
 * CPU. Drain thread.
 */
#pragma once

#include <linux/perf_event.h>

#include "base/reader.h"
#include "source/source.h"
#include "source/streams.h"

struct perf_set {
	/* Set by the caller. The pid, tid and time are added to every record's format. */
	struct perf_event_attr attr;
	size_t ring_size;
	size_t gap_below;
	bool on_every_cpu; /* also on CPUs that are left out, with wake-ups kept rare there */
	bool (*decode)(struct perf_set *set, const struct perf_event_header *header,
		       struct reader body, struct event *event);
	enum profile_type type; /* of its samples */
	struct pyroprof_operand field; /* of a tracepoint, to weigh them by */
	uint64_t lost, throttles;

	struct source_config config;
	struct streams *streams;
	VEC(struct perf_cpu) cpus;
	uint64_t cpu_failures;
	bool ring_refused;
};

/* Returns 0 or a negative errno. After a failure the set may be changed and started again. */
int perf_set_start(struct perf_set *set, const struct source_config *config,
		   struct streams *streams);

/* Turns what perf_set_start() returned into a cause and a remedy. Returns -1. */
int perf_set_explain(const struct perf_set *set, int result, struct error *error);

/*
 * Replaces perf_set_start() for a set whose tasks are attached later. The caller must also have set
 * @config and @streams. Returns 0 or a negative errno, after which it may be tried again.
 */
int perf_set_map_rings(struct perf_set *set);

/* Opens events on @task that write to the set's rings. Returns whether any could be opened. */
bool perf_set_attach(struct perf_set *set, pid_t task);

/* Closes the attached events, with every copy that was inherited. The rings stay mapped. */
void perf_set_detach(struct perf_set *set);

void perf_set_cpu_online(struct perf_set *set, unsigned int cpu);
void perf_set_stop(struct perf_set *set);
void perf_set_resume(struct perf_set *set);

struct perf_counts {
	uint64_t value; /* includes the tasks that inherited the events */
	uint64_t lost; /* 0 without PERF_FORMAT_LOST */
	unsigned int cpus,
		displaced_cpus; /* on which a pinned event has its counter, and has not */
};

struct perf_counts perf_set_read(struct perf_set *set);

/* Frees @set too. */
void perf_set_close(struct perf_set *set);

int perf_event_open(struct perf_event_attr *attr, pid_t pid, int cpu, unsigned long flags);
