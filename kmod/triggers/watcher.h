/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A watcher is a set of processes, and the files that have uprobes in just those processes. Heaps
 * have one, and so has each custom trigger on user functions. These calls are for process context,
 * under the session's lock or as the session is destroyed.
 */
#ifndef PYROPROF_WATCHER_H
#define PYROPROF_WATCHER_H

#include <linux/ptrace.h>

#include "target.h"

/* Where one uprobe is, and what its hits mean. */
struct pp_site {
	u64 offset, semaphore;
	enum pyroprof_role role; /* for heaps */
	struct pyroprof_operand size; /* for custom triggers */
};

struct pp_watcher;

struct pp_watcher_ops {
	/* Reads one element, of @site_size bytes, of a request's array. Returns its validity. */
	bool (*read_site)(struct pp_site *site, const void *from);
	size_t site_size;
	bool counts_once; /* of several copies of a file, only one may report a hit */
	/* Sample path, under RCU, when a watched task has hit a uprobe. */
	void (*hit)(struct pp_watcher *watcher, const struct pp_site *site, struct pt_regs *regs);
};

struct pp_watcher {
	const struct pp_watcher_ops *ops;
	struct pp_uprobe_queue *queue; /* NULL before the start */
	struct pp_targets watched;
	bool running;
};

/* A stop is final, since probes may have been removed after it. A second start gives -EBUSY. */
int pp_watcher_start(struct pp_watcher *watcher, const struct pp_watcher_ops *ops);

/* Waits for no target. There are no more hits, and each uprobe goes when next reached. */
void pp_watcher_stop(struct pp_watcher *watcher);

/* Call after the stop, when no request is under way. */
void pp_watcher_uninit(struct pp_watcher *watcher);

#endif
