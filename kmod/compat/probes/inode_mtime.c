// SPDX-License-Identifier: GPL-2.0-only
/* 6.7 added getters for an inode's times. */
#include <linux/fs.h>

typeof(inode_get_mtime_nsec) *probe = inode_get_mtime_nsec;
