// SPDX-License-Identifier: GPL-2.0-only
/* Until 3.15 a cgroup was a dentry. exports: __css_tryget */
#include <linux/cgroup.h>

size_t probe = offsetof(struct cgroup, dentry) + CGROUP_BUILTIN_SUBSYS_COUNT + CGRP_REMOVED;
