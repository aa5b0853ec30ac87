// SPDX-License-Identifier: GPL-2.0-only
/* 4.6 let an overlay's dentry lead to the file beneath it. */
#include <linux/fs.h>

typeof(d_real_inode) *probe = d_real_inode;
