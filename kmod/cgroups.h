/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The table of the cgroups that a session has sampled, with the rate at which the reader wants each
 * one sampled.
 *
 * The sample path claims empty slots. Only netlink commands release a filled slot, in process
 * context and under the session's lock. A slot holds a reference to its cgroup, so that the path
 * can still be read after the cgroup's tasks and directory have gone.
 */
#ifndef PYROPROF_CGROUPS_H
#define PYROPROF_CGROUPS_H

#include <linux/atomic.h>
#include <net/netlink.h>
#include <uapi/pyroprof.h>

struct pp_cgroup_slot {
	atomic64_t id; /* 0 if the slot is empty */
	struct cgroup *cgroup; /* set just after @id; only netlink commands dereference it */
	u32 divisor, types; /* as in PYROPROF_A_STRIDE and PYROPROF_A_TYPES */
	atomic64_t copied, skipped; /* as in struct pyroprof_cgroup_state */
};

struct pp_cgroups {
	/* These change only while the session is stopped. */
	enum pyroprof_tracking tracking;
	struct pp_cgroup_slot *slots; /* NULL until cgroups are first tracked */
};

static inline size_t pp_cgroups_memory(const struct pp_cgroups *cgroups)
{
	return cgroups->slots ? PYROPROF_TRACKED_CGROUPS * sizeof(*cgroups->slots) : 0;
}

/* What the sample path knows about a task's cgroup. It is valid until rcu_read_unlock(). */
struct pp_task_cgroup {
	struct cgroup *cgroup; /* NULL unless cgroups are tracked */
	u64 id;
	u32 divisor;
	bool withheld; /* the task's stacks must not be read */
};

enum pp_tracking {
	PP_TRACKING_UNCHANGED,
	PP_TRACKING_BEGUN, /* this is the cgroup's first sample */
	PP_TRACKING_FAILED, /* the table is full, or the cgroup is being freed */
};

int pp_cgroups_configure(struct pp_cgroups *cgroups, u32 tracking);

/* Call once the sample path has stopped. */
void pp_cgroups_uninit(struct pp_cgroups *cgroups);

/*
 * Sample path, under RCU. Returns whether @task's cgroup allows a sample of @type, which is a bit
 * of PYROPROF_A_TYPES, and fills in @member. The sampling divisor applies only to CPU samples,
 * which it thins at random.
 */
bool pp_cgroups_admit(struct pp_cgroups *cgroups, struct task_struct *task, u32 type, u64 *rng,
		      struct pp_task_cgroup *member);

/*
 * Sample path, under RCU. Makes @member, which was admitted in an earlier RCU section, valid in
 * this one. @task is NULL if it is out of reach. Unless the task is still in that cgroup, only the
 * id is kept, and the sample starts no tracking.
 */
void pp_cgroups_renew(struct task_struct *task, struct pp_task_cgroup *member);

/*
 * Counts a sample that is certain to reach the reader, and starts to track its cgroup if that is
 * new. Call it in the same RCU section as pp_cgroups_admit().
 */
enum pp_tracking pp_cgroups_note_sample(struct pp_cgroups *cgroups,
					const struct pp_task_cgroup *member);

/* For netlink commands. These return -ENOENT if @id has no slot. */
int pp_cgroups_describe(struct pp_cgroups *cgroups, u64 id, struct sk_buff *reply);
int pp_cgroups_set_sampling(struct pp_cgroups *cgroups, u64 id, u32 divisor, u32 types);
int pp_cgroups_forget(struct pp_cgroups *cgroups, u64 id);

#endif
