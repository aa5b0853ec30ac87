/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * CPU hotplug states, as 4.10 has them. On older kernels, the module's one state is emulated with a
 * notifier. Process context.
 */
#ifndef PYROPROF_COMPAT_HOTPLUG_H
#define PYROPROF_COMPAT_HOTPLUG_H

#include <linux/cpu.h>

#include "compat/compat.h"

#ifndef HAVE_CPUHP_MULTI

/* RHEL 7 uses this name for something else. */
#define cpuhp_state pp_cpuhp_state

enum cpuhp_state {
	CPUHP_AP_ONLINE_DYN,
};

typedef int (*pp_hotplug_fn)(unsigned int cpu, struct hlist_node *node);

/* The callbacks may not fail, and run on any CPU. */
int cpuhp_setup_state_multi(enum cpuhp_state state, const char *name, pp_hotplug_fn online,
			    pp_hotplug_fn offline);
void cpuhp_remove_multi_state(enum cpuhp_state state);
int cpuhp_state_add_instance_nocalls(enum cpuhp_state state, struct hlist_node *node);
void cpuhp_state_remove_instance_nocalls(enum cpuhp_state state, struct hlist_node *node);

#endif

#ifndef HAVE_CPUS_READ_LOCK
#define cpus_read_lock() get_online_cpus()
#define cpus_read_unlock() put_online_cpus()
#endif

/*
 * These block CPU hotplug on kernels before 4.13, and do nothing on later ones. Before 4.13, perf
 * can put a new event on a CPU that is going down, and then never detach it.
 */
#if defined(HAVE_CPUHP_MULTI) && defined(HAVE_CPUS_READ_LOCK)
#define pp_compat_hold_cpus() ((void)0)
#define pp_compat_release_cpus() ((void)0)
#else
#define pp_compat_hold_cpus() get_online_cpus()
#define pp_compat_release_cpus() put_online_cpus()
#endif

#endif
