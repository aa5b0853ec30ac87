// SPDX-License-Identifier: GPL-2.0-only
/* Holds on every kernel that has perf. exports: perf_event_create_kernel_counter */
#include <linux/module.h>
#include <linux/perf_event.h>

typeof(perf_event_create_kernel_counter) *probe = perf_event_create_kernel_counter;
