/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The allocator files that have heap probes. A helper opens each file, and a worker thread asks the
 * module to insert the probes, since both can hang. These calls are for the drain thread.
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
 * Requests probes in @mapping's file, if it is an allocator. @reinsert inserts them again, which
 * extends them to the processes that were not watched before.
 */
void allocators_want(struct allocators *allocators, const struct mapping *mapping, uint32_t task,
		     bool reinsert);

/*
 * Advances the insertions, and removes the probes that have not been wanted for a while. None is
 * removed while some files are @unknown, since those may turn out to be the same allocators.
 */
void allocators_run(struct allocators *allocators, bool unknown);

/* Whether an insertion or a removal is under way, and can be expected to finish soon. */
bool allocators_busy(const struct allocators *allocators);

/* For a new session of the module, which has no probes. */
void allocators_restart(struct allocators *allocators, struct control *control);

/* Call it only after the helper pool has been freed. */
void allocators_free(struct allocators *allocators);
