/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A session: one open of the device, and all that it owns. The open file is its only reference.
 * Changes come from netlink in process context, under @lock.
 */
#ifndef PYROPROF_SESSION_H
#define PYROPROF_SESSION_H

#include <linux/mutex.h>
#include <linux/netlink.h>
#include <linux/workqueue.h>
#include <asm/local.h>
#include <asm/local64.h>
#include <uapi/pyroprof.h>

#include "arch/arch.h"
#include "budget.h"
#include "capture.h"
#include "compat/compat.h"
#include "contention.h"
#include "cgroups.h"
#include "heap.h"
#include "ring.h"
#include "target.h"
#include "waits.h"
#include "walkers.h"

#define PP_TYPES_KNOWN GENMASK(PYROPROF_RECORD_ALLOCATION, PYROPROF_RECORD_CPU_SAMPLE)

/* Fixed while the session runs, but for the period. */
struct pp_config {
	u64 period_ns;
	u32 ring_size;
	u32 watermark;
	u32 stack_size;
	u32 fallback_stack_size;
	u32 types;
	bool use_walkers;
};

/* A session's state on one CPU. It outlasts the CPU's going offline. */
struct pp_cpu {
	struct pp_session *session;
	struct perf_event *ticks, *faults;
	atomic_t came_online; /* since @faults was made */
	u64 last_tick; /* 0 if the time since then is not to be charged */
	u64 rng;
	struct pp_budget budgets[PYROPROF_RECORD_ALLOCATION + 1]; /* by type; ticks have none */
	struct pp_resumption resumption;
	struct pp_contention_cpu contention;
	u32 heap_calls; /* until the next that is reported */
	local_t sampling;
	local64_t counters[__PYROPROF_COUNT_MAX];
	struct pp_ring ring;
	struct pp_capture capture;
	struct pp_walk_space *walk_space; /* NULL unless walking */
	const void *items; /* in it */
};

struct pp_session {
	struct mutex lock; /* serialises control; taken before the CPU hotplug lock */
	struct pp_config config;
	struct cpumask sampled_cpus; /* fixed while the session runs, too */
	struct pp_targets targets;
	struct pp_cgroups cgroups;
	struct pp_waits waits;
	struct pp_heap heap;
	struct pp_walkers walkers;
	struct pid_namespace *pid_namespace;
	const struct cred *credentials; /* these two are the opener's, whoever sends a request */
	struct mem_cgroup *memcg;
	u64 __percpu *table_misses;
	u32 polled_watermark; /* @config's, for poll, which takes no lock */
	bool running;

	/* What is written while the session runs stays off the cache lines above. */
	struct pp_readers readers ____cacheline_aligned;
	atomic64_t drops; /* on all CPUs; written only when a CPU sample is dropped */

	/* Written by the start and by hotplug callbacks, which the hotplug lock keeps apart. */
	struct hlist_node hotplug;
	unsigned int rings_made, rings_reserved; /* the first start reserves before they run */
	atomic_t cpu_failures;
	int cpu_error; /* these two are also written by @renewal */
	struct work_struct renewal; /* of the fault counters */
	struct pp_cpu *cpus[] ____cacheline_aligned;
};

struct pp_session *pp_session_create(void);
void pp_session_destroy(struct pp_session *session);

/* The caller holds @session->lock. @cpus is as in PYROPROF_A_CPUS, or NULL for all. */
int pp_session_configure(struct pp_session *session, const struct pp_config *config, const u8 *cpus,
			 size_t cpus_size, struct netlink_ext_ack *extack);
int pp_session_start(struct pp_session *session, struct netlink_ext_ack *extack);
int pp_session_set_period(struct pp_session *session, u64 period_ns,
			  struct netlink_ext_ack *extack);
void pp_session_stop(struct pp_session *session);

/* For the start and the hotplug callbacks: returns @cpu's state, which it makes on first use. */
struct pp_cpu *pp_session_prepare_cpu(struct pp_session *session, unsigned int cpu);

/* Returns NULL if @cpu has no state yet. Needs no lock. */
static inline struct pp_cpu *pp_session_cpu(struct pp_session *session, unsigned int cpu)
{
	/* Pairs with the release in pp_session_prepare_cpu(). */
	return smp_load_acquire(&session->cpus[cpu]);
}

static inline bool pp_session_wants(const struct pp_session *session,
				    enum pyroprof_record_type type)
{
	return session->config.types & PYROPROF_TYPE(type);
}

static inline bool pp_session_samples(const struct pp_session *session, unsigned int cpu)
{
	return cpumask_test_cpu(cpu, &session->sampled_cpus);
}

static inline void pp_session_count_miss(struct pp_session *session)
{
	this_cpu_inc(*session->table_misses);
}

/* These need no lock. */
bool pp_session_readable(struct pp_session *session);
void pp_session_read_counters(struct pp_session *session, u64 totals[__PYROPROF_COUNT_MAX]);

#endif
