/* SPDX-License-Identifier: Apache-2.0 */
/* For a target that plays a tape: each read of the process takes the next bytes of @reads. */
#pragma once

#include "fuzz.h"
#include "lang/remote_memory.h"

static struct reader reads;

/* These three take the place of remote_memory.c. */
bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size)
{
	(void)remote, (void)from;
	if (!reader_uint(&reads, 1))
		return false;
	fuzz_take(&reads, to, size);
	return true;
}

uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size)
{
	(void)remote, (void)from;
	assert(size <= sizeof(uint64_t));
	return reader_uint(&reads, size);
}

void remote_forget(struct remote *remote)
{
	(void)remote;
}
