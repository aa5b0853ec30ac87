// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/contention.h"

#include <linux/ktime.h>
#include <linux/log2.h>

#include "compat/scheduler.h"
#include "compat/tracepoint.h"
#include "triggers/waits.h"
#include "user_stack.h"

#define MIN_BUCKET_BITS 6
#define MAX_BUCKET_BITS 10
#define BUCKETS_PER_CPU 4
#define FRACTION_BITS 8

/*
 * The sampled waits of one thread that have the same stack, and have yet to be recorded. The key in
 * the table is the task's address plus the entry's index for that task.
 */
struct deferred {
	u64 weight;
	u64 events; /* how many waits @weight stands for, in fixed point with FRACTION_BITS */
	unsigned long sp, ip; /* the user-mode registers at the time of the wait */
	struct pp_kernel_stack kernel;
};

static struct deferred *deferred_of(struct pp_waits *waits, struct task_struct *task,
				    unsigned int number)
{
	return pp_slots_find(&waits->contention.deferred, (unsigned long)task + number);
}

static bool is_same_entry(const struct deferred *wait, struct task_struct *task)
{
	struct pt_regs *regs = task_pt_regs(task);

	return wait->sp == user_stack_pointer(regs) && wait->ip == instruction_pointer(regs);
}

static bool is_same_stack(const struct deferred *wait, const struct pp_kernel_stack *kernel)
{
	return is_same_entry(wait, current) && wait->kernel.count == kernel->count &&
	       !memcmp(wait->kernel.frames, kernel->frames, kernel->count * sizeof(u64));
}

/* Returns the current task's entry for @kernel, or NULL if there is no room for a new one. */
static struct deferred *find_or_add(struct pp_waits *waits, struct pp_thread *thread,
				    const struct pp_kernel_stack *kernel)
{
	struct deferred *wait;
	unsigned int i;

	for (i = 0; i < thread->deferred; i++) {
		wait = deferred_of(waits, current, i);
		if (is_same_stack(wait, kernel))
			return wait;
	}
	wait = i < PP_MAX_DEFERRED
		       ? pp_slots_claim(&waits->contention.deferred, (unsigned long)current + i)
		       : NULL;
	if (!wait)
		return NULL;
	thread->deferred++;
	wait->weight = wait->events = 0;
	wait->sp = user_stack_pointer(task_pt_regs(current));
	wait->ip = instruction_pointer(task_pt_regs(current));
	wait->kernel = *kernel;
	return wait;
}

/*
 * Returns false if the wait cannot be deferred, and must be recorded now. This borrows the CPU's
 * capture scratch space, so it gives up if a capture is under way.
 */
static bool defer(struct pp_waits_cpu *state, struct pp_thread *thread,
		  const struct pp_event *event)
{
	struct pp_cpu *cpu = state->cpu;
	struct deferred *wait;

	if (local_read(&cpu->sampling))
		return false;
	pp_kernel_stack_take(&cpu->capture.kernel, current, NULL);
	wait = find_or_add(state->waits, thread, &cpu->capture.kernel);
	if (!wait)
		return false;
	wait->weight += event->weight;
	wait->events += (event->weight << FRACTION_BITS) / event->size;
	irq_work_queue(&state->contention.work);
	return true;
}

/*
 * Only the outermost wait is timed. A sleeping lock takes spinlocks inside itself, and a mutex
 * reports two beginnings if it spins before it sleeps.
 */
static void on_begin(void *data, void *lock, unsigned int flags)
{
	bool timed = pp_cost_probe_begin(pp_waits_costs(data));
	struct pp_thread *thread = pp_compat_in_task() ? pp_waits_thread(data, current) : NULL;

	if (thread && !thread->lock) {
		thread->lock = lock;
		thread->lock_at = ktime_get_mono_fast_ns();
	} else if (thread && thread->lock == lock && flags == LCB_F_SPIN) {
		thread->in_spinlock = true;
	}
	pp_cost_probe_end(pp_waits_costs(data), timed);
}

