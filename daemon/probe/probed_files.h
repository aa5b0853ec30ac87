/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The files that have the uprobes of heaps, or of one event. A helper opens each file, and a worker
 * thread asks the module to insert the probes, since both can hang. These calls are for the drain
 * thread.
 */
#pragma once

#include "base/bytes.h"
#include "base/table.h"
#include "base/work_queue.h"
#include "binary/binaries.h"
#include "source/control.h"

struct probed_files {
	struct pool *pool;
	struct workers *workers;
	struct control *control;
	int trigger; /* the event's number in the module, or NO_TRIGGER for heaps */
	const char *subject; /* what the probes see, such as "allocations" */
	/*
	 * Set while some process is stuck, and no change then starts. To change a file's probes,
	 * the kernel takes the mmap lock of each process that maps it, and blocks every fork()
	 * meanwhile.
	 */
	bool paused;
	struct error late; /* says that a file ran for a while before it had probes; or is empty */

	/* Private. */
	bool warned_of_pause;
	struct table by_file;
	uint32_t last_id;
	uint64_t started_at;
};

/* One version of a file, and how a helper can open it. */
struct probe_file {
	struct file_locator locator;
	struct stat_signature signature;
	const char *path;
	uint64_t mapped_at; /* or 0 */
};

/* Side-band records and /proc identify a file differently, but mostly agree on these. */
struct probed_key {
	uint64_t inode;
	uint32_t major, minor;
	struct stat_signature signature;
};

struct probe_file probe_file_of(const struct mapping *mapping, uint32_t task);
struct probed_key probed_key_of(const struct probe_file *file);

/*
 * Requests @probes in @file or, if there are none, warns once of @problem. @reinsert inserts them
 * again, which extends them to the processes that were not watched before.
 */
void probed_files_want(struct probed_files *files, const struct probe_file *file,
		       struct reader probes, const char *problem, bool reinsert);

/*
 * Advances the insertions, and removes the probes that have not been wanted for a while. None is
 * removed while some files are @unknown, since those may turn out to be the same files.
 */
void probed_files_run(struct probed_files *files, bool unknown);

/* Whether an insertion or a removal is under way, and can be expected to finish soon. */
bool probed_files_busy(const struct probed_files *files);

/* Why the module has not put the probes in some file that is wanted; or NULL. */
const char *probed_files_problem(const struct probed_files *files);

/* For a new session of the module, which has no probes. */
void probed_files_restart(struct probed_files *files, struct control *control);

/* Call it only after the helper pool has been freed. */
void probed_files_free(struct probed_files *files);
