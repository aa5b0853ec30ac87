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
	const char *program; /* in the same directory as this one; NULL for this one itself */
	const char *subcommand;
	text_list arguments;
	text_list variables; /* of our own environment, it gets only TMPDIR and LD_LIBRARY_PATH */
	bool keeps_stderr;
};

/* Children that were told to end. One that waits on a dead mount may take any time to do so. */
typedef VEC(pid_t) ending_children;

int child_start(struct child *child, const struct child_command *command, struct error *error);

/*
 * Closes its socket, sends it @signal unless that is 0, and adds it to @ending. It does nothing to
 * one that is not running.
 */
void child_end(struct child *child, int signal, ending_children *ending);

/* Reaps those that have ended. It never waits. */
void children_reap(ending_children *ending);

/* Gives them half a second to end, kills the rest, waits as long again, and frees the list. */
void children_free(ending_children *ending);
