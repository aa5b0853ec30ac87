// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/watcher.h"

#include "compat/uprobe.h"
#include "triggers/uprobe_queue.h"

int pp_watcher_start(struct pp_watcher *watcher, const struct pp_watcher_ops *ops)
{
	int err;

	if (!PP_HAS_UPROBES)
		return -EOPNOTSUPP;
	if (watcher->queue)
		return -EBUSY;
	watcher->ops = ops;
	/* An empty set of targets would match every task. With this, it matches none. */
	watcher->watched.has_tree = true;
	err = pp_targets_follow_forks(&watcher->watched);
	if (err)
		return err;
	watcher->queue = pp_uprobe_queue_create(watcher);
	if (!watcher->queue) {
		pp_targets_uninit(&watcher->watched);
		return -ENOMEM;
	}
	watcher->running = true;
	return 0;
}

void pp_watcher_stop(struct pp_watcher *watcher)
{
	if (!watcher->running)
		return;
	watcher->running = false;
	pp_uprobe_queue_stop(watcher->queue);
}

void pp_watcher_uninit(struct pp_watcher *watcher)
{
	if (!watcher->queue)
		return;
	pp_uprobe_queue_close(watcher->queue);
	pp_targets_uninit(&watcher->watched);
}
