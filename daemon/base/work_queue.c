// SPDX-License-Identifier: Apache-2.0
#include "base/work_queue.h"

#include <errno.h>
#include <signal.h>
#include <sys/eventfd.h>
#include <sys/syscall.h>
#include <unistd.h>

#include "base/log.h"
#include "base/procfs.h"
#include "base/thread.h"

typedef VEC(struct task *) task_list;

/* Whichever of the thread and its owner is the last to finish frees it. */
struct worker {
	const struct work_type *type;
	int wake; /* or -1 */
	clockid_t cpu_clock;
	pid_t tid; /* atomic */

	struct monitor monitor;
	task_list tasks; /* each is held */
	size_t finished; /* the first so many of @tasks */
	bool running; /* the next one */
	bool closed; /* by the owner */
	bool ended; /* the thread takes no more tasks */
};

struct hung_task {
	struct worker *worker; /* whose only task it is */
	struct task *task;
	uint64_t since;
	bool logged;
};

void task_release(struct task *task)
{
	if (task && !__atomic_fetch_sub(&task->holds, 1, __ATOMIC_ACQ_REL))
		task->free(task);
}

static void set_state(struct task *task, enum task_state state)
{
	__atomic_store_n(&task->state, state, __ATOMIC_RELEASE);
}

static void release_all(task_list *tasks)
{
	vec_for_each(task, tasks)
		task_release(*task);
	vec_free(tasks);
}

/* Sets @flag, which is @closed or @ended, and leaves the monitor. */
static void worker_leave(struct worker *worker, bool *flag)
{
	bool is_last;

	*flag = true;
	is_last = worker->closed && worker->ended;
	monitor_publish(&worker->monitor);
	if (!is_last)
		return;
	release_all(&worker->tasks);
	free(worker);
}

static void worker_close(struct worker *worker)
{
	monitor_enter(&worker->monitor);
	worker_leave(worker, &worker->closed);
}

static void run_next(struct worker *worker, void **scratch)
{
	struct task *task = worker->tasks.at[worker->finished];

	worker->running = true;
	task_note_progress(task);
	monitor_leave(&worker->monitor);
	task->run(task, scratch);
	monitor_enter(&worker->monitor);
	worker->running = false;
	set_state(task, TASK_DONE);
	if (++worker->finished < worker->tasks.len || worker->closed)
		return;
	if (worker->wake >= 0) {
		eventfd_write(worker->wake, 1);
		return;
	}
	/* An owner that is woken under the lock would only go back to sleep on it. */
	monitor_leave(&worker->monitor);
	pthread_cond_broadcast(&worker->monitor.changed);
	monitor_enter(&worker->monitor);
}

static void *worker_main(void *context)
{
	struct worker *worker = context;
	const struct work_type *type = worker->type;
	void *scratch = NULL;

	__atomic_store_n(&worker->tid, (pid_t)syscall(SYS_gettid), __ATOMIC_RELAXED);
	monitor_enter(&worker->monitor);
	for (bool idle = false;
	     worker->finished < worker->tasks.len || !(idle || worker->closed);) {
		idle = false;
		if (worker->finished < worker->tasks.len)
			run_next(worker, &scratch);
		else
			idle = !monitor_wait(&worker->monitor,
					     type->idle_ns ? now_ns() + type->idle_ns : NEVER);
	}
	worker_leave(worker, &worker->ended);
	if (scratch)
		type->free_scratch(scratch);
	return NULL;
}

/* Returns it with its monitor entered, or NULL with errno set. */
static struct worker *worker_start(const struct work_queue *queue)
{
	struct worker *worker = xzalloc(sizeof(*worker));
	pthread_attr_t attributes;
	sigset_t all, before;
	pthread_t thread;
	int result;

	worker->type = queue->type;
	worker->wake = queue->type->deadline_ns ? queue->workers->wake : -1;
	monitor_init(&worker->monitor);
	monitor_enter(&worker->monitor);
	pthread_attr_init(&attributes);
	pthread_attr_setdetachstate(&attributes, PTHREAD_CREATE_DETACHED);
	if (queue->type->stack_size)
		pthread_attr_setstacksize(&attributes, queue->type->stack_size);
	/* The owner may block signals later, to read them from a descriptor. */
	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	result = pthread_create(&thread, &attributes, worker_main, worker);
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	pthread_attr_destroy(&attributes);
	if (result) {
		free(worker);
		errno = result;
		return NULL;
	}
	pthread_setname_np(thread, queue->type->thread_name);
	pthread_getcpuclockid(thread, &worker->cpu_clock);
	return worker;
}

