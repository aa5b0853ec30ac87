/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The cgroups that have been sampled, and what is known of each. Nothing here waits: metadata is
 * asked for, and comes with a later pool_run(). Drain thread.
 */
#pragma once

#include "base/table.h"
#include "binary/helper_pool.h"
#include "source/control.h"
#include "target/settings.h"

struct lookup {
	struct cgroup *group;
	packed_pairs meta;
	bool busy, answered;
};

struct cgroup {
	uint64_t id; /* the module's; 0 for one that /proc named */
	char *path;
	bool vague; /* a hierarchy that the module cannot see may say more of its processes */
	uint64_t version; /* changes with its facts, and with the settings */
	struct pyroprof_cgroup_state state; /* as of the last cgroups_poll() */
	uint64_t sampled_at; /* or skipped */

	/* The caller's. One with no users is freed. */
	unsigned int users;
	uint64_t relabeled_version, told_at;
	uint32_t divisor;
	type_set types;

	/* Private. */
	struct cgroups *groups;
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

void cgroups_init(struct cgroups *groups, struct pool *pool);
void cgroups_free(struct cgroups *groups);

/* Comes before any other call. Every group gets a new version. */
void cgroups_configure(struct cgroups *groups, const struct targeting *settings,
		       struct control *control);

/* The cgroup of a sample, or NULL if the module does not hold it. */
struct cgroup *cgroups_by_id(struct cgroups *groups, uint64_t id, uint64_t time);

/* The cgroup that /proc gives for a process now, or NULL. */
struct cgroup *cgroups_by_process(struct cgroups *groups, pid_t pid);

/* Whether its first metadata is on its way. */
bool cgroup_is_pending(const struct cgroup *group);

/* The texts last until the next pool_run(). */
void cgroup_meta_labels(const struct cgroup *group, pair_list *meta);

/* Asks again for metadata that was missing, or has changed. */
void cgroups_refresh(struct cgroups *groups, uint64_t now);

/* Reads each one's state from the module. */
void cgroups_poll(struct cgroups *groups);

/* Frees those with no users, and has the module forget those and the removed ones. */
void cgroups_sweep(struct cgroups *groups, uint64_t now);
