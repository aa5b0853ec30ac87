/* SPDX-License-Identifier: Apache-2.0 */
/* Runs walkers on a thread that is asleep, whose memory the module cannot read. */
#pragma once

#include "base/bytes.h"
#include "base/table.h"
#include "process/space.h"
#include "source/event.h"

/* Drain thread. Copies the walkers that @space has. */
void asleep_prepare(byte_vec *walkers, const struct space *space);

/* A process's memory as it was a moment ago, since each of its threads is found by one list. */
struct remote {
	uint32_t pid;
	int memory; /* its /proc/PID/mem */
	uint64_t seed;
	struct table pages;
};

/* Any thread. It can hang on the memory. The caller frees the items. */
byte_vec asleep_walk(const byte_vec *walkers, struct remote *remote, const struct sample *sample);

void remote_forget(struct remote *remote);
