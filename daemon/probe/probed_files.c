// SPDX-License-Identifier: Apache-2.0
#include "probe/probed_files.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>

#include "base/backoff.h"

#define UNWANTED_NS (3 * NS_PER_SEC)
#define KERNEL_ENOTSUPP 524

/* Inserts new probes, if @file is set, before it removes the old, so that there is no gap. */
struct probe_change {
	struct task task;
	struct control control;
	int trigger;
	uint32_t add, remove;
	int file;
	byte_vec probes;
	int result;
	char path[PATH_MAX];
};

struct probed_file {
	struct probed_key key;
	struct probed_files *registry;
	struct helper_request opening; /* how a helper can open the file */
	byte_vec probes;
	uint32_t id; /* the module's; 0 while it has no probes */
	uint64_t wanted_at, mapped_at;
	uint64_t retry_at; /* or 0 */
	uint64_t retry_pause;
	bool stale, with_helper;
	char *problem; /* the first, which has been logged; or NULL */
	struct work_queue queue; /* its own, so that one file's hang delays no other */
	struct probe_change *change;
};

static void run_change(struct task *task, void **scratch)
{
	struct probe_change *change = (struct probe_change *)task;

	(void)scratch;
	if (!change->result && change->file >= 0)
		change->result =
			control_add_probes(&change->control, change->trigger, change->add,
					   change->file, change->probes.at, change->probes.len);
	if (!change->result && change->remove)
		control_remove_probes(&change->control, change->trigger, change->remove);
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
			"changing the probes in %s hangs, and may block fork() (look for a process that maps it and is stuck on a file system)",
			((const struct probe_change *)task)->path);
}

static const struct work_type change_work = {
	.thread_name = "pyroprof-probes",
	.loss = "some allocations or events are not seen",
	.deadline_ns = 30 * NS_PER_SEC,
	.max_hung = SIZE_MAX,
	.idle_ns = NS_PER_MS,
	.log = log_hung,
};

static void start_change(struct probed_file *probed, int file)
{
	struct probe_change *change = probed->change = xzalloc(sizeof(*change));

	change->task = (struct task){ .run = run_change, .free = change_free };
	change->result = control_copy(&change->control, probed->registry->control);
	memcpy(change->path, probed->opening.path, PATH_MAX);
	change->file = file;
	change->add = file < 0 ? 0 : ++probed->registry->last_id;
	change->trigger = probed->registry->trigger;
	/* An event's older probes do the counting, so they stay and no hit is missed. */
	change->remove =
		change->trigger != NO_TRIGGER && probed->id && file >= 0 ? change->add : probed->id;
	vec_append(&change->probes, probed->probes.at, probed->probes.len);
	work_queue_submit(&probed->queue, &change->task);
	if (task_state(&change->task) == TASK_SKIPPED)
		change->result = -EAGAIN;
}

static void warn_once(struct probed_file *probed, const char *problem)
{
	if (probed->problem)
		return;
	probed->problem = xasprintf("cannot see the %s of %s: %s", probed->registry->subject,
				    probed->opening.path, problem);
	log_warning("%s", probed->problem);
}

/* Retries later: the process may have exited, or the file's old contents may still have probes. */
static void retry(struct probed_file *probed, const char *problem)
{
	static const struct backoff backoff = { UNWANTED_NS, 64 * UNWANTED_NS };

	if (probed->retry_pause)
		warn_once(probed, problem);
	probed->retry_pause = backoff_next(backoff, probed->retry_pause);
	probed->retry_at = now_ns() + probed->retry_pause;
}

static void on_opened(void *context, const struct helper_reply *reply, int fd)
{
	struct probed_file *probed = context;

	probed->with_helper = false;
	if (fd < 0)
		retry(probed, reply->problem.text);
	else if (reply->signature.mtime != probed->key.signature.mtime ||
		 reply->signature.size != probed->key.signature.size)
		warn_once(probed, "it was rewritten while in use (restart the process)");
	else if (probed->registry->paused)
		probed->stale = true;
	else if (probed->registry->control)
		start_change(probed, fcntl(fd, F_DUPFD_CLOEXEC, 0));
}

struct probe_file probe_file_of(const struct mapping *mapping, uint32_t task)
{
	struct probe_file file = { .signature = binaries_version(mapping)->signature,
				   .path = mapping->binary->path,
				   .mapped_at = mapping->time };

	file.locator =
		(struct file_locator){ mapping->binary->id, mapping->start, mapping->end, task };
	return file;
}

struct probed_key probed_key_of(const struct probe_file *file)
{
	const struct file_id *id = &file->locator.id;

	return (struct probed_key){ id->inode, id->major, id->minor, file->signature };
}

void probed_files_want(struct probed_files *files, const struct probe_file *file,
		       struct reader probes, const char *problem, bool reinsert)
{
	const struct probed_key key = probed_key_of(file);
	struct probed_file *probed;

