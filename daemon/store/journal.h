/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What `upload` has delivered to one destination. A profile is known by its contents, so it may be
 * renamed, copied or symbolized in between. One thread.
 */
#pragma once

#include "base/arena.h"
#include "base/log.h"
#include "base/table.h"
#include "config/config.h"
#include "profile/pprof.pb-c.h"

struct journal {
	int fd; /* locked */
	struct table entries;
	struct arena arena;
};

/* With @forget, it starts empty. Needs a close even if it fails. */
int journal_open(struct journal *journal, const char *state_directory,
		 const struct sink_config *sink, bool forget, struct error *error);
void journal_close(struct journal *journal);

uint64_t journal_key(const Pprof__Profile *message);

/* Finds the first run of samples from *@first on, and before *@end, that was not delivered. */
void journal_next_gap(const struct journal *journal, uint64_t key, size_t *first, size_t *end);

int journal_add(struct journal *journal, uint64_t key, size_t first, size_t end,
		struct error *error);
