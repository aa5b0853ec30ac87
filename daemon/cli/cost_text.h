/* SPDX-License-Identifier: Apache-2.0 */
/* Puts the result of cost_json() into words, for `status`, `record` and `doctor`. Main thread. */
#pragma once

#include <jansson.h>

/* The caller frees each result. @own is what to call the main process. */

/* Such as "3.2 millicores (kernel 0.4, daemon 2.1, helpers 0.7)". */
char *cost_text_rate(const json_t *cost);

/* Such as "1.25 s of CPU (kernel not measured, daemon 1.00 s, helpers 250.00 ms)". */
char *cost_text_cpu(const json_t *cost, const char *own);

/* Such as "12.00 MiB (kernel 4.00 MiB, daemon 7.00 MiB, helpers 1.00 MiB), peak 30.00 MiB". */
char *cost_text_memory(const json_t *cost);

/* Such as "interrupts off for up to 41.00 us"; or NULL if that is not measured. */
char *cost_text_interrupts(const json_t *cost);

/* For work that has ended: its CPU time, its peak of memory, and the time with interrupts off. */
char *cost_text_summary(const json_t *cost, const char *own);
