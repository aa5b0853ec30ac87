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

#include <linux/mm.h>

#include "compat/uaccess.h"

#define PP_RECENT_PAGES 32
#define PP_RECENT_TABLES 4

enum pp_page_state {
	PP_PAGE_READABLE,
	PP_PAGE_SWAPPED,
	PP_PAGE_EMPTY, /* no entry: the page is untouched, a file's and not loaded, or unmapped */
	PP_PAGE_REFUSED, /* a device's page, the zero page, or an address with no page table */
};

/* A cache of the readable pages that one capture has looked up, indexed by their low bits. */
struct pp_user_memory {
	/* The last byte's address of a page that is read in place; the first's, plus 1, if hidden.
	 */
	unsigned long tags[PP_RECENT_PAGES];
	struct page *hidden[PP_RECENT_PAGES]; /* valid where the tag says so */
	/*
	 * pp_arch_read_user() has succeeded, so the CPU is not between two address spaces. Until
	 * then, no page is tagged as read in place.
	 */
	bool is_active;
	/* The lowest page tables that look-ups have reached, which their neighbours need too. */
	unsigned long table_tags[PP_RECENT_TABLES]; /* the last byte's address that each maps */
	const pte_t *tables[PP_RECENT_TABLES];
};

/* Empties the cache. Call it first if interrupts have been on since the last read. */
static inline void pp_user_memory_begin(struct pp_user_memory *memory)
{
	memset(memory->tags, 0, sizeof(memory->tags));
	memory->is_active = false;
	memset(memory->table_tags, 0, sizeof(memory->table_tags));
}

/* The bytes must lie within one page. @to is undefined unless the result is PP_PAGE_READABLE. */
enum pp_page_state pp_user_memory_read(struct pp_user_memory *memory, void *to, unsigned long from,
				       unsigned long size);

/*
 * Reads in one go as many of the first bytes as lie in pages that can be read in place, and returns
 * their number. If that is 0, @to is undefined, and pp_user_memory_read() gives the real answer.
 */
unsigned long pp_user_memory_read_pages(struct pp_user_memory *memory, void *to, unsigned long from,
					unsigned long size);

static __always_inline unsigned int pp_recent_index(unsigned long address)
{
	return (address >> PAGE_SHIFT) % PP_RECENT_PAGES;
}

/* Only for pp_user_memory_open(). Returns whether it could tag the page as read in place. */
bool pp_user_memory_prepare(struct pp_user_memory *memory, unsigned long from, unsigned long size);

/*
 * A faster way to read a few words of an object, of 1 to PAGE_SIZE bytes. If the object opens, any
 * words within it can be read until the close, and no other function may be called meanwhile. The
 * caller must have disabled page faults.
 *
 * This serves only the common case, which excludes a hidden page and an object on two pages. After
 * any failure, pp_user_memory_read() gives the real answer.
 */
static __always_inline bool pp_user_memory_open(struct pp_user_memory *memory, unsigned long from,
						unsigned long size)
{
	/* The next page has another index, so an object that reaches into it never matches. */
	if (unlikely(memory->tags[pp_recent_index(from)] != ((from + size - 1) | ~PAGE_MASK)) &&
	    !pp_user_memory_prepare(memory, from, size))
		return false;
	pp_compat_uaccess_begin();
	return true;
}

/* Leaves @to as it was, unless it returns true. */
static __always_inline bool pp_user_memory_read_word(u64 *to, unsigned long from)
{
	return pp_compat_get_user(to, (const u64 __user *)from);
}

static __always_inline void pp_user_memory_close(void)
{
	pp_compat_uaccess_end();
}

#endif
