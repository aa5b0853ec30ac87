// SPDX-License-Identifier: GPL-2.0-only
#include <linux/module.h>

#include "device.h"
#include "netlink.h"
#include "session.h"
#include "triggers/counter.h"
#include "triggers/uprobe_queue.h"

/* The device is registered last and removed first, so that no session outlives the rest. */
static int __init pyroprof_init(void)
{
	int err;

	err = pp_counters_init();
	if (err)
		return err;
	err = pp_uprobe_queues_init();
	if (err)
		goto err_counters;
	err = pp_sessions_init();
	if (err)
		goto err_queues;
	err = pp_netlink_init();
	if (err)
		goto err_sessions;
	err = pp_device_init();
	if (err)
		goto err_netlink;
	return 0;

err_netlink:
	pp_netlink_uninit();
err_sessions:
	pp_sessions_uninit();
err_queues:
	pp_uprobe_queues_uninit();
err_counters:
	pp_counters_uninit();
	return err;
}

static void __exit pyroprof_exit(void)
{
	pp_device_uninit();
	pp_netlink_uninit();
	pp_sessions_uninit();
	pp_uprobe_queues_uninit();
	pp_counters_uninit();
}

module_init(pyroprof_init);
module_exit(pyroprof_exit);

MODULE_DESCRIPTION("Samples kernel and user stacks for the pyroprof profiler");
MODULE_LICENSE("GPL");
MODULE_VERSION(PYROPROF_VERSION);
