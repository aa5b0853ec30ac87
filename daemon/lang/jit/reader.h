/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Where a runtime's jit_ops are called. The task that reads a process, to take a snapshot or to
 * serve unwind requests, runs on a worker thread, since a read of the process can hang.
 */
#pragma once

#include "base/work_queue.h"
#include "lang/jit/jit.h"

struct jit_read {
	struct task task;
	struct jit *jit; /* freed with the task, unless the drain thread takes it back */
};

extern const struct work_type jit_read_work;

/* Returns a task for a queue of that type. It takes @jit, and its requests if it has any. */
struct jit_read *jit_read_new(struct jit *jit, uint64_t serial);

/* Serves @request with no system call. Returns false if the worker must. Drain thread. */
bool jit_unwind_from_snapshot(struct jit *jit, struct unwind_request *request);
