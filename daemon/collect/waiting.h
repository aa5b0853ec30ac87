/* SPDX-License-Identifier: Apache-2.0 */
/* The samples whose walks wait for a file, in bounded memory. Drain thread. */
#pragma once

#include "profile/interval.h"

/* Returns whether the walk must wait again. If not, the sample has been counted. */
typedef bool walk_resumer(void *context, const struct owner *owner, struct walk *walk);

/* A zeroed one is empty. */
struct waiting_room {
	struct waiting *first;
	size_t size;
};

bool waiting_has_room(const struct waiting_room *room, const struct sample *sample);

/* Takes a copy of a walk that ended in END_WAITING. */
void waiting_add(struct waiting_room *room, const struct owner *owner, const struct walk *walk);

/* Resumes those whose files have come; or all, for the last time, unless @may_wait. */
void waiting_resume(struct waiting_room *room, bool may_wait, walk_resumer *resume, void *context);

/* Keeps binaries_sweep() from what they refer to. */
void waiting_touch(const struct waiting_room *room, uint64_t now);
