// SPDX-License-Identifier: GPL-2.0-only
#include "timer.h"

#include <linux/ktime.h>

#include "compat/hotplug.h"
#include "sample.h"
#include "session.h"

static enum cpuhp_state hotplug_state;

/*
 * Runs in the timer's hard interrupt. Ticks that were missed are skipped, so a sample weighs the
 * time since the last one. But perf throttles the counter of a CPU that stays idle, for seconds,
 * and that gap is nobody's. exclude_idle would hide the ticks that tell the two cases apart.
 */
static void on_tick(struct perf_event *event, struct perf_sample_data *data, struct pt_regs *regs)
{
	struct pp_cpu *cpu = event->overflow_handler_context;
	u64 now = ktime_get_mono_fast_ns(), last = cpu->last_tick;
	bool idle = is_idle_task(current);

	cpu->last_tick = idle || pp_compat_throttled(event) ? 0 : now;

	/* A softirq that borrows the idle task is real work. */
	if (idle && !in_serving_softirq())
		return;
	if (pp_targets_match(&cpu->session->targets, current))
		pp_sample_take(cpu, regs, now,
			       last && now > last ? now - last : cpu->session->config.period_ns);
}

static int start_counter(struct pp_session *session, unsigned int cpu)
{
	struct pp_cpu *state = pp_session_prepare_cpu(session, cpu);
	struct perf_event_attr attr = {
		.type = PERF_TYPE_SOFTWARE,
		.size = sizeof(attr),
		.config = PERF_COUNT_SW_CPU_CLOCK,
		.sample_period = session->config.period_ns,
		.pinned = 1,
	};
	struct perf_event *counter;

	if (!state)
		return -ENOMEM;
	state->last_tick = 0;
	counter = perf_event_create_kernel_counter(&attr, cpu, NULL, on_tick, state);
	if (IS_ERR(counter))
		return PTR_ERR(counter);
	state->counter = counter;
	return 0;
}

/* Never fails, since that would keep the CPU from coming online. */
static int on_cpu_online(unsigned int cpu, struct hlist_node *node)
{
	struct pp_session *session = hlist_entry(node, struct pp_session, hotplug);
	int err = start_counter(session, cpu);

	if (err) {
		atomic_inc(&session->cpu_failures);
		WRITE_ONCE(session->cpu_error, err);
	}
	return 0;
}

/* Releasing the counter cancels its timer on its own CPU, so the handler is not running after. */
static int on_cpu_offline(unsigned int cpu, struct hlist_node *node)
{
	struct pp_cpu *state = pp_session_cpu(hlist_entry(node, struct pp_session, hotplug), cpu);

	if (state && state->counter) {
		perf_event_release_kernel(state->counter);
		state->counter = NULL;
	}
	return 0;
}

int pp_timer_start(struct pp_session *session)
{
	int err;

	session->cpu_error = 0;
	err = cpuhp_state_add_instance(hotplug_state, &session->hotplug);
	if (err)
		return err;
	err = READ_ONCE(session->cpu_error);
	if (err)
		pp_timer_stop(session);
	return err;
}

void pp_timer_stop(struct pp_session *session)
{
	cpuhp_state_remove_instance(hotplug_state, &session->hotplug);
}

int pp_timer_init(void)
{
	/* The dynamic states come up after perf's own, and go down before it. */
	int state = cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "pyroprof:online", on_cpu_online,
					    on_cpu_offline);

	if (state < 0)
		return state;
	hotplug_state = state;
	return 0;
}

void pp_timer_uninit(void)
{
	cpuhp_remove_multi_state(hotplug_state);
}
