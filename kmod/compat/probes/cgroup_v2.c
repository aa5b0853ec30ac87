// SPDX-License-Identifier: GPL-2.0-only
/* 4.5 finished v2, and gave a cgroup its level. */
#include <linux/cgroup.h>

size_t probe = offsetof(struct cgroup, level) + offsetof(struct css_set, dfl_cgrp);
