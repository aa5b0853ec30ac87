// SPDX-License-Identifier: GPL-2.0-only
#include "waits.h"

#include <linux/ktime.h>

#include "compat/scheduler.h"
#include "compat/tracepoint.h"
#include "sample.h"

#define THREAD_BUCKET_BITS 12 /* buckets begin to overflow at about 25,000 threads */
#define LEAST_BAR_BITS 12 /* of nanoseconds */
#define WAIT_TYPES GENMASK(PYROPROF_RECORD_RUNQUEUE, PYROPROF_RECORD_BLOCK)

static u64 since(u64 then, u64 now)
{
	return then && now > then ? now - then : 0;
}

static struct pp_thread *find(struct pp_session *session, struct task_struct *task)
{
	return pp_slots_find(&session->waits.threads, (unsigned long)task);
}

/* A task that is running elsewhere may be changing its other flags. */
static bool is_kernel_thread(const struct task_struct *task)
{
	return READ_ONCE(task->flags) & PF_KTHREAD;
}

static struct pp_thread *find_or_add(struct pp_session *session, struct task_struct *task)
{
	struct pp_thread *thread;

	if (is_kernel_thread(task))
		return NULL;
	thread = find(session, task);
	if (thread)
		return thread;
	thread = pp_slots_claim(&session->waits.threads, (unsigned long)task);
	if (thread)
		*thread = (struct pp_thread){};
	else
		atomic64_inc(&session->table_misses);
	return thread;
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
		       pp_walkers_say_parks(&session->walkers, task);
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
	if (!pp_sample_choose(cpu, event, LEAST_BAR_BITS))
		return;
	cpu->resumption.task = event->task;
	cpu->resumption.sizes[type] = size;
	cpu->resumption.weights[type] = event->weight;
}

static void switch_in(struct pp_cpu *cpu, struct task_struct *task, const struct pp_thread *thread,
		      u64 now)
{
	u64 blocked_for = thread->blocked_for + since(thread->blocked_at, now);
	struct pp_event event = { .task = task, .time = now };
	u32 flags = blocked_for ? pp_waits_flags(cpu->session, task) : 0;

	choose(cpu, &event, PYROPROF_RECORD_BLOCK, blocked_for);
	if (flags & PYROPROF_SAMPLE_FUTEX_LOCK)
		choose(cpu, &event, PYROPROF_RECORD_MUTEX, blocked_for);
	choose(cpu, &event, PYROPROF_RECORD_RUNQUEUE, since(thread->runnable_at, now));
	if (cpu->resumption.task) {
		cpu->resumption.flags = flags;
		irq_work_queue(&cpu->resumption.work);
	}
}

/* Interrupts are off, and the run queue is locked. */
static void on_switch(void *data, PP_SWITCH_PARAMETERS)
{
	struct pp_session *session = data;
	struct pp_cpu *cpu = pp_session_cpu(session, smp_processor_id());
	struct pp_thread *thread = find_or_add(session, prev);
	u64 now = ktime_get_mono_fast_ns();

	if (thread) {
		thread->runnable_at = PP_SWITCH_LEAVES_RUNNABLE ? now : 0;
		thread->blocked_at = thread->runnable_at ? 0 : now;
		if (pp_compat_task_state(prev) == TASK_DEAD)
			pp_slots_release(&session->waits.threads, thread);
	}

	if (cpu && cpu->resumption.task)
		settle(cpu, false);
	thread = is_kernel_thread(next) ? NULL : find(session, next);
	if (!thread)
		return;
	if (cpu)
		switch_in(cpu, next, thread, now);
	thread->blocked_at = thread->runnable_at = thread->blocked_for = 0;
}

/* A thread that had yet to switch out is also woken, and has not waited. */
static void on_wakeup(void *data, PP_WAKEUP_PARAMETERS)
{
	struct pp_thread *thread = is_kernel_thread(task) ? NULL : find(data, task);

	if (thread && thread->blocked_at) {
		thread->runnable_at = ktime_get_mono_fast_ns();
		thread->blocked_for = since(thread->blocked_at, thread->runnable_at);
		thread->blocked_at = 0;
	}
}

/* The slot may be that of an earlier task at this address, which ended before the probes began. */
static void on_birth(void *data, PP_WAKEUP_PARAMETERS)
{
	struct pp_thread *thread = find_or_add(data, task);

	if (thread)
		*thread = (struct pp_thread){ .runnable_at = ktime_get_mono_fast_ns() };
}

