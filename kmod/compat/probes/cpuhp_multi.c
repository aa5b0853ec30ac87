// SPDX-License-Identifier: GPL-2.0-only
/* 4.9 added hotplug states with instances. exports: __cpuhp_state_add_instance */
#include <linux/cpuhotplug.h>

typeof(cpuhp_setup_state_multi) *probe = cpuhp_setup_state_multi;
