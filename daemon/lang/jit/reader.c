// SPDX-License-Identifier: Apache-2.0
#include "lang/jit/reader.h"

#define READ_MAX_NS (2 * NS_PER_SEC)

/* Reads the runtime's epoch afresh. Returns whether it has changed. */
static bool read_epoch(struct jit *jit, const struct jit_ops *ops)
{
	uint64_t before = jit->epoch;

	remote_forget(&jit->remote);
	jit->epoch = ops->epoch ? ops->epoch(jit) : 0;
	jit->now = now_ns();
	if (jit->epoch != before)
		jit->stable_since = jit->now;
	return jit->epoch != before;
}

/*
 * The first samples precede our first read of the process, so their requests are put off. If its
 * code does not change meanwhile, assume that it had not changed before.
 */
static void read_first_epoch(struct jit *jit, const struct jit_ops *ops)
{
	jit->observed = true;
	jit->is_deferred = read_epoch(jit, ops);
	jit->stable_since = 0;
}

static void unwind_all(struct task *task, struct jit *jit, const struct jit_ops *ops)
{
	vec_for_each(at, &jit->requests) {
		struct unwind_request *request = *at;

		request->jit_frames.len = 0;
		request->end = jit->was_over_budget ? END_JIT : ops->unwind_frames(jit, request);
		jit->was_over_budget = jit_is_over_budget(jit);
		if (jit->was_over_budget)
			request->end = END_JIT;
		task_note_progress(task);
	}
}

static void read_process(struct task *task, void **scratch)
{
	struct jit *jit = ((struct jit_read *)task)->jit;
	const struct jit_ops *ops = jit->code_map.runtime->jit;

	(void)scratch;
	process_memory_open(&jit->remote.memory, jit->pid, jit->requests.at[0]->task);
	jit->deadline = now_ns() + READ_MAX_NS;
	jit->is_deferred = jit->was_over_budget = false;
	jit->state = jit->state ?: ops->open(jit);
	if (jit->state && !jit->observed)
		read_first_epoch(jit, ops);
	if (jit->state && !jit->is_deferred) {
		read_epoch(jit, ops);
		unwind_all(task, jit, ops);
		/* If the epoch changed meanwhile, the reads may mix old and new code. */
		if (read_epoch(jit, ops))
			unwind_all(task, jit, ops);
	}
	remote_forget(&jit->remote);
}

static void read_free(struct task *task)
{
	jit_free(((struct jit_read *)task)->jit);
	free(task);
}

static void log_hung(const struct task *task, bool recovered)
{
	if (!recovered)
		log_warning("process %u does not answer reads, so its JIT code has no names",
			    task->pid);
}

const struct work_type jit_read_work = {
	.thread_name = "pyroprof-jit",
	.loss = "JIT code has no names",
	.deadline_ns = 4 * NS_PER_SEC,
	.max_hung = 4,
	.log = log_hung,
};

struct jit_read *jit_read_new(struct jit *jit, uint64_t serial)
{
	const struct jit_read read = { { read_process, read_free, serial, .pid = jit->pid }, jit };

	return xduplicate(&read, sizeof(read));
}
