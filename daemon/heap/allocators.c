// SPDX-License-Identifier: Apache-2.0
#include "heap/allocators.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>

#include "base/backoff.h"
#include "base/bytes.h"

#define UNWANTED_NS (3 * NS_PER_SEC)

/* Inserts new probes, if @file is set, before it removes the old, so that there is no gap. */
struct probe_change {
	struct task task;
	struct control control;
	uint32_t add, remove;
	int file;
	byte_vec probes;
	int result;
	char path[PATH_MAX];
};

struct allocator {
	/* Side-band records and /proc identify a file differently, but mostly agree on these. */
	struct allocator_key {
		uint64_t inode;
		uint32_t major, minor;
		struct stat_signature signature;
	} key;
	struct allocators *registry;
	struct helper_request opening; /* how a helper can open the file */
	byte_vec probes;
	uint32_t id; /* the module's; 0 while it has no probes */
	uint64_t wanted_at;
	uint64_t retry_at; /* or 0 */
	uint64_t retry_pause;
	bool stale, with_helper, warned;
	struct work_queue queue; /* its own, so that one file's hang delays no other */
	struct probe_change *change;
};

static void run_change(struct task *task, void **scratch)
{
	struct probe_change *change = (struct probe_change *)task;
	const struct control_setting old = { PYROPROF_A_ALLOCATOR, change->remove };

	(void)scratch;
	if (!change->result && change->file >= 0)
		change->result = control_add_allocator(&change->control, change->add, change->file,
						       change->probes.at, change->probes.len);
	if (!change->result && change->remove)
		control_send(&change->control, PYROPROF_CMD_REMOVE_ALLOCATOR, &old, 1);
	/* This may be the last close, which ends the session and can hang. */
	close_fd(&change->control.device);
}

static void change_free(struct task *task)
{
	struct probe_change *change = (struct probe_change *)task;

	control_close(&change->control);
	close_fd(&change->file);
	vec_free(&change->probes);
	free(change);
}

static void log_hung(const struct task *task, bool recovered)
{
	if (!recovered)
		log_warning(
			"changing the heap probes in %s hangs, and may block fork() (look for a process that maps it and is stuck on a file system)",
			((const struct probe_change *)task)->path);
}

static const struct work_type change_work = {
	.thread_name = "pyroprof-probes",
	.loss = "some allocations are not seen",
	.deadline_ns = 30 * NS_PER_SEC,
	.max_hung = SIZE_MAX,
	.idle_ns = NS_PER_MS,
	.log = log_hung,
};

static void start_change(struct allocator *allocator, int file)
{
	struct probe_change *change = allocator->change = xzalloc(sizeof(*change));

	change->task = (struct task){ .run = run_change, .free = change_free };
	change->result = control_copy(&change->control, allocator->registry->control);
	memcpy(change->path, allocator->opening.path, PATH_MAX);
	change->file = file;
	change->add = file < 0 ? 0 : ++allocator->registry->last_id;
	change->remove = allocator->id;
	vec_append(&change->probes, allocator->probes.at, allocator->probes.len);
	work_queue_submit(&allocator->queue, &change->task);
	if (task_state(&change->task) == TASK_SKIPPED)
		change->result = -EAGAIN;
}

static void warn_once(struct allocator *allocator, const char *problem)
{
	if (!allocator->warned)
		log_warning("cannot see the allocations of %s: %s", allocator->opening.path,
			    problem);
	allocator->warned = true;
}

/* Retries later: the process may have exited, or the file's old contents may still have probes. */
static void retry(struct allocator *allocator, const char *problem)
{
	static const struct backoff backoff = { UNWANTED_NS, 64 * UNWANTED_NS };

	if (allocator->retry_pause)
		warn_once(allocator, problem);
	allocator->retry_pause = backoff_next(backoff, allocator->retry_pause);
	allocator->retry_at = now_ns() + allocator->retry_pause;
}

