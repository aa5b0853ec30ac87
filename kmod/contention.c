// SPDX-License-Identifier: GPL-2.0-only
#include "contention.h"

#include <linux/ktime.h>
#include <linux/log2.h>

#include "compat/scheduler.h"
#include "sample.h"
#include "user_stack.h"

#define MIN_BUCKET_BITS 6
#define MAX_BUCKET_BITS 10
#define BUCKETS_PER_CPU 4
#define FRACTION_BITS 8

/* One or more sampled waits. Its key is its task's address plus its number in that task. */
struct deferred {
	u64 weight;
	u64 events; /* how many waits the weight stands for, with FRACTION_BITS */
	unsigned long sp, ip; /* the user's */
	struct pp_kernel_stack kernel;
};

static struct deferred *deferred_of(struct pp_session *session, struct task_struct *task,
				    unsigned int number)
{
	return pp_slots_find(&session->waits.deferred, (unsigned long)task + number);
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
static struct deferred *find_or_add(struct pp_session *session, struct pp_thread *thread,
				    const struct pp_kernel_stack *kernel)
{
	struct deferred *wait;
	unsigned int i;

	for (i = 0; i < thread->deferred; i++) {
		wait = deferred_of(session, current, i);
		if (is_same_stack(wait, kernel))
			return wait;
	}
	wait = i < PP_MAX_DEFERRED
		       ? pp_slots_claim(&session->waits.deferred, (unsigned long)current + i)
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

/* Returns false if the wait must be recorded now. No capture has the scratch space meanwhile. */
static bool defer(struct pp_cpu *cpu, struct pp_thread *thread, const struct pp_event *event)
{
	struct deferred *wait;

	if (local_read(&cpu->sampling))
		return false;
	pp_kernel_stack_take(&cpu->capture.kernel, current, NULL);
	wait = find_or_add(cpu->session, thread, &cpu->capture.kernel);
	if (!wait)
		return false;
	wait->weight += event->weight;
	wait->events += (event->weight << FRACTION_BITS) / event->size;
	irq_work_queue(&cpu->contention.work);
	return true;
}

/* A sleeping lock takes spinlocks inside it, and a mutex begins twice if it first spins. */
void pp_contention_on_begin(void *data, void *lock, unsigned int flags)
{
	struct pp_thread *thread = pp_compat_in_task() ? pp_waits_thread(data, current) : NULL;

	if (thread && !thread->lock) {
		thread->lock = lock;
		thread->lock_at = ktime_get_mono_fast_ns();
	} else if (thread && thread->lock == lock && flags == LCB_F_SPIN) {
		thread->in_spinlock = true;
	}
}

static void sample_wait(struct pp_session *session, struct pp_thread *thread)
{
	struct pp_event event = { .type = PYROPROF_RECORD_MUTEX, .task = current };
	struct pp_cpu *cpu = pp_session_cpu(session, smp_processor_id());

	event.time = ktime_get_mono_fast_ns();
	event.size = pp_time_since(thread->lock_at, event.time);
	/* Under a futex lock, the scheduler's probes have counted the time already. */
	if (!cpu || pp_waits_flags(session, current) & PYROPROF_SAMPLE_FUTEX_LOCK ||
	    !pp_sample_choose(cpu, &event, PP_WAIT_MIN_THRESHOLD_BITS))
		return;
	if (pp_user_regs(current)) {
		if (defer(cpu, thread, &event))
			return;
		event.flags = PYROPROF_SAMPLE_LATE;
	}
	pp_sample_take(cpu, &event);
}

/* A wait may end on a CPU that is left out, so its slot is looked for there too. */
void pp_contention_on_end(void *data, void *lock, int result)
{
	struct pp_session *session = data;
	struct pp_thread *thread = NULL;
	unsigned long flags;

	/* Pairs with the release in pp_waits_start(). */
	if (pp_compat_in_task() && smp_load_acquire(&session->waits.armed))
		thread = pp_slots_find(&session->waits.threads, (unsigned long)current);
	if (!thread || thread->lock != lock)
		return;
	if (thread->in_spinlock) {
		thread->in_spinlock = false;
		return;
	}
	local_irq_save(flags);
	if (pp_session_samples(session, smp_processor_id()))
		sample_wait(session, thread);
	thread->lock = NULL;
	local_irq_restore(flags);
}

void pp_contention_record(struct pp_cpu *cpu, struct task_struct *task, struct pp_thread *thread)
{
	while (thread->deferred) {
		struct deferred *wait = deferred_of(cpu->session, task, --thread->deferred);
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
		pp_sample_take(cpu, &event);
		pp_slots_release(&cpu->session->waits.deferred, wait);
	}
}

void pp_contention_abandon(struct pp_session *session, struct pp_cpu *cpu, struct task_struct *task,
			   struct pp_thread *thread)
{
	while (thread->deferred) {
		struct deferred *wait = deferred_of(session, task, --thread->deferred);

		if (cpu)
			pp_sample_count_loss(cpu, PYROPROF_RECORD_MUTEX, wait->weight);
		pp_slots_release(&session->waits.deferred, wait);
	}
}

void pp_contention_switch_out(struct pp_contention_cpu *cpu)
{
	if (!cpu->registered)
		return;
	user_return_notifier_unregister(&cpu->notifier);
	WRITE_ONCE(cpu->registered, false);
}

void pp_contention_switch_in(struct pp_contention_cpu *cpu)
{
	irq_work_queue(&cpu->work);
}

static void on_user_return(struct user_return_notifier *notifier)
{
	struct pp_cpu *cpu = container_of(notifier, struct pp_cpu, contention.notifier);
	struct pp_thread *thread;
	unsigned long flags;

	local_irq_save(flags);
	thread = pp_waits_thread(cpu->session, current);
	if (thread)
		pp_contention_record(cpu, current, thread);
	pp_contention_switch_out(&cpu->contention);
	local_irq_restore(flags);
}

/*
 * A probe can fire in the middle of a switch, and an interrupt cannot, so the notifier is always
 * for the task that it was registered in. A signal would change the user stack before it is called.
 */
static void on_interrupt(struct irq_work *work)
{
	struct pp_cpu *cpu = container_of(work, struct pp_cpu, contention.work);
	struct pp_thread *thread = pp_waits_thread(cpu->session, current);

	if (!thread || !thread->deferred)
		return;
	if (!pp_compat_can_notify_return() || signal_pending(current) || !pp_user_regs(current)) {
		pp_contention_record(cpu, current, thread);
	} else if (!cpu->contention.registered) {
		user_return_notifier_register(&cpu->contention.notifier);
		WRITE_ONCE(cpu->contention.registered, true);
	}
}

void pp_contention_cpu_init(struct pp_contention_cpu *cpu)
{
	pp_compat_init_hard_work(&cpu->work, on_interrupt);
	cpu->notifier.on_user_return = on_user_return;
}

int pp_contention_init(struct pp_session *session)
{
	unsigned int bits = order_base_2(num_present_cpus() * BUCKETS_PER_CPU);

	return pp_slots_init(&session->waits.deferred,
			     clamp_t(unsigned int, bits, MIN_BUCKET_BITS, MAX_BUCKET_BITS),
			     sizeof(struct deferred));
}

static void unregister_here(void *cpu)
{
	pp_contention_switch_out(cpu);
}

/* After the wait, no notifier is registered anew. A CPU that went offline has had a switch. */
void pp_contention_stop(struct pp_session *session)
{
	unsigned int cpu;

	if (!session->waits.deferred.keys)
		return;
	pp_compat_synchronize_sched();
	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_session_cpu(session, cpu);

		if (state && READ_ONCE(state->contention.registered))
			smp_call_function_single(cpu, unregister_here, &state->contention, true);
	}
}

static void count_unrecorded(struct pp_session *session)
{
	const struct pp_slots *slots = &session->waits.deferred;
	struct pp_cpu *cpu = pp_session_cpu(session, get_cpu());
	unsigned int i;

	for (i = 0; cpu && i < pp_slots_count(slots); i++) {
		const struct deferred *wait = pp_slots_at(slots, i);

		if (wait)
			pp_sample_count_loss(cpu, PYROPROF_RECORD_MUTEX, wait->weight);
	}
	put_cpu();
}

/* The wait is for a notifier that has unregistered itself, and has yet to return. */
void pp_contention_uninit(struct pp_session *session)
{
	unsigned int cpu;

	if (!session->waits.deferred.keys)
		return;
	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_session_cpu(session, cpu);

		if (state)
			irq_work_sync(&state->contention.work);
	}
	pp_compat_synchronize_sched();
	count_unrecorded(session);
	pp_slots_uninit(&session->waits.deferred);
}
