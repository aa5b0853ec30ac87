/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The files in which a watcher has uprobes, such as libc for its allocator. Process context.
 *
 * Adding or removing uprobes can wait indefinitely for the file or for any process, so only the
 * worker in uprobe_queue.c does it. For the same reason, a probed file can outlive its session.
 */
#ifndef PYROPROF_UPROBES_H
#define PYROPROF_UPROBES_H

#include "triggers/watcher.h"

/* The probed files of one watcher. */
struct pp_probed_files {
	struct pp_watcher __rcu *watcher; /* NULL once it has stopped */
	struct list_head list; /* the files that have been added */
	atomic_t changes; /* counts insertions and removals of uprobes, to show progress */
};

struct pp_probed_file;

/*
 * Runs in the context of the request's sender, whose descriptor @fd is. @probes is @size bytes in
 * @watcher's format, and need not be aligned.
 */
struct pp_probed_file *pp_probed_file_create(const struct pp_watcher *watcher, u32 id,
					     unsigned int fd, const void *probes, size_t size);

/* Frees a file that was never passed to pp_probed_files_add(). */
void pp_probed_file_free(struct pp_probed_file *probed);

/* Takes ownership of @probed, even on failure. */
int pp_probed_files_add(struct pp_probed_files *all, struct pp_probed_file *probed);
int pp_probed_files_remove(struct pp_probed_files *all, u32 id);

/* After this, no uprobe callback of these files is running. */
void pp_probed_files_remove_all(struct pp_probed_files *all);

#endif
