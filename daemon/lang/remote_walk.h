/* SPDX-License-Identifier: Apache-2.0 */
/* Runs walkers in the daemon, for a sleeping thread or for pages that were in swap. */
#pragma once

#include <linux/types.h>

#include "base/bytes.h"
#include "lang/remote_memory.h"
#include "model/event.h"
#include "model/space.h"

/* Appends the walkers of the files in @space to @walkers. Drain thread. */
void remote_walk_prepare(byte_vec *walkers, const struct space *space);

/* Returns the walkers' items, which the caller frees. It can hang, so it is for worker threads. */
byte_vec remote_walk(const byte_vec *walkers, struct remote *remote, const struct sample *sample);

/* Reruns the repeatable group at @step of the walker @id from @slots, and appends to @items. */
void remote_walk_repeat(const byte_vec *walkers, struct remote *remote, uint64_t id, size_t step,
			const __u64 *slots, byte_vec *items);
