// SPDX-License-Identifier: GPL-2.0-only
#include "waits.h"

#include <linux/ktime.h>
#include <linux/log2.h>

#include "compat/scheduler.h"
#include "compat/tracepoint.h"
#include "sample.h"

#define WAIT_TYPES GENMASK(PYROPROF_RECORD_RUNQUEUE, PYROPROF_RECORD_BLOCK)

/* Buckets begin to overflow at about 6 threads each, which is 25,000 in the smallest table. */
#define MIN_BUCKET_BITS 12
#define MAX_BUCKET_BITS 16
#define THREADS_PER_BUCKET 4
#define THREADS_PER_CPU 256

/* A task that is running elsewhere may be changing its other flags. */
static bool is_kernel_thread(const struct task_struct *task)
{
	return READ_ONCE(task->flags) & PF_KTHREAD;
}

static struct pp_thread *find(struct pp_session *session, struct task_struct *task)
{
	return is_kernel_thread(task) ? NULL
				      : pp_slots_find(&session->waits.threads, (unsigned long)task);
}

static struct pp_thread *find_or_add(struct pp_session *session, struct task_struct *task)
{
	struct pp_thread *thread = find(session, task);

	if (thread || is_kernel_thread(task))
		return thread;
	thread = pp_slots_claim(&session->waits.threads, (unsigned long)task);
	if (thread)
		*thread = (struct pp_thread){};
	else
		pp_session_count_miss(session);
	return thread;
}

static bool is_armed_on(struct pp_session *session, unsigned int cpu)
{
	/* Pairs with the release in pp_waits_start(), before which the table is the start's. */
	return pp_session_samples(session, cpu) && smp_load_acquire(&session->waits.armed);
}

