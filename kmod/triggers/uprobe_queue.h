/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The queue of a watcher's requests to add and remove probed files. Process context.
 *
 * One worker runs the requests in order and acknowledges each, so that no sender waits while it
 * holds generic netlink's lock. A worker also cannot be killed. A dying task cannot write to a
 * target's pages, so it would leave breakpoints behind.
 */
#ifndef PYROPROF_UPROBE_QUEUE_H
#define PYROPROF_UPROBE_QUEUE_H

#include <net/genetlink.h>

#include "triggers/uprobes.h"

/* When the module is loaded and unloaded. */
int pp_uprobe_queues_init(void);
void pp_uprobe_queues_uninit(void);

/* The rest are called under the session's lock, or as the session is destroyed. */

struct pp_uprobe_queue *pp_uprobe_queue_create(struct pp_watcher *watcher);

/*
 * Queues a request to add @probed, and takes ownership of it. If @probed is NULL, the request
 * removes @id. The worker acknowledges the request only if this returns 0.
 */
int pp_uprobe_queue_push(struct pp_uprobe_queue *queue, struct genl_info *info,
			 struct pp_probed_file *probed, u32 id);

/*
 * After this, no uprobe uses the watcher, and each is removed from a process at its next
 * hit.
 */
void pp_uprobe_queue_stop(struct pp_uprobe_queue *queue);

/* Removes all files and frees @queue. If that stalls, it is finished in the background. */
void pp_uprobe_queue_close(struct pp_uprobe_queue *queue);

#endif
