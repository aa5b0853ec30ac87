/* SPDX-License-Identifier: Apache-2.0 */
/* perf's records of mappings, names, forks and exits, which both sources need. */
#pragma once

#include "source/perf_set.h"

/* Drain thread. Returns NULL on failure. */
struct perf_set *sideband_open(const struct source_config *config, struct streams *streams,
			       struct error *error);

/* Reads the body of a PERF_RECORD_MMAP2. */
struct mapped sideband_read_mmap(struct reader *body);