static bool has_returned(const struct hung_task *hung)
{
	bool returned;

	monitor_enter(&hung->worker->monitor);
	returned = hung->worker->finished;
	monitor_leave(&hung->worker->monitor);
	return returned;
}

size_t work_queue_count_hung(const struct work_queue *queue)
{
	size_t count = 0;

	for (size_t i = 0; queue->workers && i < queue->workers->hung.len; i++) {
		const struct hung_task *hung = &queue->workers->hung.at[i];

		count += hung->worker->type == queue->type && !has_returned(hung);
	}
	return count;
}

/* One process must not use up the threads, as it could by taking one new name after another. */
static bool would_hang(const struct work_queue *queue, const struct task *task)
{
	for (size_t i = 0; task->serial && i < queue->workers->hung.len; i++) {
		const struct hung_task *hung = &queue->workers->hung.at[i];

		if (hung->task->serial == task->serial && hung->task->run == task->run &&
		    !has_returned(hung))
			return true;
	}
	return false;
}

/* Enters the monitor of a worker that will take a task. Returns false if there can be none. */
static bool enter_worker(struct work_queue *queue)
{
	const struct work_type *type = queue->type;
	bool is_full;

	if (queue->worker) {
		monitor_enter(&queue->worker->monitor);
		if (!queue->worker->ended)
			return true;
		monitor_leave(&queue->worker->monitor);
		work_queue_close(queue);
	}
	if (now_ns() < queue->retry_at)
		return false;
	is_full = work_queue_count_hung(queue) >= type->max_hung;
	queue->worker = is_full ? NULL : worker_start(queue);
	if (queue->worker)
		return true;
	if (!queue->warned && is_full)
		log_warning(
			"%zu reads of stuck processes hang, and no more are made, so %s (look for a frozen or unreachable file system)",
			type->max_hung, type->loss);
	else if (!queue->warned)
		log_warning(
			"cannot start a %s thread: %m, so %s (raise the limit on tasks or memory)",
			type->thread_name, type->loss);
	queue->warned = true;
	queue->retry_at = now_ns() + NS_PER_SEC;
	return false;
}

void work_queue_submit(struct work_queue *queue, struct task *task)
{
	if (would_hang(queue, task) || !enter_worker(queue)) {
		set_state(task, TASK_SKIPPED);
		return;
	}
	set_state(task, TASK_PENDING);
	__atomic_add_fetch(&task->holds, 1, __ATOMIC_RELAXED);
	vec_push(&queue->worker->tasks, task);
	monitor_leave(&queue->worker->monitor);
	pthread_cond_broadcast(&queue->worker->monitor.changed);
}

/* Inside the monitor. The caller releases them outside it. */
static task_list take_finished(struct worker *worker)
{
	task_list finished = { 0 };

	if (!worker->finished)
		return finished;
	vec_append(&finished, worker->tasks.at, worker->finished);
	worker->tasks.len -= worker->finished;
	memmove(worker->tasks.at, worker->tasks.at + worker->finished,
		worker->tasks.len * vec_item_size(&worker->tasks));
	worker->finished = 0;
	return finished;
}

/* Gives up on the running task if it has made no progress since @time. */
static void settle(struct work_queue *queue, uint64_t time)
{
	struct worker *worker = queue->worker;
	task_list finished, waiting = { 0 };
	bool hangs;

	monitor_enter(&worker->monitor);
	finished = take_finished(worker);
	hangs = worker->running &&
		__atomic_load_n(&worker->tasks.at[0]->progress_at, __ATOMIC_RELAXED) < time;
	if (hangs || time == NEVER) {
		vec_append(&waiting, worker->tasks.at + hangs, worker->tasks.len - hangs);
		worker->tasks.len = hangs;
	}
	if (hangs) {
		set_state(worker->tasks.at[0], TASK_HUNG);
		vec_push(&queue->workers->hung, { worker, worker->tasks.at[0], now_ns(), false });
		queue->worker = NULL;
	}
	monitor_leave(&worker->monitor);
	vec_for_each(task, &waiting) {
		if (hangs)
			work_queue_submit(queue, *task);
		else
			set_state(*task, TASK_SKIPPED);
	}
	release_all(&waiting);
	release_all(&finished);
}