/* A sleeping lock takes spinlocks inside it, and a mutex begins twice if it first spins. */
static void on_contention_begin(void *data, void *lock, unsigned int flags)
{
	struct pp_thread *thread = pp_compat_in_task() ? find(data, current) : NULL;

	if (thread && !thread->lock) {
		thread->lock = lock;
		thread->lock_at = ktime_get_mono_fast_ns();
	} else if (thread && thread->lock == lock && flags == LCB_F_SPIN) {
		thread->in_spinlock = true;
	}
}

static void on_contention_end(void *data, void *lock, int result)
{
	struct pp_thread *thread = pp_compat_in_task() ? find(data, current) : NULL;
	struct pp_event event = { .type = PYROPROF_RECORD_MUTEX, .task = current };
	unsigned long flags;
	struct pp_cpu *cpu;

	if (!thread || thread->lock != lock)
		return;
	if (thread->in_spinlock) {
		thread->in_spinlock = false;
		return;
	}
	local_irq_save(flags);
	event.time = ktime_get_mono_fast_ns();
	event.size = since(thread->lock_at, event.time);
	cpu = pp_session_cpu(data, smp_processor_id());
	/* Under a futex lock, the scheduler's probes have counted the time already. */
	if (cpu && !waits_for_futex_lock(data, current) &&
	    pp_sample_choose(cpu, &event, LEAST_BAR_BITS))
		pp_sample_take(cpu, &event);
	thread->lock = NULL;
	local_irq_restore(flags);
}

/* Each is registered after those that end what it begins. */
static const struct {
	const char *name;
	void *function;
} probes[] = {
	{ "sched_wakeup", on_wakeup },
	{ "sched_switch", on_switch },
	{ "sched_wakeup_new", on_birth },
	{ "contention_end", on_contention_end },
	{ "contention_begin", on_contention_begin },
};

#define SCHEDULER_PROBES 3

/* Before the probes. A busy thread may contend for locks and never switch out. */
static void add_existing_threads(struct pp_session *session)
{
	struct task_struct *process, *task;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		if (!READ_ONCE(task->exit_state))
			find_or_add(session, task);
	}
	rcu_read_unlock();
}

/*
 * After them, so that no wait slips between the two. A thread that is already waiting, as in a
 * deadlock, may never pass a probe. Its pi_lock keeps it asleep, and the probes off its slot.
 */
static void begin_existing_waits(struct pp_session *session)
{
	u64 now = ktime_get_mono_fast_ns();
	struct task_struct *process, *task;
	struct pp_thread *thread;
	unsigned long flags;

	rcu_read_lock();
	for_each_process_thread(process, task) {
		raw_spin_lock_irqsave(&task->pi_lock, flags);
		thread = pp_compat_task_is_asleep(task) ? find_or_add(session, task) : NULL;
		if (thread && !thread->blocked_at)
			thread->blocked_at = now;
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

	PP_CHECK_PROBES(on_switch, on_wakeup, on_contention_begin, on_contention_end);
	if (!(session->config.types & WAIT_TYPES))
		return 0;
	err = pp_slots_init(&waits->threads, THREAD_BUCKET_BITS, sizeof(struct pp_thread));
	if (err)
		return err;
	add_existing_threads(session);
	for (i = 0; i < count && !err; i++) {
		err = pp_compat_tracepoint_attach(probes[i].name, probes[i].function, session);
		waits->probe_count += !err;
	}
	if (err) {
		pp_waits_stop(session);
		return err;
	}
	begin_existing_waits(session);
	/* Again, for one that was halfway through a switch or a delayed dequeue. */
	tracepoint_synchronize_unregister();
	begin_existing_waits(session);
	return 0;
}

void pp_waits_stop(struct pp_session *session)
{
	struct pp_waits *waits = &session->waits;
	unsigned int cpu;

	while (waits->probe_count) {
		unsigned int i = --waits->probe_count;

		pp_compat_tracepoint_detach(probes[i].name, probes[i].function, session);
	}
	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_session_cpu(session, cpu);

		if (state)
			irq_work_sync(&state->resumption.work);
	}
	pp_slots_uninit(&waits->threads);
}
