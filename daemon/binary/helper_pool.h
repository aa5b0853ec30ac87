/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A pool of helper processes, and its queue of jobs. One helper does the work while it keeps up,
 * and more start if it is stuck. A helper that passes a job's deadline is killed. If something else
 * kills a helper, its job is retried once. A pool belongs to one thread.
 */
#pragma once

#include "base/vec.h"
#include "model/helper_protocol.h"

/* The callback owns neither @reply nor @fd, which is -1 unless the outcome is OUTCOME_DONE. */
typedef void job_done(void *context, const struct helper_reply *reply, int fd);

struct pool;

/* Borrows @debug_directories. */
struct pool *pool_new(const text_list *debug_directories);

/* Starts a new pool's first helper. The pool is busy until that helper is ready. */
void pool_warm(struct pool *pool);

/* Ends the helpers if there is no job. Each takes megabytes, and only milliseconds to restart. */
void pool_rest(struct pool *pool);

/* Ends the helpers. Unfinished jobs are dropped without a callback. */
void pool_free(struct pool *pool);

/* Takes over @fd, which may be -1. @done, unless NULL, is called from a later pool_run(). */
void pool_submit(struct pool *pool, const struct helper_request *request, int fd, job_done *done,
		 void *context);

/* Puts the queued job that has @context ahead of the others. */
void pool_hurry(struct pool *pool, const void *context);

/* Readable when a reply has come. Deadlines need a pool_run() every 100 ms or so besides. */
int pool_fd(const struct pool *pool);

/* Collects replies and hands out jobs, after waiting up to @timeout_ms for a reply. */
void pool_run(struct pool *pool, int timeout_ms);

bool pool_busy(const struct pool *pool);
