/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A process's memory as it was a moment ago: each page is read once, until it is forgotten. A read
 * can hang, so it is never for the drain thread.
 */
#pragma once

#include "base/table.h"
#include "base/util.h"

struct remote {
	uint32_t pid;
	int memory; /* its /proc/PID/mem */
	struct table pages;
	const struct page *last; /* of them, or NULL */
};

bool remote_read(struct remote *remote, void *to, uint64_t from, size_t size);

/* An unsigned number of @size bytes, at most 8. It is 0 if it cannot be read. */
uint64_t remote_uint(struct remote *remote, uint64_t from, size_t size);

void remote_forget(struct remote *remote);
