// SPDX-License-Identifier: GPL-2.0-only
/*
 * From 5.11 a charged page can be mapped, since the charge no longer shares a field with its map
 * count. 5.14 let a module choose the cgroup to charge.
 * exports: get_mem_cgroup_from_mm
 * exports: int_active_memcg
 */
#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

typeof(set_active_memcg) *probe = set_active_memcg;
unsigned long probe_flag = MEMCG_DATA_KMEM;
