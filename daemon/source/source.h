/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where samples and address-space changes come from, merged by time. It belongs to the drain
 * thread.
 */
#pragma once

#include <sys/types.h>
#include <uapi/pyroprof.h>

#include "base/cpus.h"
#include "base/log.h"
#include "model/event.h"

#define SOURCE_DEFAULT_HZ 99
#define SOURCE_DEFAULT_STACK_SIZE (256 * KIB)

/* The least and the most of each setting. */
#define SOURCE_FREQUENCIES                             \
	{                                              \
		1, NS_PER_SEC / PYROPROF_MIN_PERIOD_NS \
	}
#define SOURCE_STACK_SIZES                   \
	{                                    \
		KIB, PYROPROF_MAX_STACK_SIZE \
	}
#define SOURCE_RING_SIZES                                      \
	{                                                      \
		PYROPROF_MIN_RING_SIZE, PYROPROF_MAX_RING_SIZE \
	}

enum scope {
	SCOPE_HOST,
	SCOPE_COMMAND, /* @pid, which is about to exec, and its descendants */
	SCOPE_TREE, /* @pid and its descendants */
	SCOPE_CGROUP,
};

struct source_config {
	const char *name; /* "auto", or a source's */
	enum scope scope;
	pid_t pid;
	const char *cgroup_path;
	int cgroup_fd;
	uint64_t period_ns;
	size_t stack_size;
	size_t ring_size; /* for each CPU; 0 to suit the rate */
	struct cpus left_out; /* they give side-band, and no samples */
	type_set types;
	bool one_off; /* it fails if it lacks a type, and a heap's blocks outlast their process */
	bool native_only; /* no walkers, and no compiled frames */
	bool selective; /* a cgroup's stacks are not to be read until it has a ruling */
};

enum loss_cause {
	LOSS_RING_FULL,
	LOSS_BAD_TAIL,
	LOSS_NESTED,
	LOSS_UNSAMPLED, /* CPU time that perf counted, and gave no sample of */
	LOSS_STUCK, /* counted by the collector, and by no source */
	LOSS_CAUSES
};

/* Totals of one type since the source was opened. Those of no type go with CPU's. */
struct losses {
	uint64_t samples[LOSS_CAUSES];
	uint64_t weight;
	uint64_t cpu_failures;
	uint64_t cgroup_misses;
	uint64_t throttles;
	uint64_t table_misses; /* waits, blocks and frees that the module had no room for */
};

struct source;

/* Starts sampling. "auto" takes the first source that opens, and warns of those that did not. */
struct source *source_open(const struct source_config *config, struct error *error);
void source_close(struct source *source);

/* Changes the rate and nothing else. Returns false if this source cannot. */
bool source_set_period(struct source *source, uint64_t period_ns);

const char *source_name(const struct source *source);

/* Its types are only those that the source gives. */
const struct source_config *source_configuration(const struct source *source);

/* The list of the host's CPUs that it leaves out, or NULL. */
const char *source_left_out(const struct source *source);

/* The session of the module, or NULL for another source. */
struct control *source_control(struct source *source);

/* Readable when a drain is due. Samples below the watermark wait for the caller's own timeout. */
int source_fd(const struct source *source);

/* Hands over everything that has happened until now. */
void source_drain(struct source *source, event_handler *handler, void *context);

/* Stops sampling. What was taken is left for a last drain. */
void source_stop(struct source *source);

struct losses source_losses(struct source *source, enum profile_type type);
uint64_t losses_total(const struct losses *losses);

/* How many of @periods went unsampled beside @accounted, or 0 if they are too few to tell. */
uint64_t losses_unsampled(uint64_t periods, uint64_t accounted);

/* @sign is 1 or -1. */
void losses_add(struct losses *sum, const struct losses *losses, int sign);
