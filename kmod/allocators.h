/* SPDX-License-Identifier: GPL-2.0-only */
/* The files that have probes in them. Process context; any call can wait for a file or a target. */
#ifndef PYROPROF_ALLOCATORS_H
#define PYROPROF_ALLOCATORS_H

#include "session.h"

/* @probes is @size bytes of struct pyroprof_probe, and need not be aligned. */
int pp_allocators_add(struct pp_session *session, u32 id, unsigned int fd, const void *probes,
		      size_t size);
int pp_allocators_remove(struct pp_heap *heap, u32 id);

/* No request is under way. */
void pp_allocators_remove_all(struct pp_heap *heap);

#endif
