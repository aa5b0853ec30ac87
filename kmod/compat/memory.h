/* SPDX-License-Identifier: GPL-2.0-only */
/* Charges a session's memory to a cgroup, and tells how much is available. Process context. */
#ifndef PYROPROF_COMPAT_MEMORY_H
#define PYROPROF_COMPAT_MEMORY_H

#include "compat/compat.h"

/* 4.13 added the flag. Neither form invokes the OOM killer, but the older one gives up sooner. */
#ifdef __GFP_RETRY_MAYFAIL
#define PP_GFP_MAY_FAIL (GFP_KERNEL | __GFP_NOWARN | __GFP_RETRY_MAYFAIL)
#else
#define PP_GFP_MAY_FAIL (GFP_KERNEL | __GFP_NOWARN | __GFP_NORETRY)
#endif

#ifdef HAVE_ACTIVE_MEMCG

#include <linux/memcontrol.h>
#include <linux/sched/mm.h>

#define PP_GFP_SESSION (PP_GFP_MAY_FAIL | __GFP_ACCOUNT)
#define pp_compat_memcg_get() get_mem_cgroup_from_mm(current->mm)
#define pp_compat_memcg_put(memcg) mem_cgroup_put(memcg)
#define pp_compat_memcg_use(memcg) set_active_memcg(memcg)

#else

#define PP_GFP_SESSION PP_GFP_MAY_FAIL
#define pp_compat_memcg_get() NULL
#define pp_compat_memcg_put(memcg) ((void)(memcg))

static inline struct mem_cgroup *pp_compat_memcg_use(struct mem_cgroup *memcg)
{
	return NULL;
}

#endif

/* Returns pages. Before 4.6 only the total is known, so a failed allocation is the only guard. */
static inline long pp_compat_memory_available(const struct sysinfo *memory)
{
#ifdef HAVE_MEM_AVAILABLE
	return si_mem_available();
#else
	return memory->totalram;
#endif
}

#endif
