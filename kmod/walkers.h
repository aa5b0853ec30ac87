/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A session's walkers, by the layout of the processes that they are for. They change under the
 * session's lock at any time, and the sample path finds them under RCU.
 */
#ifndef PYROPROF_WALKERS_H
#define PYROPROF_WALKERS_H

#include <linux/pid_namespace.h>
#include <uapi/pyroprof.h>

#include "capture.h"

struct pp_walkers {
	struct hlist_head *buckets; /* NULL unless the session was configured for walkers */
	unsigned int count;
	u64 seed;
};

int pp_walkers_init(struct pp_walkers *walkers);

/* The sample path has stopped. */
void pp_walkers_uninit(struct pp_walkers *walkers);

int pp_walkers_add(struct pp_walkers *walkers, u64 mm_hash, u64 id, bool parks, const void *steps,
		   size_t size);
int pp_walkers_remove(struct pp_walkers *walkers, u64 mm_hash, u64 id);
int pp_walkers_get_mm_hash(pid_t pid, struct pid_namespace *namespace, u64 *mm_hash);

/* One CPU's scratch space and memory. The second takes NULL. */
struct pp_walk_space *pp_walk_space_create(int node);
void pp_walk_space_destroy(struct pp_walk_space *space);

/* The rest is the sample path. */

u64 pp_walkers_mm_hash(const struct mm_struct *mm);

/* Whether @task's runtime builds its locks on conditions. @task is current, or cannot run. */
bool pp_walkers_parks_on_condvars(const struct pp_walkers *walkers, const struct task_struct *task);

/* Runs those of the current task. Returns the items, and sets @size, which may be to 0. */
const void *pp_walkers_run(const struct pp_walkers *walkers, struct pp_walk_space *space,
			   const struct pyroprof_sample *sample, struct pp_capture *capture,
			   u32 *size);

/* The last items did not reach the reader. */
void pp_walk_space_forget_keys(struct pp_walk_space *space);

#endif
