// SPDX-License-Identifier: GPL-2.0-only
/* Until 4.1, kernel entries saved only some registers, and a thread had a usersp field. */
#include <linux/sched.h>

size_t probe = offsetof(struct thread_struct, usersp);
