// SPDX-License-Identifier: GPL-2.0-only
/* 5.19 added tracepoints for contention that need no lockdep. */
#include <trace/events/lock.h>

typeof(trace_contention_begin) *probe = trace_contention_begin;
