// SPDX-License-Identifier: GPL-2.0-only
/* 4.16 gave poll masks a type. */
#include <linux/types.h>

__poll_t probe;
