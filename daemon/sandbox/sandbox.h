/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs a parser of foreign data in a child with no privileges, no sockets and hard limits. The
 * child has a copy of its caller's memory, so the caller is a helper or the scraper: a process with
 * one thread, which was started without the daemon's environment.
 */
#pragma once

#include <errno.h>

#include "base/log.h"

#define SANDBOX_KILLED (-EINTR)

/*
 * Returns 0, or else sets @error and returns -1, or -EAGAIN if the host is to blame and not the
 * file. It may also succeed and leave a warning in @error.
 */
typedef int sandboxed(void *state, struct error *error);

struct sandbox {
	sandboxed *function;
	void *state; /* it gets a copy, which may point into the caller's memory */
	size_t result_size; /* so much of the copy comes back, and is not to be trusted */

	const int *fds; /* the only descriptors that it keeps; negative ones are passed over */
	size_t fd_count;
	size_t memory; /* how much it may allocate */
	size_t mapped; /* how much of files it will map besides */

	const char *if_corrupt, *if_too_large; /* the remedies */
	void (*on_progress)(void); /* called every few seconds while it uses the CPU; or NULL */
};

/* Returns what the function does, -1 if it crashed or passed a limit, or else SANDBOX_KILLED. */
int sandbox_run(const struct sandbox *sandbox, struct error *error);

/* Closes every descriptor but @fds. */
int sandbox_keep_only(const int *fds, size_t count);

/* What mapping the whole of @fd adds to the address space: 0 if it cannot be mapped. */
size_t sandbox_mapped_size(int fd);
