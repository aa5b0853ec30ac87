// SPDX-License-Identifier: Apache-2.0
#include "binary/helper_pool.h"

#include <signal.h>
#include <sys/epoll.h>

#include "base/child_usage.h"
#include "base/spawn.h"

#define MAX_HELPERS 8
#define STUCK_AFTER_NS (250 * NS_PER_MS)
#define SILENCE_MAX_NS (20 * NS_PER_SEC)
#define JOB_MAX_NS (120 * NS_PER_SEC)
#define WARN_EVERY_NS (60 * NS_PER_SEC)

struct pool_job {
	struct helper_request request;
	int fd;
	job_done *done;
	void *context;
	bool retried;
};

struct helper {
	struct child child; /* not running if the slot is free */
	struct pool_job *job;
	uint64_t started, deadline;
};

struct pool {
	const text_list *debug_directories;
	int epoll_fd;
	struct helper helpers[MAX_HELPERS];
	VEC(struct pool_job *) queue;
	size_t jobs; /* queued or running */
	uint64_t quiet_until;
	ending_children killed;
};

struct pool *pool_new(const text_list *debug_directories)
{
	struct pool *pool = xzalloc(sizeof(*pool));

	pool->debug_directories = debug_directories;
	pool->epoll_fd = epoll_create1(EPOLL_CLOEXEC);
	return pool;
}

static int start_helper(struct pool *pool, struct helper *helper, struct error *error)
{
	struct epoll_event event = { .events = EPOLLIN, .data.ptr = helper };
	const struct child_command command = { .subcommand = "helper",
					       .arguments = *pool->debug_directories };

	if (child_start(&helper->child, &command, error))
		return -1;
	epoll_ctl(pool->epoll_fd, EPOLL_CTL_ADD, helper->child.socket, &event);
	return 0;
}

static void end_helper(struct pool *pool, struct helper *helper)
{
	if (helper->child.pid)
		epoll_ctl(pool->epoll_fd, EPOLL_CTL_DEL, helper->child.socket, NULL);
	child_end(&helper->child, SIGKILL, &pool->killed);
}

void pool_rest(struct pool *pool)
{
	for (size_t i = 0; !pool->jobs && i < MAX_HELPERS; i++)
		end_helper(pool, &pool->helpers[i]);
}

static void job_free(struct pool_job *job)
{
	if (job)
		close_fd(&job->fd);
	free(job);
}

void pool_free(struct pool *pool)
{
	if (!pool)
		return;
	for (size_t i = 0; i < MAX_HELPERS; i++) {
		end_helper(pool, &pool->helpers[i]);
		job_free(pool->helpers[i].job);
	}
	vec_for_each(job, &pool->queue)
		job_free(*job);
	vec_free(&pool->queue);
	children_free(&pool->killed);
	close_fd(&pool->epoll_fd);
	free(pool);
}

void pool_submit(struct pool *pool, const struct helper_request *request, int fd, job_done *done,
		 void *context)
{
	struct pool_job *job = xzalloc(sizeof(*job));

	*job = (struct pool_job){ *request, fd, done, context, false };
	vec_push(&pool->queue, job);
	pool->jobs++;
}

void pool_hurry(struct pool *pool, const void *context)
{
	for (size_t i = 0; i < pool->queue.len; i++) {
		struct pool_job *job = pool->queue.at[i];

		if (job->context == context) {
			vec_remove(&pool->queue, i);
			vec_insert(&pool->queue, 0, job);
			return;
		}
	}
}

static void retry(struct pool *pool, struct pool_job *job, const struct helper_reply *reply)
{
	const struct helper_request *request = &job->request;

	if (request->type != JOB_NOTHING && now_ns() >= pool->quiet_until) {
		log_warning("reading %s again: %s",
			    request->type == JOB_METADATA ? "a container's metadata"
							  : request->path,
			    reply->problem.text);
		pool->quiet_until = now_ns() + WARN_EVERY_NS;
	}
	job->retried = true;
	vec_insert(&pool->queue, 0, job);
}

