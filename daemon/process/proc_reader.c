// SPDX-License-Identifier: Apache-2.0
#include "process/proc_reader.h"

#include "base/log.h"

#define POLL_NS (NS_PER_MS / 2)
#define BLOCKED_MAX_NS (100 * NS_PER_MS) /* for one read */
#define WAIT_MAX_NS (2 * NS_PER_SEC) /* for one read, even if its worker only lacks a CPU */

/* A token bucket for the time that we wait on blocked reads: a twentieth of all time. */
#define BUDGET_BURST_NS (500 * NS_PER_MS)
#define BUDGET_DIVISOR 20

static void log_stuck(const struct task *task, bool recovered)
{
	const char *comm = ((const struct proc_read *)task)->comm;

	if (recovered)
		log_info("process %u (%s) is no longer stuck", task->pid, comm);
	else
		log_warning(
			"process %u (%s) is stuck: reading its /proc files hangs, so its samples are [unknown] or [lost] until it recovers (look for a frozen or unreachable file system in /proc/%u/task/*/stack)",
			task->pid, comm, task->pid);
}

const struct work_type proc_read_work = {
	.thread_name = "pyroprof-proc",
	.loss = "some processes will be [unknown]",
	.max_hung = 1024,
	.stack_size = 256 * KIB, /* each hung thread's stack counts against the limit on data */
	.log = log_stuck,
	.log_after_ns = NS_PER_SEC, /* a healthy process can hold its lock over a large fork */
};

/* Charges @ns of waiting to the budget. Returns whether any is left. */
static bool spend(struct proc_reader *reader, uint64_t ns, uint64_t now)
{
	uint64_t limit = now + BUDGET_BURST_NS * BUDGET_DIVISOR;

	reader->paid_until = MIN(MAX(reader->paid_until, now) + ns * BUDGET_DIVISOR, limit);
	return reader->paid_until < limit;
}

/*
 * Returns false if a read hangs. Only time in which the worker is blocked is charged to the budget.
 * So healthy processes are still waited for on a busy host, and after stuck processes have used up
 * the budget. Each further stuck process then costs two polls.
 */
static bool wait_for_reads(struct proc_reader *reader)
{
	uint64_t now = now_ns(), waited_ns = 0, blocked_ns = 0, cpu_ns = UINT64_MAX;
	size_t pending = work_queue_wait(&reader->queue, 0);

	while (pending && blocked_ns < BLOCKED_MAX_NS && waited_ns < WAIT_MAX_NS) {
		uint64_t polled_at = now, pause;
		size_t before = pending;

		pending = work_queue_wait(&reader->queue, now + POLL_NS);
		now = now_ns();
		/* After a longer pause than this, the whole daemon must have been stopped. */
		pause = MIN(now - polled_at, BLOCKED_MAX_NS);
		waited_ns += pause;
		if (pending != before) {
			waited_ns = blocked_ns = 0;
		} else if (work_queue_is_blocked(&reader->queue, &cpu_ns)) {
			blocked_ns += pause;
			if (!spend(reader, pause, now))
				break;
		}
	}
	return !pending;
}

void proc_reader_run(struct proc_reader *reader, struct proc_read *const *reads, size_t count)
{
	for (size_t i = 0; i < count; i++)
		work_queue_submit(&reader->queue, &reads[i]->task);
	while (!wait_for_reads(reader))
		work_queue_give_up(&reader->queue);
}
