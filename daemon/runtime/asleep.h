/* SPDX-License-Identifier: Apache-2.0 */
/* Runs walkers on a thread that is asleep, whose memory the module cannot read. */
#pragma once

#include "base/bytes.h"
#include "process/space.h"
#include "runtime/remote.h"
#include "source/event.h"

/* Drain thread. Copies the walkers that @space has. */
void asleep_prepare(byte_vec *walkers, const struct space *space);

/* Any thread. It can hang on the memory. The caller frees the items. */
byte_vec asleep_walk(const byte_vec *walkers, struct remote *remote, const struct sample *sample);
