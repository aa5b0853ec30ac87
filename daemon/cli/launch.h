/* SPDX-License-Identifier: Apache-2.0 */
/* The command that `record` runs: forked early, held until sampling has begun. Main thread. */
#pragma once

#include <sys/types.h>

#include "base/util.h"

struct launch {
	pid_t pid; /* 0 if there is no command, or once it has ended */
	int gate;
	int status; /* as a shell would give it */
	uint64_t cpu_ns; /* once it has ended: its own, and that of the children it waited for */
};

/* The path of the program that will run, which for a script is its interpreter. Free it. */
char *launch_find_program(const char *name) NEVER_NULL;

/* Returns PROCEED, or reports why the command cannot run and returns the exit status for that. */
int launch_prepare(struct launch *launch, char **argv);

/* Lets the command run. Logs an error, and returns false, if it cannot be executed. */
bool launch_release(struct launch *launch, const char *name);

/* Returns whether the command has ended. */
bool launch_reap(struct launch *launch);

/* Sends @signal, which may be 0, to the command if it is still running, and waits for it. */
void launch_end(struct launch *launch, int signal);
