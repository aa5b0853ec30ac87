/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The journal of what `upload` has delivered to one destination. A profile's key is made from its
 * contents, so the file may be renamed, copied or symbolized between uploads. Main thread.
 */
#pragma once

#include "base/log.h"
#include "base/table.h"
#include "pprof/pprof.pb-c.h"
#include "sink/sink_config.h"
#include "store/ranges.h"

struct journal {
	int fd; /* with flock() held */
	struct table entries;
};

/* With @forget, the journal is emptied. journal_close() must follow even if this fails. */
int journal_open(struct journal *journal, const char *state_directory,
		 const struct sink_config *sink, bool forget, struct error *error);
void journal_close(struct journal *journal);

uint64_t journal_key(const Pprof__Profile *message);

/* Returns the offsets of a profile that were delivered, as sink/sink.h defines them. */
const range_set *journal_delivered(struct journal *journal, uint64_t key);

int journal_add(struct journal *journal, uint64_t key, struct offset_range range,
		struct error *error);
