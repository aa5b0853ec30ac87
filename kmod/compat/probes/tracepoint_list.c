// SPDX-License-Identifier: GPL-2.0-only
/* 3.15 made registration take a pointer. exports: for_each_kernel_tracepoint */
#include <linux/types.h>