	probed = table_get(&files->by_file, &key, sizeof(key));
	if (!probed) {
		probed = xzalloc(sizeof(*probed));
		*probed = (struct probed_file){ .key = key,
						.registry = files,
						.stale = true,
						.mapped_at = file->mapped_at,
						.queue = { .type = &change_work,
							   .workers = files->workers } };
		vec_append(&probed->probes, probes.at, probes.left);
		table_put(&files->by_file, &probed->key, sizeof(key), probed);
	}
	probed->opening.type = JOB_OPEN;
	probed->opening.locator = file->locator;
	snprintf(probed->opening.path, PATH_MAX, "%s", file->path);
	probed->wanted_at = now_ns();
	probed->stale = (probed->stale || reinsert) && probed->probes.len;
	if (!probed->probes.len)
		warn_once(probed, problem);
}

static void drop_change(struct probed_file *probed)
{
	work_queue_close(&probed->queue);
	task_release((struct task *)probed->change);
	probed->change = NULL;
}

static const char *explain(int result)
{
	if (result == -ENOSPC)
		return "the module has all the probed files that it allows (choose fewer targets)";
	if (result == -EOPNOTSUPP)
		return "a USDT probe with a semaphore needs Linux 4.20";
	return result == -KERNEL_ENOTSUPP ? "the kernel cannot probe that instruction"
					  : strerror(-result);
}

static void set_id(struct probed_file *probed, uint32_t id)
{
	struct probed_files *files = probed->registry;

	if (id && !probed->id && probed->mapped_at > files->started_at)
		fail(&files->late,
		     "%s got its probes %" PRIu64
		     " ms after it was mapped, so earlier events are not counted",
		     probed->opening.path, (now_ns() - probed->mapped_at) / NS_PER_MS);
	probed->id = id;
}

static void poll_change(struct probed_file *probed)
{
	struct probe_change *change = probed->change;
	enum task_state state;

	work_queue_poll(&probed->queue);
	state = task_state(&change->task);
	if (state != TASK_DONE && state != TASK_SKIPPED)
		return;
	if (change->result == -EBUSY)
		retry(probed,
		      "it has changed under a process that is being watched (restart that)");
	else if (change->result && change->add)
		warn_once(probed, explain(change->result));
	else if (!change->add || change->remove != change->add)
		set_id(probed, change->add);
	/* A process that appeared during the removal needs the probes again. */
	probed->stale |= !change->add;
	drop_change(probed);
}

/* A stuck process cannot show that it still wants a file, so none lapses during a pause. */
static void keep_during_pause(struct probed_file *probed, bool wanted)
{
	struct probed_files *files = probed->registry;

	if (wanted)
		probed->wanted_at = now_ns();
	if (!wanted || !probed->stale || files->warned_of_pause)
		return;
	log_warning(
		"probes are not put in %s while a process is stuck, since that could block every fork()",
		probed->opening.path);
	files->warned_of_pause = true;
}

/* Starts or finishes the file's next change. Returns whether the file can be freed. */
static bool advance(struct probed_file *probed, bool unknown)
{
	bool wanted = now_ns() - probed->wanted_at < UNWANTED_NS;

	if (probed->change)
		poll_change(probed);
	if (probed->change || probed->with_helper)
		return false;
	if (probed->registry->paused) {
		keep_during_pause(probed, wanted);
	} else if (wanted && (probed->stale || (probed->retry_at && now_ns() > probed->retry_at))) {
		probed->stale = false;
		probed->retry_at = 0;
		probed->with_helper = true;
		pool_submit(probed->registry->pool, &probed->opening, -1, on_opened, probed);
	} else if (!wanted && !unknown && probed->id) {
		start_change(probed, -1);
	}
	return !wanted && !probed->id && !probed->with_helper;
}

static void probed_free(struct probed_file *probed)
{
	drop_change(probed);
	vec_free(&probed->probes);
	free(probed->problem);
	free(probed);
}

void probed_files_run(struct probed_files *files, bool unknown)
{
	struct probed_file *probed;

	table_for_each(probed, &files->by_file) {
		if (advance(probed, unknown))
			probed_free(
				table_remove(&files->by_file, &probed->key, sizeof(probed->key)));
	}
}

bool probed_files_busy(const struct probed_files *files)
{
	const struct probed_file *probed;

	table_for_each(probed, &files->by_file) {
		if (probed->change ? task_state(&probed->change->task) != TASK_HUNG
				   : probed->with_helper || (probed->stale && !files->paused))
			return true;
	}
	return false;
}

const char *probed_files_problem(const struct probed_files *files)
{
	const struct probed_file *probed;

	table_for_each(probed, &files->by_file) {
		if (probed->problem && !probed->id)
			return probed->problem;
	}
	return NULL;
}

void probed_files_restart(struct probed_files *files, struct control *control)
{
	struct probed_file *probed;

	files->control = control;
	files->started_at = now_ns();
	table_for_each(probed, &files->by_file) {
		drop_change(probed);
		probed->id = 0;
		probed->wanted_at = 0;
	}
}

void probed_files_free(struct probed_files *files)
{
	struct probed_file *probed;

	table_for_each(probed, &files->by_file)
		probed_free(probed);
	table_free(&files->by_file);
}
