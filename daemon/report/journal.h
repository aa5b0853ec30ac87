/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What `upload` has delivered to one destination. A profile is known by its contents, so it may be
 * renamed, copied or symbolized in between. One thread.
 */
#pragma once

#include "base/log.h"
#include "base/table.h"
#include "pprof/pprof.pb-c.h"
#include "sink/sink_config.h"
#include "store/ranges.h"

struct journal {
	int fd; /* locked */
	struct table entries;
};

/* With @forget, it starts empty. Needs a close even if it fails. */
int journal_open(struct journal *journal, const char *state_directory,
		 const struct sink_config *sink, bool forget, struct error *error);
void journal_close(struct journal *journal);

uint64_t journal_key(const Pprof__Profile *message);

/* The places of a profile that were delivered, as sink.h counts them. */
const range_set *journal_delivered(struct journal *journal, uint64_t key);

int journal_add(struct journal *journal, uint64_t key, struct offset_range range,
		struct error *error);
