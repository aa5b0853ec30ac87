/* SPDX-License-Identifier: Apache-2.0 */
/* Delivers samples and side-band events in time order, from the module or perf. Drain thread. */
#pragma once

#include <sys/types.h>
#include <uapi/pyroprof.h>

#include "base/cpus.h"
#include "base/log.h"
#include "base/procfs.h"
#include "model/event.h"
#include "model/event_spec.h"

#define SOURCE_DEFAULT_HZ 99
#define SOURCE_DEFAULT_STACK_SIZE (256 * KIB)

/* The valid range of each setting, as an initializer for struct range. */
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
	SCOPE_TREE, /* @pid, @more_pids and their descendants */
	SCOPE_CGROUP,
};

struct source_config {
	const char *name; /* "auto", or a backend's name */
	enum scope scope;
	pid_t pid;
	pid_list more_pids; /* borrowed; none is @pid or is listed twice */
	const char *cgroup_path;
	int cgroup_fd;
	uint64_t period_ns;
	size_t stack_size;
	size_t ring_size; /* for each CPU; 0 to suit the rate */
	struct cpus left_out; /* these CPUs give side-band events, but no samples */
	type_set types;
	struct event_list events; /* those whose types are in @types are sampled */
	bool ticks_by_cycles; /* a counter of cycles takes the timer's place */
	bool refused_event; /* set by a backend that works, but failed for one event */
	bool one_off; /* for `record`: a missing type is an error; heap blocks outlast an exit */
	bool native_only; /* no interpreter frames, and no JIT frames */
	bool selective; /* a cgroup's stacks are not read until the relabel rules keep it */
};

/* The types that slow what they watch, and so apply only to the processes chosen for them. */
static inline type_set types_with_uprobes(const struct source_config *config)
{
	return TYPE_BIT(TYPE_HEAP) | event_list_types(&config->events, KINDS_IN_USER);
}

enum loss_cause {
	LOSS_RING_FULL,
	LOSS_BAD_TAIL,
	LOSS_NESTED,
	LOSS_UNSAMPLED, /* CPU time that perf counted, and gave no sample of */
	LOSS_STUCK, /* counted by the collector, and by no source */
	LOSS_CAUSES
};

/* One profile type's losses since the source was opened. TYPE_CPU also has the general ones. */
struct losses {
	uint64_t samples[LOSS_CAUSES];
	uint64_t weight;
	uint64_t cpu_failures;
	uint64_t cgroup_misses;
	uint64_t throttles;
	uint64_t table_misses; /* waits, blocks and frees that the module had no room for */
};

struct source;

/* These append what is in scope now: for a cgroup every process, since any may join. Any thread. */
void scope_list(const struct source_config *config, pid_list *pids);
void scope_list_threads(const struct source_config *config, pid_list *tids);

/* Whether the scope is SCOPE_TREE, and every process that it names has ended. */
bool scope_has_ended(const struct source_config *config);

/* Appends the threads in and below the cgroup at @name, which is relative to @parent. */
void scope_list_cgroup(int parent, const char *name, pid_list *tids);

/* Starts sampling. "auto" takes the first source that opens, and warns of those that did not. */
struct source *source_open(const struct source_config *config, struct error *error);
void source_close(struct source *source);

/* Changes the sampling period in place. Returns false if the backend cannot. */
bool source_set_period(struct source *source, uint64_t period_ns);

const char *source_name(const struct source *source);

/* Why "auto" went without the module. The text is empty if it did not. */
const struct error *source_fallback(const struct source *source);

/* The config in effect: its types are only those that the backend samples. */
const struct source_config *source_configuration(const struct source *source);

/* The host's CPUs that are not sampled, as a list such as "2-3"; or NULL. */
const char *source_left_out(const struct source *source);

/* The module's session, or NULL for another backend. */
struct control *source_control(struct source *source);

/* Readable when a drain is due. Samples below the watermark wait for the caller's own timeout. */
int source_fd(const struct source *source);

/* Calls @handler for every event up to now, oldest first. */
void source_drain(struct source *source, event_handler *handler, void *context);

/* The same, but leaves the events after @until for the next drain, unless there is side-band. */
void source_drain_until(struct source *source, uint64_t until, event_handler *handler,
			void *context);
bool source_has_sideband(const struct source *source);

/* Stops sampling. The samples already taken stay in the rings for a last drain. */
void source_stop(struct source *source);

/* Call it every second or so. Returns how many events it has just paused for passing @budget. */
uint64_t source_check_events(struct source *source, uint64_t budget);

/* What a profile of @type that began at @since is missing, or NULL. */
const char *source_note(const struct source *source, enum profile_type type, uint64_t since);

struct losses source_losses(struct source *source, enum profile_type type);
uint64_t losses_total(const struct losses *losses);

/* Returns @periods less @accounted, or 0 if the difference is small enough to be noise. */
uint64_t losses_unsampled(uint64_t periods, uint64_t accounted);

/* @sign is 1 or -1. */
void losses_add(struct losses *sum, const struct losses *losses, int sign);