struct pp_thread *pp_waits_thread(struct pp_session *session, struct task_struct *task)
{
	return is_armed_on(session, task_cpu(task)) ? find(session, task) : NULL;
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
 * The locks of glibc, musl and Rust wait while their word is 2, 3 or has the top bit; and parking,
 * while it is all ones. A condition's word is mostly a count, but musl's is 2, so the reader checks
 * by the names in the stack. Only those tell, for a runtime that parks its threads on conditions.
 */
static bool waits_for_futex_lock(struct pp_session *session, struct task_struct *task)
{
	struct pt_regs *regs = task_pt_regs(task);
	u32 operation = pp_arch_argument(regs, 1) & FUTEX_CMD_MASK;
	u32 word = pp_arch_argument(regs, 2);

	if (syscall_get_nr(task, regs) != __NR_futex)
		return false;
	if (operation == FUTEX_WAIT || operation == FUTEX_WAIT_BITSET)
		return word == 2 || word == 3 || (word & FUTEX_WAITERS && word != U32_MAX) ||
		       pp_walkers_parks_on_condvars(&session->walkers, task);
	return operation == FUTEX_LOCK_PI || operation == FUTEX_LOCK_PI2;
}

u32 pp_waits_flags(struct pp_session *session, struct task_struct *task)
{
	return (task->in_iowait ? PYROPROF_SAMPLE_IOWAIT : 0) |
	       (waits_for_futex_lock(session, task) ? PYROPROF_SAMPLE_FUTEX_LOCK : 0);
}

/* Samples the chosen waits if their thread is running, and counts them as lost if not. */
static void settle(struct pp_cpu *cpu, bool resumed)
{
	struct pp_resumption *resumption = &cpu->resumption;
	struct pp_event event = { .flags = resumption->flags,
				  .task = current,
				  .time = ktime_get_mono_fast_ns() };

	for (event.type = PYROPROF_RECORD_BLOCK; event.type <= PYROPROF_RECORD_RUNQUEUE;
	     event.type++) {
		event.size = resumption->sizes[event.type];
		event.weight = resumption->weights[event.type];
		resumption->weights[event.type] = 0;
		if (event.weight && resumed)
			pp_sample_take(cpu, &event);
		else if (event.weight)
			pp_sample_count_loss(cpu, event.type, event.weight);
	}
	resumption->task = NULL;
}

/* Runs as soon as the switch has enabled interrupts, on top of the resumed thread's stack. */
static void on_resumed(struct irq_work *work)
{
	struct pp_cpu *cpu = container_of(work, struct pp_cpu, resumption.work);

	settle(cpu, cpu->resumption.task == current);
}

void pp_resumption_init(struct pp_resumption *resumption)
{
	pp_compat_init_hard_work(&resumption->work, on_resumed);
}

static void choose(struct pp_cpu *cpu, struct pp_event *event, enum pyroprof_record_type type,
		   u64 size)
{
	event->type = type;
	event->size = size;
	if (!pp_sample_choose(cpu, event, PP_WAIT_MIN_THRESHOLD_BITS))
		return;
	cpu->resumption.task = event->task;
	cpu->resumption.sizes[type] = size;
	cpu->resumption.weights[type] = event->weight;
}

static void switch_in(struct pp_cpu *cpu, struct task_struct *task, const struct pp_thread *thread,
		      u64 now)
{
	u64 blocked_for = thread->blocked_for + pp_time_since(thread->blocked_at, now);
	struct pp_event event = { .task = task, .time = now };
	u32 flags = blocked_for ? pp_waits_flags(cpu->session, task) : 0;

	choose(cpu, &event, PYROPROF_RECORD_BLOCK, blocked_for);
	if (flags & PYROPROF_SAMPLE_FUTEX_LOCK)
		choose(cpu, &event, PYROPROF_RECORD_MUTEX, blocked_for);
	choose(cpu, &event, PYROPROF_RECORD_RUNQUEUE, pp_time_since(thread->runnable_at, now));
	if (cpu->resumption.task) {
		cpu->resumption.flags = flags;
		irq_work_queue(&cpu->resumption.work);
	}
}

static void forget_thread(struct pp_session *session, struct pp_cpu *cpu, struct task_struct *task)
{
	struct pp_thread *thread = find(session, task);

	if (!thread)
		return;
	if (thread->deferred)
		pp_contention_abandon(session, cpu, task, thread);
	pp_slots_release(&session->waits.threads, thread);
}

/* Interrupts are off, and the run queue is locked. */
static void on_switch(void *data, PP_SWITCH_PARAMETERS)
{
	struct pp_session *session = data;
	struct pp_cpu *cpu = pp_session_cpu(session, smp_processor_id());
	bool dead = pp_compat_task_state(prev) == TASK_DEAD;
	struct pp_thread *thread;
	u64 now;

	if (dead)
		forget_thread(session, cpu, prev);
	if (cpu)
		pp_contention_switch_out(&cpu->contention);
	if (!is_armed_on(session, smp_processor_id()))
		return;
	now = ktime_get_mono_fast_ns();
	thread = dead ? NULL : find_or_add(session, prev);
	if (thread)
		begin_wait(thread, prev, PP_SWITCH_LEAVES_RUNNABLE, now);

	if (cpu && cpu->resumption.task)
		settle(cpu, false);
	thread = find(session, next);
	if (!thread)
		return;
	if (cpu && pp_thread_is_up_to_date(thread, next))
		switch_in(cpu, next, thread, now);
	if (cpu && thread->deferred)
		pp_contention_switch_in(&cpu->contention);
	thread->blocked_at = thread->runnable_at = thread->blocked_for = 0;
}

/* A thread that had yet to switch out is also woken, and has not waited. */
static void on_wakeup(void *data, PP_WAKEUP_PARAMETERS)
{
	struct pp_thread *thread = pp_waits_thread(data, task);

	if (thread && thread->blocked_at) {
		thread->runnable_at = ktime_get_mono_fast_ns();
		thread->blocked_for = pp_time_since(thread->blocked_at, thread->runnable_at);
		thread->blocked_at = 0;
	}
}

static void on_wakeup_new(void *data, PP_WAKEUP_PARAMETERS)
{
	struct pp_thread *thread =
		is_armed_on(data, task_cpu(task)) ? find_or_add(data, task) : NULL;

	if (thread)
		begin_wait(thread, task, true, ktime_get_mono_fast_ns());
}

static const struct {
	const char *name;
	void *function;
} probes[] = {
	{ "sched_wakeup", on_wakeup },
	{ "sched_switch", on_switch },
	{ "sched_wakeup_new", on_wakeup_new },
	{ "contention_end", pp_contention_on_end },
	{ "contention_begin", pp_contention_on_begin },
};

#define SCHEDULER_PROBES 3

/* The table has room for twice the threads that there are, or for what so many CPUs may run. */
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
 * Before the probes are armed. A busy thread may contend for locks and never switch out. One that
 * has its memory under task_lock() has yet to make its last switch, which releases its slot.
 */
static void add_existing_threads(struct pp_session *session)
{
	u64 now = ktime_get_mono_fast_ns();
	struct task_struct *process, *task;
	struct pp_thread *thread;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if (is_kernel_thread(task))
			continue;
		task_lock(task);
		thread = task->mm ? find_or_add(session, task) : NULL;
		/* If it is running, or runs before the arming, its next switch voids this. */
		if (thread && pp_compat_task_is_runnable(task))
			begin_wait(thread, task, true, now);
		task_unlock(task);
	}
	rcu_read_unlock();
}

