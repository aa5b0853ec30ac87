/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Runs parsers of untrusted data in a sandbox: a child process forked for one job.
 *
 * - The daemon has its full privileges, and never starts a sandbox itself.
 * - A helper or the fetcher (helper/) has the daemon's privileges. It finds and opens files, and
 *   calls sandbox_run(). The sidecar's scraper does so too, but has dropped its privileges.
 * - The fetcher's download child has dropped its privileges, but may use the network.
 * - The sandbox runs one function of sandbox/jobs/, which calls the other folders under sandbox/.
 *   It has no capabilities, runs as nobody wherever root can change user, and has limits on memory,
 *   CPU time and output. It can use the descriptors that it is given and open files for reading. It
 *   cannot make a socket, start a program or send a signal. Its results are not to be trusted.
 *
 * A sandbox has a copy of its caller's memory. So the caller has one thread, and was started
 * without the daemon's environment, which may hold secrets.
 */
#pragma once

#include <errno.h>
#include <sys/resource.h>

#include "base/log.h"

#define SANDBOX_KILLED (-EINTR)

/*
 * A job. It returns 0, perhaps with a warning in @error. Otherwise it sets @error, and returns -1
 * if the input is at fault or -EAGAIN if the host is.
 */
typedef int sandboxed(void *state, struct error *error);

struct sandbox {
	sandboxed *function;
	void *state; /* the job gets a copy, which may point into the caller's memory */
	size_t result_size; /* this many leading bytes of @state are copied back */

	const int *fds; /* the only descriptors that stay open; negative ones are ignored */
	size_t fd_count;
	size_t memory; /* the bytes that the job may allocate */
	size_t mapped; /* the bytes of files that the job will map besides */

	const char *if_corrupt, *if_too_large; /* the remedies for error messages */
	void (*on_progress)(void); /* called every few seconds while the job uses CPU; or NULL */
};

/* Returns the job's result; -1 if it crashed or hit a limit; SANDBOX_KILLED if it was killed. */
int sandbox_run(const struct sandbox *sandbox, struct error *error);

/* Closes every descriptor but @fds. */
int sandbox_keep_only(const int *fds, size_t count);

/* What mapping the whole of @fd adds to the address space: 0 if it cannot be mapped. */
size_t sandbox_mapped_size(int fd);

/* Drops root and all capabilities, irreversibly. Returns -1 with errno set on failure. */
int privileges_drop(void);

/* Lowers both the soft and the hard limit of @resource to at most @most. */
void privileges_limit(int resource, rlim_t most);

/* Installs the system call filter, after privileges_drop(). Returns -1 with errno on failure. */
int seccomp_restrict(void);
