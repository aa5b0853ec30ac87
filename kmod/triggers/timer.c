// SPDX-License-Identifier: GPL-2.0-only
/* The trigger of CPU samples: perf's cpu-clock event, on each sampled CPU that is online. */
#include <linux/ktime.h>

#include "compat/hotplug.h"
#include "triggers/counter.h"
#include "triggers/trigger.h"

struct timer_cpu {
	struct pp_counter counter;
	u64 last_tick; /* 0 if the time since the last tick must not be charged to a task */
};

/*
 * Runs in the timer's hard interrupt. The timer skips ticks that it has missed, so a sample's
 * weight is the time since the previous tick. But perf throttles the timer of an idle CPU for
 * seconds at a time, and no task must be charged for that gap. Idle ticks tell the two cases apart,
 * which is why the event does not set exclude_idle.
 */
static void on_tick(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct timer_cpu *state =
		container_of(event->overflow_handler_context, struct timer_cpu, counter);
	u64 now = ktime_get_mono_fast_ns(), last = state->last_tick;
	struct pp_cpu *cpu = state->counter.cpu;
	bool idle = is_idle_task(current);

	pp_cost_begin_at(cpu->sampler->costs, now);
	state->last_tick = idle || pp_compat_throttled(event) ? 0 : now;

	/* A softirq that runs on top of the idle task is real work, and is sampled. */
	if ((!idle || in_serving_softirq()) && pp_targets_match(&cpu->sampler->targets, current)) {
		struct pp_event tick = {
			.type = PYROPROF_RECORD_CPU_SAMPLE,
			.task = current,
			.regs = regs,
			.time = now,
			.weight = last && now > last ? now - last : event->attr.sample_period,
		};

		pp_sample_take(cpu, &tick);
	}
	pp_cost_end(cpu->sampler->costs);
}

static void timer_init_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu)
{
	struct timer_cpu *state = pp_trigger_cpu(trigger, cpu);

	state->counter.cpu = cpu;
}

static int timer_start_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu, unsigned int number)
{
	struct timer_cpu *state = pp_trigger_cpu(trigger, cpu);

	if (state->counter.event || (trigger->sampler->has_tick_counter &&
				     pp_sampler_wants(trigger->sampler, PYROPROF_RECORD_EVENT)))
		return 0;
	state->last_tick = 0;
	return pp_counter_open_software(&state->counter, number, PERF_COUNT_SW_CPU_CLOCK,
					trigger->sampler->config.period_ns, on_tick);
}

/* perf cancels the timer on the timer's own CPU, so on_tick() is not running after the close. */
static void timer_stop_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu)
{
	struct timer_cpu *state = pp_trigger_cpu(trigger, cpu);

	pp_counter_close(&state->counter);
}

/* After a failure, the CPU has no timer until the period is set again. */
static int timer_period_changed(struct pp_trigger *trigger, struct pp_cpu *cpu, unsigned int number)
{
	timer_stop_cpu(trigger, cpu);
	return timer_start_cpu(trigger, cpu, number);
}

static void timer_stop(struct pp_trigger *trigger)
{
	unsigned int number;

	for_each_possible_cpu(number) {
		struct timer_cpu *state = pp_trigger_find_cpu(trigger, number);

		if (!state)
			continue;
		pp_compat_hold_cpus();
		pp_counter_close(&state->counter);
		pp_compat_release_cpus();
	}
}

const struct pp_trigger_ops pp_timer_ops = {
	.types = PYROPROF_TYPE(PYROPROF_RECORD_CPU_SAMPLE),
	.size = sizeof(struct pp_trigger),
	.cpu_size = sizeof(struct timer_cpu),
	.init_cpu = timer_init_cpu,
	.start_cpu = timer_start_cpu,
	.stop_cpu = timer_stop_cpu,
	.period_changed = timer_period_changed,
	.stop = timer_stop,
};
