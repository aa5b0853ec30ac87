/* SPDX-License-Identifier: Apache-2.0 */
/* The times in the page's data. Private to flamegraph_data.c. */
#pragma once

#include <stdio.h>

#include "report/time_buckets.h"

/* Writes a JSON object for the first @samples samples, or null if there is no timeline to draw. */
void flamegraph_write_times(FILE *out, const struct time_buckets *buckets, size_t samples);
