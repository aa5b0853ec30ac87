/* SPDX-License-Identifier: Apache-2.0 */
/* Spreads the reading of files over a few threads. Any thread. */
#pragma once

#include "base/util.h"

#define PARALLEL_MAX 8 /* each thread holds an unpacked file */

/* Half of the CPUs that this process may use, since the host may be in trouble; but two of two. */
size_t parallel_width(void);

/* Calls @work once for each index below @count, in any order, and returns when all have ended. */
void parallel_for(size_t count, void (*work)(size_t index, void *context), void *context);