static void on_opened(void *context, const struct helper_reply *reply, int fd)
{
	struct allocator *allocator = context;

	allocator->with_helper = false;
	if (fd < 0)
		retry(allocator, reply->problem.text);
	else if (reply->signature.mtime != allocator->key.signature.mtime ||
		 reply->signature.size != allocator->key.signature.size)
		warn_once(allocator, "it was rewritten while in use (restart the process)");
	else if (allocator->registry->paused)
		allocator->stale = true;
	else if (allocator->registry->control)
		start_change(allocator, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

void allocators_want(struct allocators *allocators, const struct mapping *mapping, uint32_t task,
		     bool reinsert)
{
	const struct file_version *version = binaries_version(mapping);
	const struct file_id *id = &mapping->binary->id;
	const struct allocator_key key = { id->inode, id->major, id->minor, version->signature };
	const struct file_tables *tables = version->tables;
	struct allocator *allocator;

	if (!tables || (!tables->probes.left && !tables->info.allocator.problem[0]))
		return;
	allocator = table_get(&allocators->by_file, &key, sizeof(key));
	if (!allocator) {
		allocator = xzalloc(sizeof(*allocator));
		*allocator = (struct allocator){ .key = key,
						 .registry = allocators,
						 .stale = true,
						 .queue = { .type = &change_work,
							    .workers = allocators->workers } };
		vec_append(&allocator->probes, tables->probes.at, tables->probes.left);
		table_put(&allocators->by_file, &allocator->key, sizeof(key), allocator);
	}
	allocator->opening.type = JOB_OPEN;
	allocator->opening.locator =
		(struct file_locator){ *id, mapping->start, mapping->end, task };
	snprintf(allocator->opening.path, PATH_MAX, "%s", mapping->binary->path);
	allocator->wanted_at = now_ns();
	allocator->stale = (allocator->stale || reinsert) && allocator->probes.len;
	if (!allocator->probes.len)
		warn_once(allocator, tables->info.allocator.problem);
}

static void drop_change(struct allocator *allocator)
{
	work_queue_close(&allocator->queue);
	task_release((struct task *)allocator->change);
	allocator->change = NULL;
}

static void poll_change(struct allocator *allocator)
{
	struct probe_change *change = allocator->change;
	enum task_state state;

	work_queue_poll(&allocator->queue);
	state = task_state(&change->task);
	if (state != TASK_DONE && state != TASK_SKIPPED)
		return;
	if (change->result == -EBUSY)
		retry(allocator,
		      "it has changed under a process that is being watched (restart that)");
	else if (change->result && change->add)
		warn_once(
			allocator,
			change->result == -ENOSPC
				? "the module has all the allocators that it allows (choose fewer targets)"
				: strerror(-change->result));
	else
		allocator->id = change->add;
	/* A process that appeared during the removal needs the probes again. */
	allocator->stale |= !change->add;
	drop_change(allocator);
}

/* A stuck process cannot show that it still wants a file, so none lapses during a pause. */
static void keep_during_pause(struct allocator *allocator, bool wanted)
{
	struct allocators *allocators = allocator->registry;

	if (wanted)
		allocator->wanted_at = now_ns();
	if (!wanted || !allocator->stale || allocators->warned_of_pause)
		return;
	log_warning(
		"heap probes are not put in %s while a process is stuck, since that could block every fork()",
		allocator->opening.path);
	allocators->warned_of_pause = true;
}

/* Starts or finishes the allocator's next change. Returns whether the allocator can be freed. */
static bool advance(struct allocator *allocator, bool unknown)
{
	bool wanted = now_ns() - allocator->wanted_at < UNWANTED_NS;

	if (allocator->change)
		poll_change(allocator);
	if (allocator->change || allocator->with_helper)
		return false;
	if (allocator->registry->paused) {
		keep_during_pause(allocator, wanted);
	} else if (wanted &&
		   (allocator->stale || (allocator->retry_at && now_ns() > allocator->retry_at))) {
		allocator->stale = false;
		allocator->retry_at = 0;
		allocator->with_helper = true;
		pool_submit(allocator->registry->pool, &allocator->opening, -1, on_opened,
			    allocator);
	} else if (!wanted && !unknown && allocator->id) {
		start_change(allocator, -1);
	}
	return !wanted && !allocator->id && !allocator->with_helper;
}

static void allocator_free(struct allocator *allocator)
{
	drop_change(allocator);
	vec_free(&allocator->probes);
	free(allocator);
}

void allocators_run(struct allocators *allocators, bool unknown)
{
	struct allocator *allocator;

	table_for_each(allocator, &allocators->by_file) {
		if (advance(allocator, unknown))
			allocator_free(table_remove(&allocators->by_file, &allocator->key,
						    sizeof(allocator->key)));
	}
}

bool allocators_busy(const struct allocators *allocators)
{
	const struct allocator *allocator;

	table_for_each(allocator, &allocators->by_file) {
		if (allocator->change
			    ? task_state(&allocator->change->task) != TASK_HUNG
			    : allocator->with_helper || (allocator->stale && !allocators->paused))
			return true;
	}
	return false;
}

void allocators_restart(struct allocators *allocators, struct control *control)
{
	struct allocator *allocator;

	allocators->control = control;
	table_for_each(allocator, &allocators->by_file) {
		drop_change(allocator);
		allocator->id = 0;
		allocator->wanted_at = 0;
	}
}

void allocators_free(struct allocators *allocators)
{
	struct allocator *allocator;

	table_for_each(allocator, &allocators->by_file)
		allocator_free(allocator);
	table_free(&allocators->by_file);
}
