/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The cgroups that have been sampled, and their meta labels. Nothing here waits: metadata is
 * requested from a helper, and arrives with a later pool_run(). Drain thread.
 */
#pragma once

#include "base/table.h"
#include "binary/helper_pool.h"
#include "source/control.h"
#include "target/settings.h"

struct lookup {
	struct cgroup *cgroup;
	packed_pairs meta;
	bool busy, answered;
};

struct cgroup {
	uint64_t id; /* the module's id for it; 0 if it was found through /proc */
	char *path;
	bool needs_proc; /* a v1 hierarchy that the module cannot see may say more, so ask /proc */
	uint64_t version; /* changes with its meta labels, and with the settings */
	struct pyroprof_cgroup_state state; /* as of the last cgroups_poll() */
	uint64_t sampled_at; /* when the module last sampled or skipped it */

	/* These belong to the caller. A cgroup with no users is freed by the sweep. */
	unsigned int users;
	uint64_t relabeled_version, sent_at;
	uint32_t divisor;
	type_set types;

	/* Private. */
	struct cgroups *cgroups;
	packed_pairs path_meta;
	struct lookup container, pod;
	uint64_t retry_at, retry_pause, pod_signature, seen_at;
};

struct cgroups {
	struct pool *pool;
	struct control *control; /* NULL without the module */
	const struct targeting *settings;
	struct table by_id, by_path;
	uint64_t last_version;
	bool has_named_hierarchy;
};

void cgroups_init(struct cgroups *cgroups, struct pool *pool);
void cgroups_free(struct cgroups *cgroups);

/* Call this before any lookup. Every cgroup gets a new version. */
void cgroups_configure(struct cgroups *cgroups, const struct targeting *settings,
		       struct control *control);

/* The cgroup of a sample, or NULL if the module does not hold it. */
struct cgroup *cgroups_by_id(struct cgroups *cgroups, uint64_t id, uint64_t time);

/* The cgroup that /proc gives for a process now, or NULL. */
struct cgroup *cgroups_by_process(struct cgroups *cgroups, pid_t pid);

/* Whether the cgroup's first metadata is still expected. */
bool cgroup_is_pending(const struct cgroup *cgroup);

/* Adds the cgroup's meta labels to @meta. The strings are valid until the next pool_run(). */
void cgroup_meta_labels(const struct cgroup *cgroup, pair_list *meta);

/* Asks again for metadata that was missing, or has changed. */
void cgroups_refresh(struct cgroups *cgroups, uint64_t now);

/* Reads each cgroup's state from the module. */
void cgroups_poll(struct cgroups *cgroups);

/* Frees the cgroups with no users, and has the module forget those and the removed ones. */
void cgroups_sweep(struct cgroups *cgroups, uint64_t now);
