// SPDX-License-Identifier: GPL-2.0-only
/* The trigger of page faults: perf's page-faults event, on each sampled CPU. */
#include <linux/ktime.h>

#include "compat/hotplug.h"
#include "triggers/counter.h"
#include "triggers/trigger.h"

struct faults {
	struct pp_trigger trigger;
	struct work_struct reopen;
};

struct faults_cpu {
	struct pp_counter counter;
	struct pp_budget budget;
	atomic_t came_online; /* since @counter was last opened */
};

static struct faults *faults_of(struct pp_trigger *trigger)
{
	return container_of(trigger, struct faults, trigger);
}

static void handle_fault(struct faults_cpu *state, struct pt_regs *regs)
{
	struct pp_event fault = {
		.type = PYROPROF_RECORD_FAULT, .task = current, .regs = regs, .size = 1
	};
	struct pp_cpu *cpu = state->counter.cpu;
	unsigned long flags;

	/* Some kernels also count faults in atomic reads, such as ours of a missing page. */
	if (!pp_compat_in_task() || local_read(&cpu->sampling))
		return;
	local_irq_save(flags);
	fault.time = ktime_get_mono_fast_ns();
	if (pp_sample_choose(cpu, &fault, &state->budget, 0))
		pp_sample_take(cpu, &fault);
	local_irq_restore(flags);
}

static void on_fault(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct faults_cpu *state =
		container_of(event->overflow_handler_context, struct faults_cpu, counter);
	struct pp_cost __percpu *costs = state->counter.cpu->sampler->costs;
	bool timed = pp_cost_probe_begin(costs);

	handle_fault(state, regs);
	pp_cost_probe_end(costs, timed);
}

/* perf permanently detaches the events of a CPU that goes offline, so the CPU needs a new one. */
static void reopen_counters(struct work_struct *work)
{
	struct pp_trigger *trigger = &container_of(work, struct faults, reopen)->trigger;
	unsigned int number;

	for_each_possible_cpu(number) {
		struct faults_cpu *state = pp_trigger_find_cpu(trigger, number);
		int err;

		if (!state || !atomic_xchg(&state->came_online, 0))
			continue;
		pp_compat_hold_cpus();
		pp_counter_close(&state->counter);
		err = pp_counter_open_software(&state->counter, number, PERF_COUNT_SW_PAGE_FAULTS,
					       1, on_fault);
		pp_compat_release_cpus();
		/* ENODEV means only that the CPU has gone offline again. */
		pp_sampler_note_cpu_error(trigger->sampler, err == -ENODEV ? 0 : err);
	}
}

static void faults_init(struct pp_trigger *trigger)
{
	INIT_WORK(&faults_of(trigger)->reopen, reopen_counters);
}

static void faults_init_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu)
{
	struct faults_cpu *state = pp_trigger_cpu(trigger, cpu);

	state->counter.cpu = cpu;
}

static int faults_start_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu, unsigned int number)
{
	struct faults_cpu *state = pp_trigger_cpu(trigger, cpu);

	atomic_set(&state->came_online, 1);
	pp_counters_queue(&faults_of(trigger)->reopen);
	return 0;
}

/* Waits for the counters that faults_start_cpu() has just asked for. */
static int faults_start(struct pp_trigger *trigger, struct netlink_ext_ack *extack)
{
	int err;

	flush_work(&faults_of(trigger)->reopen);
	err = READ_ONCE(trigger->sampler->cpu_error);
	if (err)
		NL_SET_ERR_MSG(extack, "a CPU's ring or counter could not be made");
	return err;
}

/* Hotplug calls have ended, so nothing queues the work again. on_fault() runs under RCU. */
static void faults_stop(struct pp_trigger *trigger)
{
	unsigned int number;

	flush_work(&faults_of(trigger)->reopen);
	for_each_possible_cpu(number) {
		struct faults_cpu *state = pp_trigger_find_cpu(trigger, number);

		if (state)
			pp_counter_close(&state->counter);
	}
	synchronize_rcu();
}

const struct pp_trigger_ops pp_faults_ops = {
	.types = PYROPROF_TYPE(PYROPROF_RECORD_FAULT),
	.features = PYROPROF_FEATURE_FAULTS,
	.size = sizeof(struct faults),
	.cpu_size = sizeof(struct faults_cpu),
	.init = faults_init,
	.init_cpu = faults_init_cpu,
	.start_cpu = faults_start_cpu,
	.start = faults_start,
	.stop = faults_stop,
};
