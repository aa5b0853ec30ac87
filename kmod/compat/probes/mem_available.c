// SPDX-License-Identifier: GPL-2.0-only
/* 4.6 added an estimate of available memory. exports: si_mem_available */
#include <linux/mm.h>

typeof(si_mem_available) *probe = si_mem_available;
