// SPDX-License-Identifier: Apache-2.0
#include "lang/jit/reader.h"

#define READ_MAX_NS (2 * NS_PER_SEC)
#define CACHED_MAX_NS (5 * NS_PER_MS) /* for one request on the drain thread */
#define EXTEND_MAX_NS                                                              \
	(5 * NS_PER_MS) /* pages are added to a snapshot only while it is this new \
			 */

/* Reads the runtime's epoch, and not from the snapshot. Returns whether it has changed. */
static bool read_epoch(struct jit *jit, const struct jit_ops *ops)
{
	uint64_t before = jit->epoch;
	struct remote snapshot;

	if (!ops->epoch)
		return false;
	snapshot = jit->remote;
	jit->remote = jit->epoch_pages;
	jit->remote.memory = snapshot.memory;
	remote_expire(&jit->remote);
	remote_prefetch(&jit->remote);
	jit->epoch = ops->epoch(jit);
	jit->epoch_pages = jit->remote;
	jit->remote = snapshot;
	if (jit->epoch != before)
		jit->stable_since = now_ns();
	return jit->epoch != before;
}

/* Begins a snapshot. Its pages are fetched after this, and the epoch is then read again. */
static void begin_snapshot(struct jit *jit, const struct jit_ops *ops)
{
	jit->covers_until = now_ns();
	remote_expire(&jit->remote);
	read_epoch(jit, ops);
	jit->now = now_ns();
}

static bool can_extend_snapshot(const struct jit *jit)
{
	vec_for_each(request, &jit->requests) {
		if ((*request)->time > jit->covers_until)
			return false;
	}
	return jit->requests.len && now_ns() < jit->now + EXTEND_MAX_NS;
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
		jit->remote.is_one_time = false;
		request->end = jit->was_over_budget ? END_JIT : ops->unwind_frames(jit, request);
		jit->was_over_budget = jit_is_over_budget(jit);
		if (jit->was_over_budget)
			request->end = END_JIT;
		task_note_progress(task);
	}
}

/* A read with no request is made for the samples that are still in the rings. */
static void fill_snapshot(struct task *task, struct jit *jit, const struct jit_ops *ops)
{
	if (jit->requests.len) {
		unwind_all(task, jit, ops);
		return;
	}
	remote_prefetch(&jit->remote);
	if (ops->refresh)
		ops->refresh(jit);
}

static void read_process(struct task *task, void **scratch)
{
	struct jit *jit = ((struct jit_read *)task)->jit;
	const struct jit_ops *ops = jit->code_map.runtime->jit;

	(void)scratch;
	process_memory_open(&jit->remote.memory, jit->pid, jit->task);
	jit->deadline = now_ns() + READ_MAX_NS;
	jit->is_deferred = jit->was_over_budget = false;
	if (!jit->state) {
		remote_forget(&jit->remote);
		jit->state = ops->open(jit);
		remote_forget(&jit->remote);
	}
	if (jit->state && !jit->observed)
		read_first_epoch(jit, ops);
	if (!jit->state || jit->is_deferred)
		return;
	if (!can_extend_snapshot(jit))
		begin_snapshot(jit, ops);
	fill_snapshot(task, jit, ops);
	/* If the epoch changed meanwhile, the reads may mix old and new code. */
	if (read_epoch(jit, ops)) {
		begin_snapshot(jit, ops);
		fill_snapshot(task, jit, ops);
	}
}

bool jit_unwind_from_snapshot(struct jit *jit, struct unwind_request *request)
{
	bool missed;

	if (request->time > jit->covers_until)
		return false;
	jit->deadline = now_ns() + CACHED_MAX_NS;
	jit->remote.is_frozen = true;
	jit->remote.is_one_time = false;
	request->jit_frames.len = 0;
	request->end = jit->code_map.runtime->jit->unwind_frames(jit, request);
	missed = jit_missed(jit);
	jit->remote.is_frozen = jit->remote.missed = false;
	/* A process that is slow to unwind gets no more of this thread until its next snapshot. */
	if (!missed && jit_is_over_budget(jit))
		jit->covers_until = 0;
	return !missed && jit->covers_until;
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
