// SPDX-License-Identifier: GPL-2.0-only
/* 4.8 made a sample's raw record a list of fragments. */
#include <linux/perf_event.h>

struct perf_raw_frag probe;