static bool may_have_unseen_wait(struct pp_session *session, struct task_struct *task)
{
	struct pp_thread *thread;

	if (is_kernel_thread(task) || pp_compat_task_state(task) == TASK_RUNNING ||
	    !pp_session_samples(session, task_cpu(task)))
		return false;
	thread = find(session, task);
	/* Only a hint: the caller looks again once the task is kept asleep. */
	return !thread || !data_race(READ_ONCE(thread->blocked_at));
}

/*
 * After the arming, so that no wait slips between the two. A thread that is already waiting, as in
 * a deadlock, may never pass a probe. Its pi_lock keeps it asleep, and the probes off its slot.
 */
static void begin_existing_waits(struct pp_session *session)
{
	u64 now = ktime_get_mono_fast_ns();
	struct task_struct *process, *task;
	struct pp_thread *thread;
	unsigned long flags;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if (!may_have_unseen_wait(session, task))
			continue;
		raw_spin_lock_irqsave(&task->pi_lock, flags);
		thread = pp_compat_task_is_asleep(task) ? find_or_add(session, task) : NULL;
		if (thread && !thread->blocked_at)
			begin_wait(thread, task, false, now);
		raw_spin_unlock_irqrestore(&task->pi_lock, flags);
	}
	rcu_read_unlock();
}

int pp_waits_start(struct pp_session *session)
{
	bool locks = PP_HAS_CONTENTION && pp_session_wants(session, PYROPROF_RECORD_MUTEX);
	unsigned int count = locks ? ARRAY_SIZE(probes) : SCHEDULER_PROBES, i;
	struct pp_waits *waits = &session->waits;
	int err;

	PP_CHECK_PROBES(on_switch, on_wakeup, pp_contention_on_begin, pp_contention_on_end);
	if (!(session->config.types & WAIT_TYPES))
		return 0;
	err = pp_slots_init(&waits->threads, bucket_bits(), sizeof(struct pp_thread));
	if (!err && locks)
		err = pp_contention_init(session);
	for (i = 0; i < count && !err; i++) {
		err = pp_compat_tracepoint_attach(probes[i].name, probes[i].function, session);
		waits->probe_count += !err;
	}
	if (err) {
		pp_waits_stop(session);
		return err;
	}
	add_existing_threads(session);
	/* Pairs with the acquire in is_armed_on(). */
	smp_store_release(&waits->armed, true);
	begin_existing_waits(session);
	/* Again, for one that was halfway through a switch or a delayed dequeue. */
	pp_compat_synchronize_sched();
	begin_existing_waits(session);
	return 0;
}

void pp_waits_stop(struct pp_session *session)
{
	struct pp_waits *waits = &session->waits;
	unsigned int cpu;

	if (!waits->threads.keys)
		return;
	WRITE_ONCE(waits->armed, false);
	pp_contention_stop(session);
	while (waits->probe_count) {
		unsigned int i = --waits->probe_count;

		pp_compat_tracepoint_detach(probes[i].name, probes[i].function, session);
	}
	pp_compat_tracepoint_wait();
	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_session_cpu(session, cpu);

		if (state)
			irq_work_sync(&state->resumption.work);
	}
	pp_contention_uninit(session);
	pp_waits_end_list(waits);
	pp_slots_uninit(&waits->threads);
}