static void sample_wait(struct pp_waits *waits, struct pp_thread *thread)
{
	struct pp_event event = { .type = PYROPROF_RECORD_MUTEX, .task = current };
	struct pp_sampler *sampler = waits->trigger.sampler;
	struct pp_cpu *cpu = pp_sampler_cpu(sampler, smp_processor_id());
	struct pp_waits_cpu *state;

	event.time = ktime_get_mono_fast_ns();
	event.size = pp_time_since(thread->lock_at, event.time);
	/* Inside a wait for a futex lock, the scheduler's probes already count this time. */
	if (!cpu || pp_waits_flags(sampler, current) & PYROPROF_SAMPLE_FUTEX_LOCK)
		return;
	state = pp_trigger_cpu(&waits->trigger, cpu);
	if (!pp_sample_choose(cpu, &event, &state->mutex.budget, PP_WAIT_MIN_THRESHOLD_BITS))
		return;
	pp_cost_begin(sampler->costs);
	if (!pp_user_regs(current)) {
		pp_sample_take(cpu, &event);
	} else if (!defer(state, thread, &event)) {
		event.flags = PYROPROF_SAMPLE_LATE;
		pp_sample_take(cpu, &event);
	}
	pp_cost_end(sampler->costs);
}

/* A wait may end on an excluded CPU, so the thread's slot is cleared there too. */
static void end_wait(struct pp_waits *waits, void *lock)
{
	struct pp_thread *thread = NULL;
	unsigned long flags;

	/* Pairs with the release in waits_start(). */
	if (pp_compat_in_task() && smp_load_acquire(&waits->armed))
		thread = pp_slots_find(&waits->threads, (unsigned long)current);
	if (!thread || thread->lock != lock)
		return;
	if (thread->in_spinlock) {
		thread->in_spinlock = false;
		return;
	}
	local_irq_save(flags);
	if (pp_sampler_covers(waits->trigger.sampler, smp_processor_id()))
		sample_wait(waits, thread);
	thread->lock = NULL;
	local_irq_restore(flags);
}

static void on_end(void *data, void *lock, int result)
{
	bool timed = pp_cost_probe_begin(pp_waits_costs(data));

	end_wait(data, lock);
	pp_cost_probe_end(pp_waits_costs(data), timed);
}

void pp_contention_record(struct pp_waits_cpu *state, struct task_struct *task,
			  struct pp_thread *thread)
{
	while (thread->deferred) {
		struct deferred *wait = deferred_of(state->waits, task, --thread->deferred);
		struct pp_event event = {
			.type = PYROPROF_RECORD_MUTEX,
			.flags = task == current ? 0 : PYROPROF_SAMPLE_OPEN,
			.task = task,
			.time = ktime_get_mono_fast_ns(),
			.size = (wait->weight << FRACTION_BITS) / wait->events,
			.weight = wait->weight,
			.kernel = &wait->kernel,
			.user_gone = !is_same_entry(wait, task),
		};

		if (event.user_gone)
			event.flags = PYROPROF_SAMPLE_LATE;
		pp_sample_take(state->cpu, &event);
		pp_slots_release(&state->waits->contention.deferred, wait);
	}
}

void pp_contention_abandon(struct pp_waits *waits, struct pp_waits_cpu *state,
			   struct task_struct *task, struct pp_thread *thread)
{
	while (thread->deferred) {
		struct deferred *wait = deferred_of(waits, task, --thread->deferred);

		if (state)
			pp_sample_count_loss(state->cpu, PYROPROF_RECORD_MUTEX, wait->weight);
		pp_slots_release(&waits->contention.deferred, wait);
	}
}

static void on_user_return(struct user_return_notifier *notifier)
{
	struct pp_waits_cpu *state =
		container_of(notifier, struct pp_waits_cpu, contention.notifier);
	struct pp_thread *thread;
	unsigned long flags;

	local_irq_save(flags);
	pp_cost_begin(pp_waits_costs(state->waits));
	thread = pp_waits_thread(state->waits, current);
	if (thread)
		pp_contention_record(state, current, thread);
	pp_contention_switch_out(&state->contention);
	pp_cost_end(pp_waits_costs(state->waits));
	local_irq_restore(flags);
}

