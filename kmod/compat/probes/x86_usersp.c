// SPDX-License-Identifier: GPL-2.0-only
/* Until 4.1, entries saved only some registers. */
#include <linux/sched.h>

size_t probe = offsetof(struct thread_struct, usersp);
