// SPDX-License-Identifier: GPL-2.0-only
/* 5.8 renamed this function to copy_from_kernel_nofault(). exports: probe_kernel_read */
#include <linux/uaccess.h>

typeof(probe_kernel_read) *probe = probe_kernel_read;
