/* SPDX-License-Identifier: Apache-2.0 */
/* Every known process as of the last event: its name and its address space. Drain thread. */
#pragma once

#include "base/table.h"
#include "binary/binaries.h"
#include "model/space.h"
#include "process/proc_reader.h"
#include "process/program.h"
#include "process/threads.h"
#include "source/source.h"

struct process {
	uint32_t pid;
	uint64_t serial; /* never 0, and never reused; an exec takes a new one */
	char comm[COMM_SIZE];
	char program[COMM_SIZE]; /* see program.h; "" if it is not known */
	char executable[EXECUTABLE_SIZE]; /* its file's base name (a script's interpreter), or "" */
	struct space *space;
	const struct binary *main_binary; /* the file that exec mapped, if that was seen */
	struct maps_scan *scan; /* while it runs, @space is the old one, or space_unread() */
	uint64_t epoch; /* if it differs from processes.epoch, @space must be read again */
	uint64_t exec_at; /* 0 unless that was seen */
	uint64_t undumped_until; /* for collect/dumps.c: no rule wants its runtime read */
	uint64_t gone_at; /* when it was first found missing */
	uint64_t space_hash; /* the module's, or 0 if it is not known */
	uint64_t examined; /* binaries.loads + 1 when its walkers were last looked for, or 0 */
	bool to_examine; /* it is on the list in lang/walkers.c of processes to examine again */
	bool warned_of_mappings;
	bool leader_exited;
	bool is_forked; /* its fork was seen, and no exec since */
	bool just_began; /* it has just exec'd, so its next file mapping is its executable */
	bool run_by_link; /* exec'd through a link in /proc, so that file also gives @program */
	bool kernel_thread;
	bool wanted; /* likely to be sampled, so its files are opened as it maps them */
};

#define RECENT_EXITS 64

struct exited_thread {
	char name[COMM_SIZE], comm[COMM_SIZE], program[COMM_SIZE], executable[EXECUTABLE_SIZE];
};

struct processes {
	struct binaries *binaries;
	struct proc_reader reader;
	struct table by_pid;
	struct threads thread_names; /* for a source whose samples carry none */
	uint64_t epoch; /* counts gaps in the side-band */
	uint64_t last_serial;
	uint64_t paused_until; /* long scans pause until this time */
	struct exited_thread exits[RECENT_EXITS]; /* a ring */
	size_t exit_count;
	bool want_all;
	bool nested; /* we sample the whole host from inside a PID namespace */
};

/* Reads what @config selects from /proc. The source is already open, so no change is missed. */
void processes_init(struct processes *processes, struct binaries *binaries, struct workers *workers,
		    const struct source_config *config);
void processes_free(struct processes *processes);

/* Applies a side-band event. */
void processes_apply(struct processes *processes, const struct event *event);

/* Returns NULL for a process that is not known. */
struct process *processes_find(struct processes *processes, uint32_t pid);

/*
 * Returns the process that a sample came from, and reads its mappings if needed. An unknown process
 * that has gone has an empty space, and a stuck one has space_unread().
 */
struct process *processes_sampled(struct processes *processes, uint32_t pid);

/*
 * A thread that has been reaped runs on for a moment, with its name but with no ids. This gives the
 * entry for pid 0 the names of the process in which a thread named @thread last exited.
 */
void processes_name_reaped(struct processes *processes, const char *thread);

/* Whether @pid is outside our PID namespace, as when several `kind` nodes share a kernel. */
static inline bool processes_is_outside(const struct processes *processes, uint32_t pid)
{
	return processes->nested && (pid_t)pid <= 0;
}

/* Starts a proc_read of @process. The caller sets the task's functions. */
struct proc_read process_read(const struct process *process);

/* Gives "" if the name is not known. */
const char *processes_thread_name(struct processes *processes, uint32_t tid);

/* Forgets the processes and threads that had ended by @drained_until. */
void processes_sweep(struct processes *processes, uint64_t drained_until);

/* Marks every mapped file, so that binaries_sweep() keeps it. */
void processes_mark(const struct processes *processes, uint64_t now);
