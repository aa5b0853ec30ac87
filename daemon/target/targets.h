/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Finds each sample's target, and decides whether the sample is wanted. A target is the processes
 * of one name in one cgroup. Where a rule or the source needs that, it is one process, or that
 * process's threads of one name. Drain thread.
 */
#pragma once

#include <jansson.h>
#include <sys/utsname.h>

#include "process/processes.h"
#include "target/cgroups.h"
#include "target/relabel_result.h"
#include "target/series.h"

/* The labels that most of a target's samples have, so that they are not put together each time. */
struct usual_labels {
	uint64_t id; /* never used for other labels; 0 until they are first needed */
	char executable[EXECUTABLE_SIZE];
	packed_pairs labels;
};

struct target {
	struct target_key {
		uint64_t cgroup;
		uint64_t process; /* its serial, or 0 */
		char comm[COMM_SIZE], program[COMM_SIZE];
		char thread[COMM_SIZE]; /* only if a rule reads it */
		uint32_t kernel_thread;
		uint32_t process_meta; /* from process_meta_wanted() */
	} key;
	struct cgroup *cgroup; /* or NULL */
	packed_pairs meta; /* its process's meta labels */
	struct meta_read *unread; /* the pending read of @meta, or NULL */
	struct relabel_result relabeled;
	struct usual_labels usual;
	uint64_t admitted_until; /* until then, its series need not be looked up under the cap */
	uint64_t relabeled_version, located_at, used_at, samples;
	unsigned int holders; /* deferred samples and watched processes that point to it */
	bool overflowed;
};

struct targets {
	packed_pairs lost_labels, overflow_labels;

	/* Private. */
	struct proc_reader *reader;
	struct relabel_context relabel_context;
	struct utsname system;
	struct cgroups cgroups;
	struct series_cap series;
	struct table by_key;
	unsigned int process_meta, random_seed;
	uint64_t swept_at, last_labels_id;
	bool by_thread, warned_of_overflow, warned_of_requests;
};

void targets_init(struct targets *targets, struct pool *pool, struct proc_reader *reader);
void targets_free(struct targets *targets);

/* Call this before any lookup. Borrows @settings and @source until it is called again. */
void targets_configure(struct targets *targets, const struct targeting *settings,
		       struct source *source);

/* Points *@holder at @target in place of its old one. Either may be NULL. */
static inline void target_hold(struct target **holder, struct target *target)
{
	if (*holder)
		(*holder)->holders--;
	if (target)
		target->holders++;
	*holder = target;
}

/* The result is valid until the next targets_tick(), or for as long as it has holders. */
struct target *targets_find(struct targets *targets, const struct event *event,
			    const struct process *process, const struct owner *owner);

/* Records the cgroup of a discarded sample, so that the sweep later frees it in the module. */
void targets_notice(struct targets *targets, const struct event *event);

/* Whether the target's meta labels are expected soon enough to wait for. */
bool target_is_pending(const struct target *target);

/*
 * Whether a rule needs meta labels that could not be read yet, because the process is stuck. That
 * rule might drop the target, so it is treated as dropped until they arrive.
 */
static inline bool target_is_withheld(const struct target *target)
{
	return target->unread;
}

/* Returns the sample's weight, or 0 if it is to be left out. Call it once for each sample. */
uint64_t targets_admit(struct targets *targets, struct target *target, const struct sample *sample);

/* The labels for an admitted sample. Past the cap on series, @owner's names are replaced. */
const packed_pairs *targets_label(struct targets *targets, struct target *target,
				  struct owner *owner, bool *overflowed);

/* Returns the target's own labels, with that of @executable unless it is empty or a rule hides it.
 */
const struct usual_labels *targets_usual_labels(struct targets *targets, struct target *target,
						const char *executable);

/* Whether the cap has room for @labels, which include request labels. They end up unchanged. */
bool targets_admit_request(struct targets *targets, packed_pairs *labels, const struct owner *owner,
			   uint64_t time);

/* Call this about once a second. */
void targets_tick(struct targets *targets, uint64_t now);

/* Brings @target->relabeled up to date. */
void targets_relabel(struct targets *targets, struct target *target);

/* Adds the target's meta labels to @meta. Returns the service name to use if no label gives one. */
const char *target_meta_labels(const struct target *target, pair_list *meta);

/* Returns what `status --targets --json` prints. */
json_t *targets_list(struct targets *targets);

/* For qsort() of pointers to targets: by cgroup, and then by name. */
int targets_compare(const void *left, const void *right);
