// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/waits.h"

#include <linux/ktime.h>
#include <linux/log2.h>

#include "compat/scheduler.h"
#include "compat/tracepoint.h"

/* Buckets begin to overflow at a mean of about 6 threads: 25,000 in the smallest table. */
#define MIN_BUCKET_BITS 12
#define MAX_BUCKET_BITS 16
#define THREADS_PER_BUCKET 4
#define THREADS_PER_CPU 256

/* READ_ONCE(), since a task that is running on another CPU may be changing its other flags. */
static bool is_kernel_thread(const struct task_struct *task)
{
	return READ_ONCE(task->flags) & PF_KTHREAD;
}

static struct pp_thread *find(struct pp_waits *waits, struct task_struct *task)
{
	return is_kernel_thread(task) ? NULL : pp_slots_find(&waits->threads, (unsigned long)task);
}

static struct pp_thread *find_or_add(struct pp_waits *waits, struct task_struct *task)
{
	struct pp_thread *thread = find(waits, task);

	if (thread || is_kernel_thread(task))
		return thread;
	thread = pp_slots_claim(&waits->threads, (unsigned long)task);
	if (thread)
		*thread = (struct pp_thread){};
	else
		pp_sampler_count_miss(waits->trigger.sampler);
	return thread;
}

static bool is_armed_on(struct pp_waits *waits, unsigned int cpu)
{
	/* Pairs with the release in waits_start(), which owns the table until then. */
	return pp_sampler_covers(waits->trigger.sampler, cpu) && smp_load_acquire(&waits->armed);
}

struct pp_thread *pp_waits_thread(struct pp_waits *waits, struct task_struct *task)
{
	return is_armed_on(waits, task_cpu(task)) ? find(waits, task) : NULL;
}

static void begin_wait(struct pp_thread *thread, struct task_struct *task, bool runnable, u64 now)
{
	thread->runnable_at = runnable ? now : 0;
	thread->blocked_at = runnable ? 0 : now;
	thread->blocked_for = 0;
	/* While waits are being listed, the task may be switching on another CPU. */
	thread->switches = data_race(task->nvcsw + task->nivcsw);
}

/*
 * Guesses from the value that a futex wait expects whether it is a wait for a lock. The locks of
 * glibc, musl and Rust wait for 2, 3 or a value with the top bit set, while a parked thread waits
 * for all ones. A condition variable's value is usually a counter, but musl's is 2, so the reader
 * confirms the guess by the function names in the stack. If a runtime builds its locks on condition
 * variables, only those names can tell, so each of its futex waits counts.
 */
