// SPDX-License-Identifier: GPL-2.0-only
/*
 * Runs LIST_WAITS, which records the waits that have not ended. It runs in process context, and
 * joins the sample path only while it holds a thread's pi_lock.
 */
#include <linux/ktime.h>

#include "compat/scheduler.h"
#include "triggers/waits.h"

/* A shorter wait is likely to end, and its stack to change, before the reader copies it. */
#define MIN_WAIT_NS (50 * NSEC_PER_MSEC)

/* Enough for a record with the deepest kernel stack. */
#define RECORD_SIZE SZ_2K

static bool is_long(struct pp_thread *thread, u64 until)
{
	/* This is only a hint, unless the caller holds the thread's pi_lock. */
	u64 blocked_at = data_race(READ_ONCE(thread->blocked_at));

	return blocked_at && blocked_at + MIN_WAIT_NS <= until;
}

/* Returns how many records were written, or -EAGAIN if the ring is too full. */
static int record(struct pp_waits *waits, struct task_struct *task, struct pp_thread *thread,
		  u64 until)
{
	struct pp_sampler *sampler = waits->trigger.sampler;
	struct pp_cpu *cpu = pp_sampler_cpu(sampler, smp_processor_id());
	struct pp_event event = {
		.flags = pp_waits_flags(sampler, task) | PYROPROF_SAMPLE_OPEN,
		.task = task,
		.time = ktime_get_mono_fast_ns(),
		.size = until - thread->blocked_at,
		.weight = until - thread->blocked_at,
	};
	int written;

	if (!cpu)
		return 0;
	/* Leave room for two records, padding at the ring's end, and deferred lock waits. */
	if (pp_ring_used(&cpu->ring) > cpu->ring.size - (3 + thread->deferred) * RECORD_SIZE)
		return -EAGAIN;
	written = thread->deferred;
	pp_contention_record(pp_trigger_cpu(&waits->trigger, cpu), task, thread);
	thread->blocked_at = until;
	event.type = PYROPROF_RECORD_BLOCK;
	if (pp_sampler_wants(sampler, event.type))
		written += pp_sample_take(cpu, &event);
	event.type = PYROPROF_RECORD_MUTEX;
	if (pp_sampler_wants(sampler, event.type) && event.flags & PYROPROF_SAMPLE_FUTEX_LOCK)
		written += pp_sample_take(cpu, &event);
	return written;
}

/*
 * Every wake-up takes pi_lock. While we hold it, a sleeping thread cannot run, so its stack, its mm
 * and its slot stay as they are. A tracer can still change its registers, which spoils the record
 * and nothing else.
 */
static int list_thread(struct pp_waits *waits, struct task_struct *task, u64 until)
{
	struct pp_thread *thread = pp_slots_find(&waits->threads, (unsigned long)task);
	unsigned long flags;
	int result = 0;

	if (!thread || !is_long(thread, until) ||
	    !pp_targets_match(&waits->trigger.sampler->targets, task))
		return 0;
	raw_spin_lock_irqsave(&task->pi_lock, flags);
	pp_cost_begin(pp_waits_costs(waits));
	if (pp_compat_task_is_asleep(task) && is_long(thread, until) &&
	    pp_thread_is_up_to_date(thread, task))
		result = record(waits, task, thread, until);
	pp_cost_end_request(pp_waits_costs(waits));
	raw_spin_unlock_irqrestore(&task->pi_lock, flags);
	return result;
}

void pp_waits_end_list(struct pp_waits *waits)
{
	if (!waits->next_process)
		return;
	put_task_struct(waits->next_process);
	put_task_struct(waits->next_thread);
	waits->next_process = NULL;
}

/*
 * Under RCU. Resumes where the last request stopped, or starts again if that thread has gone. That
 * only costs time: listing a wait resets its start, so no wait is listed twice.
 */
static void find_resume_point(struct pp_waits *waits, u64 until, struct task_struct **process,
			      struct task_struct **task)
{
	bool resumes = waits->next_process && waits->listed_until == until &&
		       pp_compat_process_is_listed(waits->next_process) &&
		       pid_alive(waits->next_thread);

	*process = resumes ? waits->next_process : &init_task;
	*task = resumes ? waits->next_thread : &init_task;
}

int pp_waits_list(struct pp_waits *waits, u64 until)
{
	struct task_struct *process, *task;
	unsigned int listed = 0;
	int result;

	if (!waits->probe_count || until > ktime_get_mono_fast_ns() + NSEC_PER_MSEC)
		return -EINVAL;
	rcu_read_lock();
	find_resume_point(waits, until, &process, &task);
	do {
		result = listed < PYROPROF_LISTED_WAITS ? list_thread(waits, task, until) : -EAGAIN;
		listed += result > 0;
	} while (result >= 0 && pp_compat_next_thread(&process, &task));
	if (result < 0) {
		get_task_struct(process);
		get_task_struct(task);
	}
	rcu_read_unlock();
	pp_waits_end_list(waits);
	if (result >= 0)
		return 0;
	waits->next_process = process;
	waits->next_thread = task;
	waits->listed_until = until;
	return result;
}
