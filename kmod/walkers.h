/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A walker is a small program from the reader that follows pointers in the sampled task's memory,
 * for example to list an interpreter's frames. walk.h runs one. This file owns a session's table of
 * walkers, keyed by a hash of the address space that each is for.
 *
 * Netlink commands change the table at any time, in process context and under the session's lock.
 * The sample path reads it under RCU.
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
	size_t memory; /* the bytes of the buckets and the walkers */
};

int pp_walkers_init(struct pp_walkers *walkers);

/* Call once the sample path has stopped. */
void pp_walkers_uninit(struct pp_walkers *walkers);

int pp_walkers_add(struct pp_walkers *walkers, u64 mm_hash, u64 id, bool parks, const void *steps,
		   size_t size);
int pp_walkers_remove(struct pp_walkers *walkers, u64 mm_hash, u64 id);
int pp_walkers_get_mm_hash(pid_t pid, struct pid_namespace *namespace, u64 *mm_hash);

/* One CPU's output buffer and its cache of reported keys. The destructor accepts NULL. */
struct pp_walk_space *pp_walk_space_create(int node);
void pp_walk_space_destroy(struct pp_walk_space *space);
size_t pp_walk_space_memory(void);

/* The rest are for the sample path. */

/* The address-space hash, which uapi/pyroprof.h calls a layout. It is never 0. */
u64 pp_walkers_mm_hash(const struct mm_struct *mm);

/*
 * Whether @task's runtime builds its locks on condition variables. @task must be current, or unable
 * to run.
 */
bool pp_walkers_parks_on_condvars(const struct pp_walkers *walkers, const struct task_struct *task);

/* Runs the current task's walkers. Returns their output, and stores its size, maybe 0, in @size. */
const void *pp_walkers_run(const struct pp_walkers *walkers, struct pp_walk_space *space,
			   const struct pyroprof_sample *sample, struct pp_capture *capture,
			   u32 *size);

/* Call if the last output was dropped, so that the keys that it described are described again. */
void pp_walk_space_forget_keys(struct pp_walk_space *space);

#endif