static bool waits_for_futex_lock(struct pp_sampler *sampler, struct task_struct *task)
{
	struct pt_regs *regs = task_pt_regs(task);
	u32 operation = pp_arch_argument(regs, 1) & FUTEX_CMD_MASK;
	u32 word = pp_arch_argument(regs, 2);

	if (syscall_get_nr(task, regs) != __NR_futex)
		return false;
	if (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
		return word == 2 || word == 3 || (word & FUTEX_WAITERS && word != U32_MAX) ||
		       pp_walkers_parks_on_condvars(&sampler->walkers, task);
	return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2;
}

u32 pp_waits_flags(struct pp_sampler *sampler, struct task_struct *task)
{
	return (task->in_iowait ? PYROPROF_SAMPLE_IOWAIT : 0) |
	       (waits_for_futex_lock(sampler, task) ? PYROPROF_SAMPLE_FUTEX_LOCK : 0);
}

static void finish_one(struct pp_cpu *cpu, struct pp_event *event, enum pyroprof_record_type type,
		       struct pp_wait_sampling *wait, bool resumed)
{
	event->type = type;
	event->size = wait->size;
	event->weight = wait->weight;
	wait->weight = 0;
	if (resumed)
		pp_sample_take(cpu, event);
	else
		pp_sample_count_loss(cpu, type, event->weight);
}

/* Samples the chosen waits if their thread is now running, and otherwise counts them as lost. */
static void finish_chosen(struct pp_waits_cpu *state, bool resumed)
{
	struct pp_event event = { .flags = state->chosen_flags,
				  .task = current,
				  .time = ktime_get_mono_fast_ns() };

	if (state->block.weight)
		finish_one(state->cpu, &event, PYROPROF_RECORD_BLOCK, &state->block, resumed);
	if (state->mutex.weight)
		finish_one(state->cpu, &event, PYROPROF_RECORD_MUTEX, &state->mutex, resumed);
	if (state->runqueue.weight)
		finish_one(state->cpu, &event, PYROPROF_RECORD_RUNQUEUE, &state->runqueue, resumed);
	state->chosen_task = NULL;
}

/* Runs as soon as the switch has enabled interrupts, which is in the resumed thread. */
static void on_resumed(struct irq_work *work)
{
	struct pp_waits_cpu *state = container_of(work, struct pp_waits_cpu, work);

	pp_cost_begin(pp_waits_costs(state->waits));
	finish_chosen(state, state->chosen_task == current);
	pp_cost_end(pp_waits_costs(state->waits));
}

static void choose(struct pp_waits_cpu *state, struct pp_event *event,
		   enum pyroprof_record_type type, struct pp_wait_sampling *wait, u64 size)
{
	event->type = type;
	event->size = size;
	if (!pp_sample_choose(state->cpu, event, &wait->budget, PP_WAIT_MIN_THRESHOLD_BITS))
		return;
	state->chosen_task = event->task;
	wait->size = size;
	wait->weight = event->weight;
}

static void switch_in(struct pp_waits_cpu *state, struct task_struct *task,
		      const struct pp_thread *thread, u64 now)
{
	u64 blocked_for = thread->blocked_for + pp_time_since(thread->blocked_at, now);
	struct pp_event event = { .task = task, .time = now };
	u32 flags = blocked_for ? pp_waits_flags(state->cpu->sampler, task) : 0;

	choose(state, &event, PYROPROF_RECORD_BLOCK, &state->block, blocked_for);
	if (flags & PYROPROF_SAMPLE_FUTEX_LOCK)
		choose(state, &event, PYROPROF_RECORD_MUTEX, &state->mutex, blocked_for);
	choose(state, &event, PYROPROF_RECORD_RUNQUEUE, &state->runqueue,
	       pp_time_since(thread->runnable_at, now));
	if (state->chosen_task) {
		state->chosen_flags = flags;
		irq_work_queue(&state->work);
	}
}

static void forget_thread(struct pp_waits *waits, struct pp_waits_cpu *state,
			  struct task_struct *task)
{
	struct pp_thread *thread = find(waits, task);

	if (!thread)
		return;
	if (thread->deferred)
		pp_contention_abandon(waits, state, task, thread);
	pp_slots_release(&waits->threads, thread);
}

static void handle_switch(struct pp_waits *waits, struct task_struct *prev,
			  struct task_struct *next, bool prev_is_runnable)
{
	struct pp_waits_cpu *state = pp_trigger_find_cpu(&waits->trigger, smp_processor_id());
	bool dead = pp_compat_task_state(prev) == TASK_DEAD;
	struct pp_thread *thread;
	u64 now;

	if (dead)
		forget_thread(waits, state, prev);
	if (state)
		pp_contention_switch_out(&state->contention);
	if (!is_armed_on(waits, smp_processor_id()))
		return;
	now = ktime_get_mono_fast_ns();
	thread = dead ? NULL : find_or_add(waits, prev);
	if (thread)
		begin_wait(thread, prev, prev_is_runnable, now);

	if (state && state->chosen_task)
		finish_chosen(state, false);
	thread = find(waits, next);
	if (!thread)
		return;
	if (state && pp_thread_is_up_to_date(thread, next))
		switch_in(state, next, thread, now);
	if (state && thread->deferred)
		pp_contention_switch_in(&state->contention);
	thread->blocked_at = thread->runnable_at = thread->blocked_for = 0;
}

/* Interrupts are off, and the run queue is locked. */
static void on_switch(void *data, PP_SWITCH_PARAMETERS)
{
	bool timed = pp_cost_probe_begin(pp_waits_costs(data));

	handle_switch(data, prev, next, PP_SWITCH_LEAVES_RUNNABLE);
	pp_cost_probe_end(pp_waits_costs(data), timed);
}

/* A thread can be woken before it has switched out. It has then not waited, and is skipped. */
static void on_wakeup(void *data, PP_WAKEUP_PARAMETERS)
{
	bool timed = pp_cost_probe_begin(pp_waits_costs(data));
	struct pp_thread *thread = pp_waits_thread(data, task);

	if (thread && thread->blocked_at) {
		thread->runnable_at = ktime_get_mono_fast_ns();
		thread->blocked_for = pp_time_since(thread->blocked_at, thread->runnable_at);
		thread->blocked_at = 0;
	}
	pp_cost_probe_end(pp_waits_costs(data), timed);
}

static void on_wakeup_new(void *data, PP_WAKEUP_PARAMETERS)
{
	bool timed = pp_cost_probe_begin(pp_waits_costs(data));
	struct pp_thread *thread =
		is_armed_on(data, task_cpu(task)) ? find_or_add(data, task) : NULL;

	if (thread)
		begin_wait(thread, task, true, ktime_get_mono_fast_ns());
	pp_cost_probe_end(pp_waits_costs(data), timed);
}

/* sched_wakeup is attached first, so that no wait begins before its end can be seen. */
static const struct pp_tracepoint_probe probes[] = {
	{ "sched_wakeup", on_wakeup },
	{ "sched_switch", on_switch },
	{ "sched_wakeup_new", on_wakeup_new },
};

/* Sizes the table for twice the present threads, or for THREADS_PER_CPU on each CPU if more. */
static unsigned int bucket_bits(void)
{
	struct task_struct *process, *task;
	unsigned int threads = 0;

	rcu_read_lock();
	for_each_process_thread(process, task)
		threads++;
	rcu_read_unlock();
	threads = max(2 * threads, num_present_cpus() * THREADS_PER_CPU);
	return clamp_t(unsigned int, order_base_2(threads / THREADS_PER_BUCKET), MIN_BUCKET_BITS,
		       MAX_BUCKET_BITS);
}

/*
 * Gives each user thread a slot before the probes are armed, since a busy thread may contend for
 * locks and never switch out. No slot can leak: a thread that has an mm under task_lock() has yet
 * to make its last switch, which releases the slot.
 */
static void add_existing_threads(struct pp_waits *waits)
{
	u64 now = ktime_get_mono_fast_ns();
	struct task_struct *process, *task;
	struct pp_thread *thread;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if (is_kernel_thread(task))
			continue;
		task_lock(task);
		thread = task->mm ? find_or_add(waits, task) : NULL;
		/* If the thread runs before the arming, its switch count invalidates this wait. */
		if (thread && pp_compat_task_is_runnable(task))
			begin_wait(thread, task, true, now);
		task_unlock(task);
	}
	rcu_read_unlock();
}