void work_queue_poll(struct work_queue *queue)
{
	uint64_t deadline_ns = queue->type->deadline_ns, now = now_ns();

	/* Only the owner changes the list, so it needs no lock to read its length. */
	if (queue->worker && queue->worker->tasks.len)
		settle(queue, deadline_ns ? now - MIN(now, deadline_ns) : 0);
	if (queue->worker)
		queue->workers->pending += queue->worker->tasks.len;
}

void work_queue_give_up(struct work_queue *queue)
{
	if (queue->worker)
		settle(queue, NEVER);
}

size_t work_queue_wait(struct work_queue *queue, uint64_t deadline)
{
	struct worker *worker = queue->worker;
	task_list finished;

	if (!worker)
		return 0;
	monitor_enter(&worker->monitor);
	while (worker->finished < worker->tasks.len && monitor_wait(&worker->monitor, deadline))
		;
	finished = take_finished(worker);
	monitor_leave(&worker->monitor);
	release_all(&finished);
	return worker->tasks.len;
}

bool work_queue_is_blocked(const struct work_queue *queue, uint64_t *cpu_ns)
{
	pid_t tid = __atomic_load_n(&queue->worker->tid, __ATOMIC_RELAXED);
	uint64_t before = *cpu_ns;
	struct procfs_stat stat;

	*cpu_ns = clock_ns(queue->worker->cpu_clock);
	return *cpu_ns == before && procfs_stat(tid, &stat) && !stat.runnable;
}

void work_queue_close(struct work_queue *queue)
{
	work_queue_wait(queue, 0);
	if (queue->worker)
		worker_close(queue->worker);
	queue->worker = NULL;
}

void workers_init(struct workers *workers)
{
	*workers = (struct workers){ .wake = eventfd(0, EFD_CLOEXEC | EFD_NONBLOCK) };
}

/* Whether the same process's hang in the same type of queue has been logged. */
static bool is_logged(const struct workers *workers, const struct hung_task *hung)
{
	vec_for_each(other, &workers->hung) {
		if (other->logged && other->worker->type == hung->worker->type &&
		    other->task->serial && other->task->serial == hung->task->serial)
			return true;
	}
	return false;
}

static void log_hung(const struct workers *workers, struct hung_task *hung)
{
	if (!hung->logged && hung->worker->type->log && !is_logged(workers, hung))
		hung->worker->type->log(hung->task, false);
	hung->logged = hung->worker->type->log;
}

void workers_sweep(struct workers *workers, bool is_woken)
{
	eventfd_t count;

	if (is_woken)
		eventfd_read(workers->wake, &count);
	workers->pending = 0;
	for (size_t i = workers->hung.len; i--;) {
		struct hung_task hung;

		/* Even if it has returned by now, its owner may have given up on the process. */
		if (!workers->hung.at[i].worker->type->log_after_ns)
			log_hung(workers, &workers->hung.at[i]);
		hung = workers->hung.at[i];
		if (has_returned(&hung)) {
			vec_remove(&workers->hung, i);
			if (hung.logged && !is_logged(workers, &hung))
				hung.worker->type->log(hung.task, true);
			work_queue_close(&(struct work_queue){ .worker = hung.worker });
		} else if (now_ns() - hung.since >= hung.worker->type->log_after_ns) {
			log_hung(workers, &workers->hung.at[i]);
		}
	}
}

/* A short recording may end before a hang has lasted long enough to be logged. */
void workers_free(struct workers *workers)
{
	vec_for_each(hung, &workers->hung) {
		if (!has_returned(hung))
			log_hung(workers, hung);
	}
	vec_for_each(hung, &workers->hung)
		worker_close(hung->worker);
	vec_free(&workers->hung);
	close_fd(&workers->wake);
}
