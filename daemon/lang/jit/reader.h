/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The task that reads a process to serve its unwind requests. This is where a runtime's jit_ops are
 * called, on a worker thread, since a read of the process can hang.
 */
#pragma once

#include "base/work_queue.h"
#include "lang/jit/jit.h"

struct jit_read {
	struct task task;
	struct jit *jit; /* freed with the task, unless the drain thread takes it back */
};

extern const struct work_type jit_read_work;

/* Returns a task for a queue of that type. It takes @jit, which has at least one request. */
struct jit_read *jit_read_new(struct jit *jit, uint64_t serial);
