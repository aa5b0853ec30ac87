/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The cgroups that a session has sampled, and how often the reader wants each one sampled.
 *
 * The sample path fills empty slots. Once full, only control empties them, under the session's
 * lock. A slot holds its cgroup, so that its path can be had after its tasks and its directory have
 * gone.
 */
#ifndef PYROPROF_CGROUPS_H
#define PYROPROF_CGROUPS_H

#include <linux/atomic.h>
#include <net/netlink.h>
#include <uapi/pyroprof.h>

struct pp_cgroup_slot {
	atomic64_t id; /* 0 if the slot is empty */
	struct cgroup *cgroup; /* set a moment after @id; only control follows it */
	u32 divisor, types;
	atomic64_t copied, skipped;
};

struct pp_cgroups {
	/* Set while stopped. */
	enum pyroprof_tracking tracking;
	struct pp_cgroup_slot *slots; /* NULL until cgroups are first tracked */
};

/* What the sample path knows of a task's cgroup. It lasts while RCU is held. */
struct pp_task_cgroup {
	struct cgroup *cgroup; /* NULL unless cgroups are tracked */
	u64 id;
	u32 divisor;
	bool withheld; /* its stacks are not to be read */
};

enum pp_tracking {
	PP_TRACKING_UNCHANGED,
	PP_TRACKING_BEGUN,
	PP_TRACKING_FAILED,
};

int pp_cgroups_configure(struct pp_cgroups *cgroups, u32 tracking);

/* The sample path has stopped. */
void pp_cgroups_uninit(struct pp_cgroups *cgroups);

/* Sample path, under RCU. Returns whether to sample @task. Only a tick is thinned, by @rng. */
bool pp_cgroups_admit(struct pp_cgroups *cgroups, struct task_struct *task,
		      enum pyroprof_record_type type, u64 *rng, struct pp_task_cgroup *member);

/* Sample path, under the same RCU section, for a sample that is certain to reach the reader. */
enum pp_tracking pp_cgroups_note_sample(struct pp_cgroups *cgroups,
					const struct pp_task_cgroup *member);

/* Control. These give -ENOENT for an id that has no slot. */
int pp_cgroups_describe(struct pp_cgroups *cgroups, u64 id, struct sk_buff *reply);
int pp_cgroups_set_sampling(struct pp_cgroups *cgroups, u64 id, u32 divisor, u32 types);
int pp_cgroups_forget(struct pp_cgroups *cgroups, u64 id);

#endif
