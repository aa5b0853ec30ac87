// SPDX-License-Identifier: GPL-2.0-only
#include "compat/hotplug.h"

#ifndef HAVE_CPUHP_MULTI

static pp_hotplug_callback *on_online;
static pp_hotplug_callback *on_offline;

/* Changed under both locks. The notifier runs with the hotplug lock held against all readers. */
static HLIST_HEAD(instances);
static DEFINE_MUTEX(instances_lock);

/* perf's own notifier has a higher priority, so a CPU is ready for counters when we hear of it. */
static int on_cpu_change(struct notifier_block *block, unsigned long action, void *cpu)
{
	struct hlist_node *node;

	action &= ~CPU_TASKS_FROZEN;
	hlist_for_each(node, &instances)
	{
		/* A failed offlining is announced only to those who had heard of it. */
		if (action == CPU_ONLINE || action == CPU_DOWN_FAILED)
			on_online((unsigned long)cpu, node);
		else if (action == CPU_DOWN_PREPARE)
			on_offline((unsigned long)cpu, node);
	}
	return NOTIFY_OK;
}

static struct notifier_block notifier = { .notifier_call = on_cpu_change };

int cpuhp_setup_state_multi(enum cpuhp_state state, const char *name, pp_hotplug_callback *online,
			    pp_hotplug_callback *offline)
{
	on_online = online;
	on_offline = offline;
	return register_cpu_notifier(&notifier);
}

void cpuhp_remove_multi_state(enum cpuhp_state state)
{
	unregister_cpu_notifier(&notifier);
}

static void change_instance(struct hlist_node *node, bool add)
{
	unsigned int cpu;

	get_online_cpus();
	mutex_lock(&instances_lock);
	if (add)
		hlist_add_head(node, &instances);
	else
		hlist_del(node);
	mutex_unlock(&instances_lock);
	for_each_online_cpu(cpu)
		(add ? on_online : on_offline)(cpu, node);
	put_online_cpus();
}

int cpuhp_state_add_instance(enum cpuhp_state state, struct hlist_node *node)
{
	change_instance(node, true);
	return 0;
}

void cpuhp_state_remove_instance(enum cpuhp_state state, struct hlist_node *node)
{
	change_instance(node, false);
}

#endif
