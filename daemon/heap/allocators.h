/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The files that have probes in them. A helper opens one, and a worker has the module put the
 * probes in, since both can hang. Drain thread.
 */
#pragma once

#include "base/table.h"
#include "base/work_queue.h"
#include "binary/binaries.h"
#include "source/control.h"

struct allocators {
	struct pool *pool;
	struct workers *workers;
	struct control *control;
	/*
	 * Set while some process is stuck, and no change then starts. To change a file's probes,
	 * the kernel takes the mmap lock of each process that maps it, and blocks every fork()
	 * meanwhile.
	 */
	bool paused;
	bool warned_of_pause;
	struct table by_file;
	uint32_t last_id;
};

/*
 * Sees to it that what @mapping holds has its probes, if it is an allocator. With @afresh they go
 * in again, which takes them into the processes that were not watched before.
 */
void allocators_want(struct allocators *allocators, const struct mapping *mapping, uint32_t task,
		     bool reinsert);

/*
 * Moves each one on, and takes the probes out of those that have not been wanted for a while.
 * While some files are @unknown, any of them may turn out to be one of these, so none is taken out.
 */
void allocators_run(struct allocators *allocators, bool unknown);

/* Whether probes are on their way in or out, and can be expected soon. */
bool allocators_busy(const struct allocators *allocators);

/* For a new session of the module, which has no probes. */
void allocators_restart(struct allocators *allocators, struct control *control);

/* The pool has gone. */
void allocators_free(struct allocators *allocators);
