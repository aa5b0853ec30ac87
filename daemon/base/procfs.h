/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Reads /proc. A process that has gone, or is hidden, gives false or nothing. Any thread.
 *
 * A function that "can hang" takes the process's mmap lock or its exec lock. The main and drain
 * threads must leave such calls to a worker, as process/proc_reader.h does.
 */
#pragma once

#include <limits.h>
#include <stdio.h>
#include <string.h>
#include <sys/types.h>

#include "base/vec.h"

#define COMM_SIZE 16

typedef VEC(pid_t) pid_list;

/* Identifies a mapped file, as the kernel reported it. */
struct file_id {
	uint64_t inode;
	uint64_t generation;
	uint32_t major, minor;
	uint64_t
		/* /proc gives no generation, and may name another layer of an overlay. */
		from_proc;
};

/* A memory mapping, from /proc/PID/maps or from perf's side-band. */
struct map_entry {
	uint64_t start, end, offset;
	struct file_id id;
	const char *path;
};

/* Shared memory and huge pages count as anonymous: they have paths, but no file to read. */
static inline bool map_entry_is_anonymous(const struct map_entry *mapped)
{
	const char *path = mapped->path;

	return path[0] != '/' || !mapped->id.inode || starts_with(path, "/dev/zero") ||
	       starts_with(path, "/SYSV") || starts_with(path, "/anon_hugepage") ||
	       starts_with(path, "/memfd:doublemapper") || strstr(path, "/libhugetlbfs.tmp.");
}

/* Opens /proc/@task/@name, or returns -1. */
int procfs_open(pid_t task, const char *name);

/* Reads as much of that file as fits before a NUL, and returns the length. */
size_t procfs_read(pid_t task, const char *name, char *text, size_t size);

struct procfs_stat {
	char comm[COMM_SIZE];
	pid_t parent;
	bool runnable;
	bool ended; /* a zombie with no thread left */
};

/* @task may be a thread. */
bool procfs_stat(pid_t task, struct procfs_stat *stat);

/* Cheaper than procfs_stat(). Leaves @comm unchanged on failure. */
bool procfs_comm(pid_t task, char comm[COMM_SIZE]);

struct procfs_birth {
	uint64_t started_at; /* by CLOCK_BOOTTIME */
	bool kernel_thread;
};

/* Can hang. */
bool procfs_birth(pid_t task, struct procfs_birth *birth);

/* These append to the list. */
void procfs_processes(pid_list *pids);
void procfs_threads(pid_t pid, pid_list *tids);

/* Appends the children of the process's main thread; none without CONFIG_PROC_CHILDREN. */
void procfs_children(pid_t pid, pid_list *children);

/* The process's CPU time, with that of the children that it has reaped. Can hang in an exec. */
uint64_t procfs_cpu_ns(pid_t pid);

/* The bytes of the process's resident memory that are neither a file's nor shared. */
uint64_t procfs_anonymous_memory(pid_t pid);

/* Calls @visit for each mapping, from the lowest address up. Can hang. */
typedef void procfs_visitor(void *context, const struct map_entry *mapped, bool executable);
void procfs_maps(pid_t pid, procfs_visitor *visit, void *context);

struct maps_file {
	int fd;
	VEC(char) text; /* the start of a line whose end has not been read */
	bool ended, failed;
};

/* procfs_maps() in steps. A read visits about @lines, and returns how many. These can hang. */
void procfs_open_maps(struct maps_file *file, pid_t task);
size_t procfs_read_maps(struct maps_file *file, size_t lines, procfs_visitor *visit, void *context);
void procfs_close_maps(struct maps_file *file);

/* The process that @task is a thread of, or 0. */
pid_t procfs_leader(pid_t task);

/* The process's id in its own PID namespace, or 0 before Linux 4.1. */
pid_t procfs_inner_id(pid_t pid);

/* The number that a file such as a sysctl holds, or -1. */
long procfs_number(const char *path);

/* Calls @visit for each cgroup hierarchy. @controllers is "" for v2. */
typedef void procfs_cgroup_visitor(void *context, const char *controllers, const char *path);
void procfs_cgroups(pid_t pid, procfs_cgroup_visitor *visit, void *context);

/* @text must be zeroed, and ends up NUL-terminated. These can hang. */
bool procfs_link(pid_t pid, const char *name, char *text, size_t size);
void procfs_command_line(pid_t pid, char *text, size_t size);

/* Whether @task is running, or blocked at another stack pointer. False if unknown. Can hang. */
bool procfs_has_moved(pid_t task, uint64_t stack_pointer);

/* An entry of a 64-bit process's auxiliary vector, or 0. Can hang. */
uint64_t procfs_auxv(pid_t pid, uint64_t type);

/* The real user id, or -1. */
long procfs_uid(pid_t pid);

/* Whether /proc has the ids of our own PID namespace. */
bool procfs_is_ours(void);

/* Whether our PID namespace is inside another, as a container's is. */
bool procfs_is_nested(void);
