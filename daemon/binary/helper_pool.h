/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Helper processes, and the queue of jobs for them. One helper does the work while it keeps up;
 * more start while it is stuck, and a job that takes too long costs its helper's life. A job whose
 * process is killed from outside is tried once more, and after that its owner decides when. A pool
 * belongs to one thread.
 */
#pragma once

#include "base/vec.h"
#include "model/helper_protocol.h"

/* Owns neither @reply nor @fd, which is -1 unless the outcome is OUTCOME_DONE. */
typedef void job_done(void *context, const struct helper_reply *reply, int fd);

struct pool;

/* Borrows @debug_directories. */
struct pool *pool_new(const text_list *debug_directories);

/* Starts a new pool's first helper, and is busy until that is ready. */
void pool_warm(struct pool *pool);

/* Ends its helpers, if it has no job. Each takes some megabytes, and a few milliseconds to start.
 */
void pool_rest(struct pool *pool);

/* Ends the helpers. Jobs that are not done are dropped without a call. */
void pool_free(struct pool *pool);

/* Takes @fd, which may be -1. @done is called from a later pool_run(). */
void pool_submit(struct pool *pool, const struct helper_request *request, int fd, job_done *done,
		 void *context);

/* Puts the queued job that has @context ahead of the others. */
void pool_hurry(struct pool *pool, const void *context);

/* Readable when a reply has come. Deadlines need a pool_run() every 100 ms or so besides. */
int pool_fd(const struct pool *pool);

/* Collects replies and hands out jobs, after waiting up to @timeout_ms for a reply. */
void pool_run(struct pool *pool, int timeout_ms);

bool pool_busy(const struct pool *pool);