/*
 * Registers the user-return notifier for the current task. This is done from an interrupt because a
 * probe can fire in the middle of a context switch, and an interrupt cannot. If a signal is
 * pending, the waits are recorded at once: delivering it would change the user stack before the
 * notifier ran.
 */
static void on_interrupt(struct irq_work *work)
{
	struct pp_waits_cpu *state = container_of(work, struct pp_waits_cpu, contention.work);
	struct pp_thread *thread = pp_waits_thread(state->waits, current);

	if (!thread || !thread->deferred)
		return;
	pp_cost_begin(pp_waits_costs(state->waits));
	if (!pp_compat_can_notify_return() || signal_pending(current) || !pp_user_regs(current)) {
		pp_contention_record(state, current, thread);
	} else if (!state->contention.registered) {
		user_return_notifier_register(&state->contention.notifier);
		WRITE_ONCE(state->contention.registered, true);
	}
	pp_cost_end(pp_waits_costs(state->waits));
}

void pp_contention_init_cpu(struct pp_contention_cpu *cpu)
{
	pp_compat_init_hard_work(&cpu->work, on_interrupt);
	cpu->notifier.on_user_return = on_user_return;
}

/* contention_end is attached first, so that no wait begins before its end can be seen. */
static const struct pp_tracepoint_probe probes[] = {
	{ "contention_end", on_end },
	{ "contention_begin", on_begin },
};

int pp_contention_start(struct pp_waits *waits)
{
	unsigned int bits = order_base_2(num_present_cpus() * BUCKETS_PER_CPU), i;
	int err = pp_slots_init(&waits->contention.deferred,
				clamp_t(unsigned int, bits, MIN_BUCKET_BITS, MAX_BUCKET_BITS),
				sizeof(struct deferred));

	check_trace_callback_type_contention_end(on_end);
	check_trace_callback_type_contention_begin(on_begin);
	for (i = 0; !err && i < ARRAY_SIZE(probes); i++) {
		err = pp_compat_tracepoint_attach(probes[i].name, probes[i].function, waits);
		waits->contention.probe_count += !err;
	}
	return err;
}

static void unregister_here(void *cpu)
{
	pp_contention_switch_out(cpu);
}

/*
 * After the grace period, every CPU sees that the trigger is disarmed, so no notifier is registered
 * again. An offline CPU has no notifier, since it switched tasks on its way down.
 */
void pp_contention_stop(struct pp_waits *waits)
{
	unsigned int cpu;

	if (!waits->contention.deferred.keys)
		return;
	pp_compat_synchronize_sched();
	for_each_possible_cpu(cpu) {
		struct pp_waits_cpu *state = pp_trigger_find_cpu(&waits->trigger, cpu);

		if (state && READ_ONCE(state->contention.registered))
			smp_call_function_single(cpu, unregister_here, &state->contention, true);
	}
	while (waits->contention.probe_count) {
		unsigned int i = --waits->contention.probe_count;

		pp_compat_tracepoint_detach(probes[i].name, probes[i].function, waits);
	}
}

static void count_unrecorded(struct pp_waits *waits)
{
	const struct pp_slots *slots = &waits->contention.deferred;
	struct pp_cpu *cpu = pp_sampler_cpu(waits->trigger.sampler, get_cpu());
	unsigned int i;

	for (i = 0; cpu && i < pp_slots_count(slots); i++) {
		const struct deferred *wait = pp_slots_at(slots, i);

		if (wait)
			pp_sample_count_loss(cpu, PYROPROF_RECORD_MUTEX, wait->weight);
	}
	put_cpu();
}

/* The grace period covers a notifier that has unregistered itself, but has yet to return. */
void pp_contention_uninit(struct pp_waits *waits)
{
	unsigned int cpu;

	if (!waits->contention.deferred.keys)
		return;
	for_each_possible_cpu(cpu) {
		struct pp_waits_cpu *state = pp_trigger_find_cpu(&waits->trigger, cpu);

		if (state)
			irq_work_sync(&state->contention.work);
	}
	pp_compat_synchronize_sched();
	count_unrecorded(waits);
	pp_slots_uninit(&waits->contention.deferred);
}
