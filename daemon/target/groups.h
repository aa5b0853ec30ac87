/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The cgroups that have been sampled, and what is known of each. Nothing here waits: metadata is
 * asked for, and comes with a later pool_run(). Drain thread.
 */
#pragma once

#include "base/table.h"
#include "helper/pool.h"
#include "source/control.h"
#include "target/settings.h"

struct lookup {
	struct group *group;
	packed_pairs facts;
	bool busy, answered;
};

struct group {
	uint64_t id; /* the module's; 0 for one that /proc named */
	char *path;
	bool vague; /* a hierarchy that the module cannot see may say more of its processes */
	uint64_t version; /* changes with its facts, and with the settings */
	struct pyroprof_cgroup_state state; /* as of the last groups_poll() */
	uint64_t sampled_at; /* or skipped */

	/* The caller's. One with no users is freed. */
	unsigned int users;
	uint64_t ruled_version, told_at;
	uint32_t stride;
	type_set types;

	/* Private. */
	struct groups *groups;
	packed_pairs layout;
	struct lookup container, pod;
	uint64_t retry_at, retry_pause, pod_stamp, seen_at;
};

struct groups {
	struct pool *pool;
	struct control *control; /* NULL without the module */
	const struct targeting *settings;
	struct table by_id, by_path;
	uint64_t last_version;
	bool has_named_hierarchy;
};

void groups_init(struct groups *groups, struct pool *pool);
void groups_free(struct groups *groups);

/* Comes before any other call. Every group gets a new version. */
void groups_configure(struct groups *groups, const struct targeting *settings,
		      struct control *control);

/* The cgroup of a sample, or NULL if the module does not hold it. */
struct group *groups_by_id(struct groups *groups, uint64_t id, uint64_t time);

/* The cgroup that /proc gives for a process now, or NULL. */
struct group *groups_by_process(struct groups *groups, pid_t pid);

/* Whether its first metadata is on its way. */
bool group_is_pending(const struct group *group);

/* The texts last until the next pool_run(). */
void group_facts(const struct group *group, pair_list *facts);

/* Asks again for metadata that was missing, or has changed. */
void groups_refresh(struct groups *groups, uint64_t now);

/* Reads each one's state from the module. */
void groups_poll(struct groups *groups);

/* Frees those with no users, and has the module forget those and the removed ones. */
void groups_sweep(struct groups *groups, uint64_t now);
