/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Differences in how to read several words of user memory. The caller has checked the addresses and
 * disabled page faults, and calls no function between the begin and the end. For user_memory.h.
 */
#ifndef PYROPROF_COMPAT_UACCESS_H
#define PYROPROF_COMPAT_UACCESS_H

#include "compat/compat.h"

#include <linux/uaccess.h>

#ifdef HAVE_X86_UNSAFE_GET_USER
#define pp_compat_uaccess_begin() __uaccess_begin_nospec()
#define pp_compat_uaccess_end() __uaccess_end()
#else
#define pp_compat_uaccess_begin() barrier()
#define pp_compat_uaccess_end() barrier()
#endif

/* Leaves @to as it was, unless it returns true. */
static __always_inline bool pp_compat_get_user(u64 *to, const u64 __user *from)
{
	u64 word;

#ifdef HAVE_X86_UNSAFE_GET_USER
	unsafe_get_user(word, from, failed);
#else
	if (__get_user(word, from))
		goto failed;
#endif
	*to = word;
	return true;
failed:
	return false;
}

#endif
