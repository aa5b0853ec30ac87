// SPDX-License-Identifier: GPL-2.0-only
#include "compat/hotplug.h"

#ifndef HAVE_CPUHP_MULTI

static struct {
	pp_hotplug_fn online;
	pp_hotplug_fn offline;
} callbacks;

/*
 * Changed under both the hotplug lock and @instances_lock. The notifier needs neither, since it
 * runs with the hotplug lock held exclusively.
 */
static HLIST_HEAD(instances);
static DEFINE_MUTEX(instances_lock);

/* CPU_DOWN_FAILED is sent only to the notifiers that received CPU_DOWN_PREPARE. */
static int on_cpu_change(struct notifier_block *block, unsigned long action, void *cpu)
{
	struct hlist_node *node;

	action &= ~CPU_TASKS_FROZEN;
	if (action != CPU_ONLINE && action != CPU_DOWN_FAILED && action != CPU_DOWN_PREPARE)
		return NOTIFY_DONE;
	hlist_for_each(node, &instances)
		(action == CPU_DOWN_PREPARE ? callbacks.offline : callbacks.online)((long)cpu,
										    node);
	return NOTIFY_OK;
}

/* Run before perf, which detaches a CPU's events permanently even if a later notifier objects. */
static struct notifier_block notifier = {
	.notifier_call = on_cpu_change,
	.priority = CPU_PRI_PERF + 1,
};

int cpuhp_setup_state_multi(enum cpuhp_state state, const char *name, pp_hotplug_fn online,
			    pp_hotplug_fn offline)
{
	callbacks.online = online;
	callbacks.offline = offline;
	return register_cpu_notifier(&notifier);
}

void cpuhp_remove_multi_state(enum cpuhp_state state)
{
	unregister_cpu_notifier(&notifier);
}

static void change_instance(struct hlist_node *node, bool add)
{
	get_online_cpus();
	mutex_lock(&instances_lock);
	if (add)
		hlist_add_head(node, &instances);
	else
		hlist_del(node);
	mutex_unlock(&instances_lock);
	put_online_cpus();
}

int cpuhp_state_add_instance_nocalls(enum cpuhp_state state, struct hlist_node *node)
{
	change_instance(node, true);
	return 0;
}

void cpuhp_state_remove_instance_nocalls(enum cpuhp_state state, struct hlist_node *node)
{
	change_instance(node, false);
}

#endif
