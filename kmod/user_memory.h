/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Reads the current task's memory, on the sample path. Each page is first looked up in the page
 * tables, so that a device's mapping is never touched and a hidden page can still be read. A page
 * is hidden if it is in memory, but NUMA balancing or migration has made accesses to it fault.
 *
 * Interrupts must be off. That keeps the page tables from being freed, as it does for
 * get_user_pages_fast().
 */
#ifndef PYROPROF_USER_MEMORY_H
#define PYROPROF_USER_MEMORY_H

#include <linux/types.h>

#define PP_RECENT_PAGES 32

enum pp_page_state {
	PP_PAGE_READABLE,
	PP_PAGE_SWAPPED,
	PP_PAGE_EMPTY, /* no entry: the page is untouched, a file's and not loaded, or unmapped */
	PP_PAGE_REFUSED, /* a device's page, the zero page, or an address with no page table */
};

/* A cache of the readable pages that one capture has looked up. */
struct pp_user_memory {
	u32 known; /* a bit for each valid entry of @recent */
	struct pp_recent_page {
		unsigned long address;
		struct page *hidden; /* the page if it is hidden, and otherwise NULL */
	} recent[PP_RECENT_PAGES];
};

/* Empties the cache. Call it first if interrupts have been on since the last read. */
static inline void pp_user_memory_begin(struct pp_user_memory *memory)
{
	memory->known = 0;
}

/* The bytes must lie within one page. @to is undefined unless the result is PP_PAGE_READABLE. */
enum pp_page_state pp_user_memory_read(struct pp_user_memory *memory, void *to, unsigned long from,
				       unsigned long size);

#endif
