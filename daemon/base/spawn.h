/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Starts and ends child processes: helpers, the debuginfod fetcher and the sidecar. A child's
 * standard input is a socket to us. It has a process group of its own, which keeps it from the
 * terminal's Ctrl-C and lets us kill its children with it. Any thread.
 */
#pragma once

#include <sys/types.h>

#include "base/log.h"
#include "base/vec.h"

/* A zeroed one is not running. */
struct child {
	pid_t pid;
	int socket;
};

struct child_command {
	const char *program; /* a file beside our own executable; NULL for our own executable */
	const char *subcommand;
	text_list arguments;
	text_list variables; /* added to TMPDIR and LD_LIBRARY_PATH, the only ones inherited */
	bool keeps_stderr;
};

/* Children that were asked to exit. One that is blocked on a dead mount may take any time. */
typedef VEC(pid_t) ending_children;

int child_start(struct child *child, const struct child_command *command, struct error *error);

/*
 * Closes the child's socket, sends @signal unless that is 0, and adds the child to @ending. Does
 * nothing if the child is not running.
 */
void child_end(struct child *child, int signal, ending_children *ending);

/* Reaps the children that have exited, without waiting. */
void children_reap(ending_children *ending);

/* Waits half a second for the children, kills the rest, waits as long again, and frees the list. */
void children_free(ending_children *ending);
