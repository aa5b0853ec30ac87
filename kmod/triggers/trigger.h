/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A trigger is a source of events, such as a timer or a set of probes. It owns its state, and hands
 * its events to a sampler. It never sees the session, which drives it through the operations below,
 * always in process context.
 *
 * Each handler that the kernel calls must time itself, as cost.h describes.
 *
 * To add a trigger, define its operations in a file in this directory, declare them at the end of
 * this header, add a row to trigger_table in session.c, and list the file in Kbuild.
 */
#ifndef PYROPROF_TRIGGER_H
#define PYROPROF_TRIGGER_H

#include "sampler.h"

/* The first member of each trigger's state. The session fills it in. */
struct pp_trigger {
	struct pp_sampler *sampler;
	size_t cpu_offset; /* from a struct pp_cpu to the trigger's state for that CPU */
	const struct pp_trigger_ops *ops;
};

/* Every operation but @stop is optional. */
struct pp_trigger_ops {
	u32 types; /* PYROPROF_TYPE() bits; a session runs the trigger if it wants any of them */
	u32 features; /* the PYROPROF_FEATURE_ bits that the trigger provides on this kernel */

	/*
	 * The sizes of the trigger's state for a session, which begins with a struct pp_trigger,
	 * and for each CPU. The session allocates both, zeroed. The second is aligned to 8 bytes.
	 */
	size_t size, cpu_size;

	/*
	 * For every session, whether or not it runs the trigger. @init_cpu comes before any other
	 * code can find @cpu. @uninit comes after the last @stop, and before the sampler is torn
	 * down.
	 */
	void (*init)(struct pp_trigger *trigger);
	void (*init_cpu)(struct pp_trigger *trigger, struct pp_cpu *cpu);
	void (*uninit)(struct pp_trigger *trigger);

	/*
	 * Only if the session runs the trigger, and before each @start_cpu. It is charged to the
	 * opener, and for the CPUs that are online at the start it holds no hotplug lock.
	 */
	int (*allocate_cpu)(struct pp_trigger *trigger, struct pp_cpu *cpu, int node);

	/*
	 * Under the CPU hotplug lock, on any CPU. Just before @start, @start_cpu is called for
	 * each sampled CPU that is online. From then until just before @stop, these two are called
	 * as CPUs come online and go offline. A CPU that comes online during the start can get
	 * @start_cpu twice, and an excluded CPU gets @stop_cpu without it.
	 */
	int (*start_cpu)(struct pp_trigger *trigger, struct pp_cpu *cpu, unsigned int number);
	void (*stop_cpu)(struct pp_trigger *trigger, struct pp_cpu *cpu);

	/* Under the session's lock and the hotplug lock, for each sampled CPU that is online. */
	int (*period_changed)(struct pp_trigger *trigger, struct pp_cpu *cpu, unsigned int number);

	/*
	 * Under the session's lock, or as the session is destroyed. Once @stop has returned, the
	 * trigger writes no more records. A failed start of the session calls @stop too, even if
	 * @start failed or was never reached.
	 */
	int (*start)(struct pp_trigger *trigger, struct netlink_ext_ack *extack);
	void (*stop)(struct pp_trigger *trigger);

	/* Under the session's lock, for every session. The bytes of the trigger's own tables. */
	size_t (*memory)(struct pp_trigger *trigger);
};

/* Returns @trigger's own state for @cpu, which lives as long as @cpu does. Any context. */
static inline void *pp_trigger_cpu(const struct pp_trigger *trigger, struct pp_cpu *cpu)
{
	return (void *)cpu + trigger->cpu_offset;
}

/* The same, by the CPU's number. Returns NULL if that CPU has no ring yet. */
static inline void *pp_trigger_find_cpu(const struct pp_trigger *trigger, unsigned int number)
{
	struct pp_cpu *cpu = pp_sampler_cpu(trigger->sampler, number);

	return cpu ? pp_trigger_cpu(trigger, cpu) : NULL;
}

extern const struct pp_trigger_ops pp_timer_ops;
extern const struct pp_trigger_ops pp_faults_ops;
extern const struct pp_trigger_ops pp_waits_ops;
extern const struct pp_trigger_ops pp_heap_ops;
extern const struct pp_trigger_ops pp_custom_ops;

#endif
