// SPDX-License-Identifier: GPL-2.0-only
/* 4.16 added a start of user accesses that stops speculation, and checks no range or context. */
#include <linux/uaccess.h>

u64 probe(const u64 __user *from);
u64 probe(const u64 __user *from)
{
	u64 word = 0;

	__uaccess_begin_nospec();
	unsafe_get_user(word, from, failed);
failed:
	__uaccess_end();
	return word;
}
