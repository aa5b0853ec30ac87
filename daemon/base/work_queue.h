/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs calls that can hang, such as a read of a process that waits on a dead file system.
 *
 * A queue runs its tasks in order on one worker thread. When a task passes the queue's deadline,
 * it is put on the list of hung tasks with its thread, and a new thread goes on with the rest.
 * Until it returns, tasks of the same kind for the same process are skipped.
 *
 * A queue, and the list that it shares with other queues, belong to one thread. That thread learns
 * of results by looking at each task's state.
 */
#pragma once

#include <sys/types.h>

#include "base/vec.h"

enum task_state {
	TASK_NEW,
	TASK_PENDING,
	TASK_SKIPPED, /* it has not run, and will not unless it is submitted again */
	TASK_HUNG, /* it may still become TASK_DONE */
	TASK_DONE, /* only now may the owner read the results */
};

/* The first member of the caller's own structure. The caller sets the first four, or fewer. */
struct task {
	/* *@scratch is NULL at first, and is kept from one task to the next on the same thread. */
	void (*run)(struct task *task, void **scratch);
	/* On the owner's thread, unless the queue was closed before the task ended. */
	void (*free)(struct task *task);
	uint64_t serial; /* of the process that it reads; 0 for none */
	uint32_t pid;

	enum task_state state; /* atomic */
	unsigned int holds; /* atomic; besides its maker's */
	uint64_t progress_at; /* atomic */
};

struct work_type {
	const char *thread_name;
	const char *loss; /* what is lost if no task can run, to follow "so" in a warning */
	uint64_t deadline_ns; /* for one task; 0 if the owner waits, and gives up by itself */
	size_t max_hung;
	size_t stack_size; /* 0 for the default */
	uint64_t idle_ns; /* after which the thread ends; 0 for never */
	void (*free_scratch)(void *scratch);

	/* Optional. Called once a process has hung for @log_after_ns, and when it recovers. */
	void (*log)(const struct task *task, bool recovered);
	uint64_t log_after_ns;
};

/* What the queues of one thread share. */
struct workers {
	int wake; /* an eventfd, readable once a queue has run all its tasks */
	size_t pending; /* as of each queue's last poll */
	VEC(struct hung_task) hung;
};

/* The caller sets the first two, and zeroes the rest. */
struct work_queue {
	const struct work_type *type;
	struct workers *workers; /* NULL for a queue that is never polled or given up on */

	struct worker *worker;
	uint64_t retry_at; /* after a thread could not be started */
	bool warned;
};

static inline enum task_state task_state(const struct task *task)
{
	return __atomic_load_n(&task->state, __ATOMIC_ACQUIRE);
}

/* For a long task that is getting on. Its deadline starts again. */
static inline void task_note_progress(struct task *task)
{
	__atomic_store_n(&task->progress_at, now_ns(), __ATOMIC_RELAXED);
}

/* The owner may release a task at any time, since its queue has a hold of its own. Takes NULL. */
void task_release(struct task *task);

void workers_init(struct workers *workers);

/*
 * Logs hung tasks, and forgets those that have returned. Call it before the queues are polled, with
 * whether @wake was readable.
 */
void workers_sweep(struct workers *workers, bool is_woken);

/* Its queues must be closed. */
void workers_free(struct workers *workers);

/* Makes @task TASK_PENDING, or else TASK_SKIPPED. */
void work_queue_submit(struct work_queue *queue, struct task *task);

/* Lets go of the tasks that are done, and enforces the deadline. It never waits. */
void work_queue_poll(struct work_queue *queue);

/* Waits until no task is pending, or until @deadline. Returns how many still are. */
size_t work_queue_wait(struct work_queue *queue, uint64_t deadline);

/* Treats the running task as hung. If the thread has yet to start one, all are skipped. */
void work_queue_give_up(struct work_queue *queue);

/* Whether its thread is asleep, and has not run since the call that set *@cpu_ns. */
bool work_queue_is_blocked(const struct work_queue *queue, uint64_t *cpu_ns);

/* How many tasks of its type hang at this moment. */
size_t work_queue_count_hung(const struct work_queue *queue);

/* Does not wait: the thread runs the pending tasks, and ends. The queue may be used again. */
void work_queue_close(struct work_queue *queue);