static void finish(struct pool *pool, struct helper *helper, struct helper_reply *reply, int fd)
{
	struct pool_job *job = helper->job;

	helper->job = NULL;
	if (job && reply->killed && !job->retried) {
		retry(pool, job, reply);
	} else if (job) {
		pool->jobs--;
		reply->took_ns = now_ns() - helper->started;
		if (job->done)
			job->done(job->context, reply, fd);
		job_free(job);
	}
	close_fd(&fd);
}

static void abandon(struct pool *pool, struct helper *helper, bool killed)
{
	struct helper_reply reply = { .outcome = OUTCOME_MISSING, .killed = killed };

	fail(&reply.problem, "%s",
	     killed ? "its helper was killed (if nobody did that, look for the OOM killer in dmesg)"
		    : "reading it took too long (check its file system)");
	end_helper(pool, helper);
	finish(pool, helper, &reply, -1);
}

static void collect(struct pool *pool, struct helper *helper)
{
	struct helper_reply reply;
	int fd;

	if (!message_receive(helper->child.socket, &reply, sizeof(reply), &fd)) {
		abandon(pool, helper, true);
		return;
	}
	if (reply.outcome == OUTCOME_WORKING) {
		helper->deadline = MIN(now_ns() + SILENCE_MAX_NS, helper->started + JOB_MAX_NS);
		return;
	}
	child_usage_note_sandbox(reply.sandbox_peak);
	reply.problem.text[sizeof(reply.problem.text) - 1] = '\0';
	finish(pool, helper, &reply, fd);
}

/*
 * Returns an idle helper; or a free slot, if every helper seems stuck; or NULL. Busy helpers may
 * only be short of CPU, which more would make worse, so the more there are, the longer we wait.
 */
static struct helper *choose_helper(struct pool *pool, uint64_t now)
{
	struct helper *vacant = NULL;
	uint64_t latest = 0, busy = 0;

	for (struct helper *helper = pool->helpers; helper < pool->helpers + MAX_HELPERS;
	     helper++) {
		if (!helper->child.pid) {
			vacant = helper;
		} else if (!helper->job) {
			return helper;
		} else {
			latest = MAX(latest, helper->started);
			busy++;
		}
	}
	return now >= latest + STUCK_AFTER_NS * MIN(busy * busy * busy, 16) ? vacant : NULL;
}

static void dispatch(struct pool *pool, uint64_t now)
{
	struct helper *helper;

	while (pool->queue.len && (helper = choose_helper(pool, now))) {
		struct helper_reply refusal = { .outcome = OUTCOME_MISSING };
		struct pool_job *job = pool->queue.at[0];

		vec_remove(&pool->queue, 0);
		helper->job = job;
		helper->started = now;
		helper->deadline = now + SILENCE_MAX_NS;
		if (!helper->child.pid && start_helper(pool, helper, &refusal.problem))
			finish(pool, helper, &refusal, -1);
		else if (!message_send(helper->child.socket, &job->request, sizeof(job->request),
				       job->fd))
			abandon(pool, helper, true);
	}
}

void pool_run(struct pool *pool, int timeout_ms)
{
	struct epoll_event ready[MAX_HELPERS];
	uint64_t now = now_ns();
	size_t idle = 0;
	int count;

	dispatch(pool, now);
	count = epoll_wait(pool->epoll_fd, ready, MAX_HELPERS, pool->jobs ? timeout_ms : 0);
	for (int i = 0; i < count; i++)
		collect(pool, ready[i].data.ptr);

	/* @now is from before the wait: a reply that came while we were stopped is not late. */
	for (struct helper *helper = pool->helpers; helper < pool->helpers + MAX_HELPERS;
	     helper++) {
		if (helper->job && count >= 0 && now > helper->deadline)
			abandon(pool, helper, false);
		else if (helper->child.pid && !helper->job && !pool->queue.len && idle++)
			end_helper(pool, helper);
	}
	dispatch(pool, now_ns());
	children_reap(&pool->killed);
}

/* A failure to start the helper is ignored here, since the first real job will report it. */
void pool_warm(struct pool *pool)
{
	pool_submit(pool, &(struct helper_request){ .type = JOB_NOTHING }, -1, NULL, NULL);
	pool_run(pool, 0);
}

int pool_fd(const struct pool *pool)
{
	return pool->epoll_fd;
}

bool pool_busy(const struct pool *pool)
{
	return pool->jobs;
}
