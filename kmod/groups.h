/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cgroups that a session has sampled, and how often the reader wants each one sampled.
 *
 * The sample path fills empty slots. Once full, only control empties them, under the session's
 * lock. A slot holds its cgroup, so that its path can be had after its tasks and its directory have
 * gone.
 */
#ifndef PYROPROF_GROUPS_H
#define PYROPROF_GROUPS_H

#include <linux/atomic.h>
#include <net/netlink.h>
#include <uapi/pyroprof.h>

struct pp_group {
	atomic64_t id; /* 0 if the slot is empty */
	struct cgroup *cgroup; /* set a moment after @id; only control follows it */
	u32 stride, types;
	atomic64_t copied, skipped;
};

struct pp_groups {
	/* Set while stopped. */
	enum pyroprof_tracking tracking;
	struct pp_group *slots; /* NULL until cgroups are first tracked */
};

/* What the sample path knows of a task's cgroup. It lasts while RCU is held. */
struct pp_membership {
	struct cgroup *cgroup; /* NULL unless cgroups are tracked */
	u64 id;
	u32 stride;
	bool withheld; /* its stacks are not to be read */
};

enum pp_holding {
	PP_HOLDING_AS_BEFORE,
	PP_HOLDING_BEGUN,
	PP_HOLDING_FAILED,
};

int pp_groups_configure(struct pp_groups *groups, u32 tracking);

/* The sample path has stopped. */
void pp_groups_uninit(struct pp_groups *groups);

/* Sample path, under RCU. Returns whether to sample @task. Only a tick is thinned, by @dice. */
bool pp_groups_admit(struct pp_groups *groups, struct task_struct *task,
		     enum pyroprof_record_type type, u64 *dice, struct pp_membership *member);

/* Sample path, under the same RCU section, for a sample that is certain to reach the reader. */
enum pp_holding pp_groups_note_sample(struct pp_groups *groups, const struct pp_membership *member);

/* Control. These give -ENOENT for an id that has no slot. */
int pp_groups_describe(struct pp_groups *groups, u64 id, struct sk_buff *reply);
int pp_groups_rule(struct pp_groups *groups, u64 id, u32 stride, u32 types);
int pp_groups_forget(struct pp_groups *groups, u64 id);

#endif
