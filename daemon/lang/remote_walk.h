/* SPDX-License-Identifier: Apache-2.0 */
/* Runs walkers in the daemon, on memory that the module cannot read: a sleeping thread's, or swap.
 */
#pragma once

#include <linux/types.h>

#include "base/bytes.h"
#include "lang/remote_memory.h"
#include "model/event.h"
#include "model/space.h"

/* Drain thread. Copies the walkers that @space has. */
void remote_walk_prepare(byte_vec *walkers, const struct space *space);

/* Any thread. It can hang on the memory. The caller frees the items. */
byte_vec remote_walk(const byte_vec *walkers, struct remote *remote, const struct sample *sample);

/*
 * The same for one body of the walker @id, that of the step numbered @step, from the given @slots.
 * It appends to @items.
 */
void remote_walk_repeat(const byte_vec *walkers, struct remote *remote, uint64_t id, size_t step,
			const __u64 *slots, byte_vec *items);
