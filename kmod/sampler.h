/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The sampler is the part of a session that triggers see. It filters tasks, captures their stacks,
 * and writes the records to a ring for each CPU. session.c creates, configures and frees it.
 *
 * "The sample path" is all code that runs from a trigger's handler. It can run in an interrupt or
 * under the scheduler's locks, so it must not sleep, lock, allocate or loop without a bound. Every
 * function here is safe on that path, but only those that say so are safe in an NMI. Those that
 * take a struct pp_cpu must run on that CPU, with interrupts off.
 */
#ifndef PYROPROF_SAMPLER_H
#define PYROPROF_SAMPLER_H

#include <asm/local.h>
#include <asm/local64.h>
#include <uapi/pyroprof.h>

#include "budget.h"
#include "capture.h"
#include "cgroups.h"
#include "compat/compat.h"
#include "cost.h"
#include "ring.h"
#include "target.h"
#include "walkers.h"

/* The settings from PYROPROF_CMD_CONFIGURE. Only the period can change while the session runs. */
struct pp_config {
	u64 period_ns;
	u32 ring_size;
	u32 watermark;
	u32 stack_size;
	u32 fallback_stack_size; /* how much to copy when the stack's top is unknown */
	u32 types; /* PYROPROF_TYPE() bits */
	bool use_walkers;
};

/* One CPU's part of a struct pyroprof_trigger_state. */
struct pp_trigger_counters {
	local64_t hits, lost, lost_weight;
};

/* A sampler's state on one CPU. It is kept while the CPU is offline, until the session ends. */
struct pp_cpu {
	struct pp_sampler *sampler;
	u64 rng; /* the state of pp_random() */
	local_t sampling; /* not 0 while this CPU is capturing a sample */
	local64_t counters[__PYROPROF_COUNT_MAX];
	struct pp_trigger_counters triggers[PYROPROF_MAX_TRIGGERS];
	struct pp_ring ring;
	struct pp_capture capture;
	struct pp_walk_space *walk_space; /* NULL unless the session uses walkers */
	const void *items; /* the walkers' output, inside @walk_space */
};

struct pp_sampler {
	struct pp_targets targets;
	struct pp_config config;
	struct cpumask sampled_cpus; /* fixed while the session runs */
	bool has_tick_counter; /* likewise; a custom trigger takes the timer's place */
	struct pp_cgroups cgroups;
	struct pp_walkers walkers;
	/* These two belong to the process that opened the device, whoever sends a request. */
	struct pid_namespace *pid_namespace;
	const struct cred *credentials;
	u64 __percpu *table_misses;
	struct pp_cost __percpu *costs;

	/* These three change while the session runs, so they have a cache line to themselves. */
	atomic64_t drops ____cacheline_aligned; /* CPU samples dropped, on all CPUs */
	atomic_t cpu_failures;
	int cpu_error; /* the latest failure since the start */

	struct pp_cpu *cpus[] ____cacheline_aligned;
};

/* What a trigger knows about an event that it wants sampled. */
struct pp_event {
	enum pyroprof_record_type type;
	u32 trigger; /* a custom trigger's number, for the type EVENT */
	u32 flags; /* PYROPROF_SAMPLE_ bits; with LATE, no user memory is read */
	struct task_struct *task; /* current; or, with OPEN, a task that the caller keeps asleep */
	struct pt_regs *regs; /* the interrupted registers, or NULL for where the task is now */
	u64 time, size, weight, block; /* as in struct pyroprof_sample */
	const struct pp_kernel_stack *kernel; /* a stack captured earlier, or NULL */
	bool user_gone; /* the task's user registers have changed since the event */
};

/* An event whose kernel frames have been taken, and whose record has yet to be written. */
struct pp_deferred {
	struct pp_event event; /* its task may only be compared, unless that is still current */
	struct pp_task_cgroup member;
	struct pyroprof_sample sample;
	struct pt_regs regs;
	unsigned long user_ip, user_sp;
	struct pp_kernel_stack kernel;
};

/* A uprobe's hits are reported in notes, each of which stands for this many. */
#define PP_HITS_PER_NOTE 256

/* Returns NULL if CPU @number has no ring yet. */
static inline struct pp_cpu *pp_sampler_cpu(struct pp_sampler *sampler, unsigned int number)
{
	/* Pairs with the release in session.c's find_or_create_cpu(). */
	return smp_load_acquire(&sampler->cpus[number]);
}

static inline bool pp_sampler_wants(const struct pp_sampler *sampler,
				    enum pyroprof_record_type type)
{
	return sampler->config.types & PYROPROF_TYPE(type);
}

/* A CPU that the reader has excluded still has a ring, but its events are not sampled. */
static inline bool pp_sampler_covers(const struct pp_sampler *sampler, unsigned int number)
{
	return cpumask_test_cpu(number, &sampler->sampled_cpus);
}

/* Counts an event that was missed because one of a trigger's tables was full. */
static inline void pp_sampler_count_miss(struct pp_sampler *sampler)
{
	this_cpu_inc(*sampler->table_misses);
}

/* Unless @err is 0, counts a failure to set up sampling on some CPU. */
static inline void pp_sampler_note_cpu_error(struct pp_sampler *sampler, int err)
{
	if (!err)
		return;
	atomic_inc(&sampler->cpu_failures);
	WRITE_ONCE(sampler->cpu_error, err);
}

/*
 * Decides whether to sample an event of @event->size, by its type, its task and @budget, and sets
 * @event->weight. The task need not be running yet. The budget's threshold is kept at or above 2 to
 * the power @min_bits.
 */
bool pp_sample_choose(struct pp_cpu *cpu, struct pp_event *event, struct pp_budget *budget,
		      unsigned int min_bits);

/* Captures @event and writes it to the ring. Returns false if it was filtered out or dropped. */
bool pp_sample_take(struct pp_cpu *cpu, const struct pp_event *event);

/*
 * Safe in an NMI, given an @rng that nothing else uses meanwhile. Returns whether the cgroup of
 * @event's task, which is current, allows the sample. Fills in @member for pp_sample_defer().
 */
bool pp_sample_admit(struct pp_cpu *cpu, const struct pp_event *event, u64 *rng,
		     struct pp_task_cgroup *member);

/* Safe in an NMI. Takes what will not keep: the kernel frames, and who the task is. */
void pp_sample_defer(struct pp_cpu *cpu, const struct pp_event *event,
		     const struct pp_task_cgroup *member, struct pp_deferred *deferred);

/*
 * Adds the user stack, and writes the record. The stack is left out unless the task is current and
 * is where it was. An event that @may_skid, as a counter's does anyway, takes it as it is now.
 */
void pp_sample_finish(struct pp_cpu *cpu, struct pp_deferred *deferred, bool may_skid);

/*
 * Only a uprobe may call this. It has no guard against nesting, and relies on a uprobe never
 * interrupting another writer of the ring, and on none running in an NMI.
 */
void pp_sample_write_note(struct pp_cpu *cpu, enum pyroprof_record_type type, u32 trigger,
			  u64 value);

/* Counts a record that will never reach the ring. @type is from BLOCK to HEAP_CALLS. */
void pp_sample_count_loss(struct pp_cpu *cpu, enum pyroprof_record_type type, u64 weight);

/* Safe in an NMI. Counts an admitted event of any type that could not be sampled. */
void pp_sample_count_drop(struct pp_cpu *cpu, const struct pp_event *event, u32 divisor);

#endif
