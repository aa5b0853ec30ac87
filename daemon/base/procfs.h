/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads /proc. A process that has gone, or is hidden, gives false or nothing. Any thread.
 *
 * What is said to be able to hang takes the process's mmap lock or its exec lock. The main and
 * drain threads must leave that to another thread, as proc_reader.h does.
 */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include "base/vec.h"

#define COMM_SIZE 16

typedef VEC(pid_t) pid_list;

/* A file, as the kernel reported its mapping. */
struct file_id {
	uint64_t inode;
	uint64_t generation;
	uint32_t major, minor;
	uint64_t
		from_proc; /* /proc gives no generation, and may name another layer of an overlay */
};

/* An executable mapping. */
struct map_entry {
	uint64_t start, end, offset;
	struct file_id id;
	const char *path;
};

/* Shared memory and huge pages have paths, though no file holds their code. */
static inline bool map_entry_is_anonymous(const struct map_entry *mapped)
{
	const char *path = mapped->path;

	return path[0] != '/' || !mapped->id.inode || starts_with(path, "/dev/zero") ||
	       starts_with(path, "/SYSV") || starts_with(path, "/anon_hugepage") ||
	       starts_with(path, "/memfd:doublemapper") || strstr(path, "/libhugetlbfs.tmp.");
}

struct procfs_stat {
	char comm[COMM_SIZE];
	pid_t parent;
	bool runnable;
	bool ended; /* a zombie with no thread left */
};

/* @task may be a thread. */
bool procfs_stat(pid_t task, struct procfs_stat *stat);

/* Only the name, at less cost. It leaves @comm alone if it fails. */
bool procfs_comm(pid_t task, char comm[COMM_SIZE]);

struct procfs_birth {
	uint64_t started_at; /* by CLOCK_BOOTTIME */
	bool kernel_thread;
};

/* It can hang. */
bool procfs_birth(pid_t task, struct procfs_birth *birth);

/* These append. */
void procfs_processes(pid_list *pids);
void procfs_threads(pid_t pid, pid_list *tids);

/* Calls @visit for each mapping, from the lowest up. It can hang. */
typedef void procfs_visitor(void *context, const struct map_entry *mapped, bool executable);
void procfs_maps(pid_t pid, procfs_visitor *visit, void *context);

struct maps_file {
	int fd;
	VEC(char) text; /* the start of a line whose end has not been read */
	bool ended, failed;
};

/* The same in steps, each of about @lines. A step returns how many it read. These can hang. */
void procfs_open_maps(struct maps_file *file, pid_t task);
size_t procfs_read_maps(struct maps_file *file, size_t lines, procfs_visitor *visit, void *context);
void procfs_close_maps(struct maps_file *file);

/* The process that @task is a thread of, or 0. */
pid_t procfs_leader(pid_t task);

/* Its id in its own PID namespace. Before Linux 4.1, 0. */
pid_t procfs_inner_id(pid_t pid);

/* The number that a file such as a sysctl holds, or -1. */
long procfs_number(const char *path);

/* Calls @visit for each hierarchy. @controllers is "" for v2. */
typedef void procfs_cgroup_visitor(void *context, const char *controllers, const char *path);
void procfs_cgroups(pid_t pid, procfs_cgroup_visitor *visit, void *context);

/* These take a zeroed @text, and leave a NUL at its end. They can hang. */
bool procfs_link(pid_t pid, const char *name, char *text, size_t size);
void procfs_command_line(pid_t pid, char *text, size_t size);

/* Whether @task runs, or is blocked at another stack pointer. False if unknown. It can hang. */
bool procfs_has_moved(pid_t task, uint64_t stack_pointer);

/* An entry of a 64-bit process's auxiliary vector, or 0. It can hang. */
uint64_t procfs_auxv(pid_t pid, uint64_t type);

/* The real user id, or -1. */
long procfs_uid(pid_t pid);

/* Whether /proc has the ids of our own PID namespace. */
bool procfs_is_ours(void);

/* Whether that namespace is inside another, as a container's is. */
bool procfs_is_nested(void);