static bool may_have_unseen_wait(struct pp_waits *waits, struct task_struct *task)
{
	struct pp_thread *thread;

	if (is_kernel_thread(task) || pp_compat_task_state(task) == TASK_RUNNING ||
	    !pp_sampler_covers(waits->trigger.sampler, task_cpu(task)))
		return false;
	thread = find(waits, task);
	/* This is only a hint. The caller checks again under the task's pi_lock. */
	return !thread || !data_race(READ_ONCE(thread->blocked_at));
}

/*
 * Starts timing the threads that are already asleep, since a deadlocked one would never reach a
 * probe. This runs after the arming, so that no wait can begin unseen in between. A thread's
 * pi_lock keeps it asleep, and so keeps the probes away from its slot.
 */
static void begin_existing_waits(struct pp_waits *waits)
{
	u64 now = ktime_get_mono_fast_ns();
	struct task_struct *process, *task;
	struct pp_thread *thread;
	unsigned long flags;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if (!may_have_unseen_wait(waits, task))
			continue;
		raw_spin_lock_irqsave(&task->pi_lock, flags);
		thread = pp_compat_task_is_asleep(task) ? find_or_add(waits, task) : NULL;
		if (thread && !thread->blocked_at)
			begin_wait(thread, task, false, now);
		raw_spin_unlock_irqrestore(&task->pi_lock, flags);
	}
	rcu_read_unlock();
}

