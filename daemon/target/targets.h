/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Whose each sample is, and whether it is wanted. A target is the processes of one name in one
 * cgroup; or one process, or its threads of one name, where a rule or the source needs that. Drain
 * thread.
 */
#pragma once

#include <jansson.h>
#include <sys/utsname.h>

#include "process/processes.h"
#include "target/cgroups.h"
#include "target/relabel_result.h"
#include "target/series.h"

struct target {
	struct target_key {
		uint64_t cgroup;
		uint64_t process; /* its serial, or 0 */
		char comm[COMM_SIZE], program[COMM_SIZE];
		char thread[COMM_SIZE]; /* only if a rule reads it */
		uint32_t kernel_thread;
		uint32_t process_meta; /* which are read */
	} key;
	struct cgroup *group; /* or NULL */
	packed_pairs meta; /* its process's */
	struct meta_read *unread; /* or NULL, once all of @meta have come */
	struct relabel_result relabeled;
	uint64_t relabeled_version, located_at, used_at, samples;
	unsigned int holders; /* waiting samples and watched heaps that point to it */
	bool overflowed;
};

struct targets {
	packed_pairs lost_labels, overflow_labels;

	/* Private. */
	struct proc_reader *reader;
	struct relabel_context relabel_context;
	struct utsname system;
	struct cgroups groups;
	struct series_cap series;
	struct table by_key;
	unsigned int process_meta, dice;
	uint64_t swept_at;
	bool by_thread, told_of_overflow, told_of_requests;
};

void targets_init(struct targets *targets, struct pool *pool, struct proc_reader *reader);
void targets_free(struct targets *targets);

/* Comes before any other call. It borrows @settings and @source until the next. */
void targets_configure(struct targets *targets, const struct targeting *settings,
		       struct source *source);

/* The result lasts until the next tick, or for as long as it has holders. */
struct target *targets_find(struct targets *targets, const struct event *event,
			    const struct process *process, const struct owner *owner);

/* For a sample that is not counted: the module holds its cgroup until it is told otherwise. */
void targets_notice(struct targets *targets, const struct event *event);

/* Whether it is worth waiting for its labels. */
bool target_is_pending(const struct target *target);

/*
 * Whether its last ruling found its process stuck, with facts unread that a rule needs. That rule
 * might drop it, so it is treated as dropped until they come.
 */
static inline bool target_is_withheld(const struct target *target)
{
	return target->unread;
}

/* Returns what @sample is to weigh, or 0 if it is to be left out. Once for each sample. */
uint64_t targets_admit(struct targets *targets, struct target *target, const struct sample *sample);

/* The labels for a sample that was admitted. Past the cap on series, it folds @owner. */
const packed_pairs *targets_label(struct targets *targets, struct target *target,
				  struct owner *owner, bool *overflowed);

/* Whether the cap has room for @labels, which have a request's among them. They end up unchanged.
 */
bool targets_admit_request(struct targets *targets, packed_pairs *labels, const struct owner *owner,
			   uint64_t time);

/* About once a second. */
void targets_tick(struct targets *targets, uint64_t now);

/* Brings @target's ruling up to date. */
void targets_relabel(struct targets *targets, struct target *target);

/* Adds to @meta. Returns the name of its service, should nothing else give one. */
const char *target_meta_labels(const struct target *target, pair_list *meta);

/* listing.c: what `status --targets --json` prints. */
json_t *targets_list(struct targets *targets);

/* For qsort() of pointers to targets: by cgroup, and then by name. */
int targets_compare(const void *left, const void *right);