static void waits_init_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu)
{
	struct pp_waits_cpu *state = pp_trigger_cpu(trigger, cpu);

	state->cpu = cpu;
	state->waits = pp_waits_of(trigger);
	pp_compat_init_hard_work(&state->work, on_resumed);
	pp_contention_init_cpu(&state->contention);
}

static int waits_start(struct pp_trigger *trigger, struct netlink_ext_ack *extack)
{
	struct pp_waits *waits = pp_waits_of(trigger);
	int err = pp_slots_init(&waits->threads, bucket_bits(), sizeof(struct pp_thread));
	unsigned int i;

	/* Attaching by name accepts any pointer, so have the compiler check the prototypes. */
	check_trace_callback_type_sched_wakeup(on_wakeup);
	check_trace_callback_type_sched_switch(on_switch);
	check_trace_callback_type_sched_wakeup_new(on_wakeup_new);
	for (i = 0; !err && i < ARRAY_SIZE(probes); i++) {
		err = pp_compat_tracepoint_attach(probes[i].name, probes[i].function, waits);
		waits->probe_count += !err;
	}
	if (!err && PP_HAS_CONTENTION && pp_sampler_wants(trigger->sampler, PYROPROF_RECORD_MUTEX))
		err = pp_contention_start(waits);
	if (err) {
		NL_SET_ERR_MSG(extack, "the scheduler could not be probed");
		return err;
	}
	add_existing_threads(waits);
	/* Pairs with the acquires in is_armed_on() and in contention.c. */
	smp_store_release(&waits->armed, true);
	begin_existing_waits(waits);
	/* The second pass finds threads that were halfway through a switch or a delayed dequeue. */
	pp_compat_synchronize_sched();
	begin_existing_waits(waits);
	return 0;
}

/* On return, no probe, irq_work or notifier of this trigger is running, and none will run. */
static void waits_stop(struct pp_trigger *trigger)
{
	struct pp_waits *waits = pp_waits_of(trigger);
	unsigned int number;

	if (!waits->threads.keys)
		return;
	WRITE_ONCE(waits->armed, false);
	pp_contention_stop(waits);
	while (waits->probe_count) {
		unsigned int i = --waits->probe_count;

		pp_compat_tracepoint_detach(probes[i].name, probes[i].function, waits);
	}
	pp_compat_tracepoint_wait();
	for_each_possible_cpu(number) {
		struct pp_waits_cpu *state = pp_trigger_find_cpu(trigger, number);

		if (state)
			irq_work_sync(&state->work);
	}
	pp_contention_uninit(waits);
	pp_waits_end_list(waits);
	pp_slots_uninit(&waits->threads);
}

static size_t waits_memory(struct pp_trigger *trigger)
{
	struct pp_waits *waits = pp_waits_of(trigger);

	return pp_slots_memory(&waits->threads) + pp_slots_memory(&waits->contention.deferred);
}

const struct pp_trigger_ops pp_waits_ops = {
	.types = PYROPROF_TYPE(PYROPROF_RECORD_BLOCK) | PYROPROF_TYPE(PYROPROF_RECORD_MUTEX) |
		 PYROPROF_TYPE(PYROPROF_RECORD_RUNQUEUE),
	.features = (IS_ENABLED(CONFIG_TRACEPOINTS) ? PYROPROF_FEATURE_WAITS : 0) |
		    (PP_HAS_CONTENTION ? PYROPROF_FEATURE_KERNEL_LOCKS : 0),
	.size = sizeof(struct pp_waits),
	.cpu_size = sizeof(struct pp_waits_cpu),
	.init_cpu = waits_init_cpu,
	.start = waits_start,
	.stop = waits_stop,
	.memory = waits_memory,
};
