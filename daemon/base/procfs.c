// SPDX-License-Identifier: Apache-2.0
#include "base/procfs.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/stat.h>
#include <sys/utsname.h>
#include <unistd.h>

#define PF_KTHREAD 0x00200000
#define MAPS_READ_SIZE (4 * KIB)

/* Only for files that never hang, since exit() may wait for a stream that is being read. */
static FILE *open_stream(pid_t task, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", task, name);
	return fopen(path, "re");
}

int procfs_open(pid_t task, const char *name)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", task, name);
	return open(path, O_RDONLY | O_CLOEXEC);
}

size_t procfs_read(pid_t task, const char *name, char *text, size_t size)
{
	int fd = procfs_open(task, name);
	size_t length = 0;
	ssize_t got;

	while (fd >= 0 && length < size - 1 &&
	       (got = read(fd, text + length, size - 1 - length)) > 0)
		length += got;
	text[length] = '\0';
	close_fd(&fd);
	return length;
}

/* The name may hold any byte, and the kernel appends a newline. */
bool procfs_comm(pid_t task, char comm[COMM_SIZE])
{
	char text[COMM_SIZE + 1];
	size_t length = procfs_read(task, "comm", text, sizeof(text));

	if (!length)
		return false;
	text[length - 1] = '\0';
	memcpy(comm, text, length);
	return true;
}

/* The kernel escapes a newline and a backslash in the name, and nothing else. */
static void unescape_name(const char *name, char comm[COMM_SIZE])
{
	size_t length = 0;

	for (; *name && *name != '\n' && length < COMM_SIZE - 1; name++) {
		bool escaped = name[0] == '\\' && name[1];

		name += escaped;
		comm[length++] = (char)(escaped && *name == 'n' ? '\n' : *name);
	}
	comm[length] = '\0';
}

/* This reads `status`, because newer kernels take the process's exec lock for `stat`. */
bool procfs_stat(pid_t task, struct procfs_stat *stat)
{
	FILE *file = open_stream(task, "status");
	char *line = NULL, state = 0;
	long threads = -1;
	size_t size = 0;

	while (file && threads < 0 && getline(&line, &size, file) > 0) {
		const char *value = line + strcspn(line, "\t");

		value += *value == '\t';
		if (starts_with(line, "Name:"))
			unescape_name(value, stat->comm);
		else if (starts_with(line, "State:"))
			state = *value;
		else if (starts_with(line, "PPid:"))
			stat->parent = (pid_t)strtol(value, NULL, 10);
		else if (starts_with(line, "Threads:"))
			threads = strtol(value, NULL, 10);
	}
	free(line);
	if (file)
		fclose(file);
	stat->runnable = state == 'R';
	stat->ended = (state == 'Z' || state == 'X') && threads <= 1;
	return threads >= 0;
}

bool procfs_birth(pid_t task, struct procfs_birth *birth)
{
	unsigned long long ticks;
	char text[1024], *rest;
	unsigned int flags;

	procfs_read(task, "stat", text, sizeof(text));
	/* The name may hold any byte, brackets too. */
	rest = strrchr(text, ')');
	if (!rest ||
	    sscanf(rest,
		   ") %*c %*s %*s %*s %*s %*s %u %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %llu",
		   &flags, &ticks) != 2)
		return false;
	birth->started_at = ticks * (NS_PER_SEC / sysconf(_SC_CLK_TCK));
	birth->kernel_thread = flags & PF_KTHREAD;
	return true;
}

static void list_numbers(const char *path, pid_list *numbers)
{
	DIR *directory = opendir(path);
	struct dirent *entry;

	if (!directory)
		return;
	while ((entry = readdir(directory))) {
		pid_t number = (pid_t)strtol(entry->d_name, NULL, 10);

		if (number > 0)
			vec_push(numbers, number);
	}
	closedir(directory);
}

void procfs_processes(pid_list *pids)
{
	list_numbers("/proc", pids);
}

void procfs_threads(pid_t pid, pid_list *tids)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/task", pid);
	list_numbers(path, tids);
}

void procfs_children(pid_t pid, pid_list *children)
{
	char name[32], text[1024], *rest = text;
	pid_t child;

	snprintf(name, sizeof(name), "task/%d/children", pid);
	procfs_read(pid, name, text, sizeof(text));
	while ((child = (pid_t)strtol(rest, &rest, 10)) > 0 && *rest == ' ')
		vec_push(children, child);
}

uint64_t procfs_cpu_ns(pid_t pid)
{
	uint64_t user, system;
	char text[1024], *rest;
	struct timespec own;
	clockid_t clock;

	if (clock_getcpuclockid(pid, &clock) || clock_gettime(clock, &own))
		return 0;
	procfs_read(pid, "stat", text, sizeof(text));
	rest = strrchr(text, ')');
	if (!rest ||
	    sscanf(rest,
		   ") %*c %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %*s %" SCNu64 " %" SCNu64,
		   &user, &system) != 2)
		return 0;
	return timespec_ns(own) + (user + system) * (NS_PER_SEC / sysconf(_SC_CLK_TCK));
}

uint64_t procfs_anonymous_memory(pid_t pid)
{
	uint64_t resident, shared;
	char text[256];

	procfs_read(pid, "statm", text, sizeof(text));
	if (sscanf(text, "%*s %" SCNu64 " %" SCNu64, &resident, &shared) != 2)
		return 0;
	return (resident - shared) * getpagesize();
}

/* The kernel escapes a newline in a path, and nothing else. */
static void unescape_path(char *path)
{
	static const char escape[] = "\\012";

	while ((path = strstr(path, escape))) {
		*path++ = '\n';
		memmove(path, path + strlen(escape) - 1, strlen(path + strlen(escape) - 1) + 1);
	}
}

static void visit_line(char *line, procfs_visitor *visit, void *context)
{
	struct map_entry mapped = { .id.from_proc = true };
	char access[5];
	int path_at;

	if (sscanf(line, "%" SCNx64 "-%" SCNx64 " %4s %" SCNx64 " %x:%x %" SCNu64 " %n",
		   &mapped.start, &mapped.end, access, &mapped.offset, &mapped.id.major,
		   &mapped.id.minor, &mapped.id.inode, &path_at) != 7)
		return;
	unescape_path(line + path_at);
	mapped.path = line + path_at;
	visit(context, &mapped, strchr(access, 'x'));
}

/* Visits and removes the complete lines in @file->text. Returns how many there were. */
static size_t visit_lines(struct maps_file *file, procfs_visitor *visit, void *context)
{
	char *line = file->text.at, *limit = line + file->text.len, *end;
	size_t count = 0;

	for (; (end = memchr(line, '\n', limit - line)); line = end + 1, count++) {
		*end = '\0';
		visit_line(line, visit, context);
	}
	file->text.len = limit - line;
	memmove(file->text.at, line, file->text.len);
	return count;
}

void procfs_open_maps(struct maps_file *file, pid_t task)
{
	*file = (struct maps_file){ .fd = procfs_open(task, "maps") };
	file->ended = file->fd < 0;
}

size_t procfs_read_maps(struct maps_file *file, size_t lines, procfs_visitor *visit, void *context)
{
	size_t count = 0;

	while (!file->ended && count < lines) {
		ssize_t got;

		vec_reserve(&file->text, MAPS_READ_SIZE);
		got = read(file->fd, file->text.at + file->text.len, MAPS_READ_SIZE);
		file->ended = got <= 0;
		file->failed = got < 0;
		file->text.len += MAX(got, 0);
		count += visit_lines(file, visit, context);
	}
	return count;
}

void procfs_close_maps(struct maps_file *file)
{
	close_fd(&file->fd);
	vec_free(&file->text);
}

void procfs_maps(pid_t pid, procfs_visitor *visit, void *context)
{
	struct maps_file file;

	procfs_open_maps(&file, pid);
	procfs_read_maps(&file, SIZE_MAX, visit, context);
	procfs_close_maps(&file);
}

/* Returns the first or @last number on the line that starts with @prefix, or -1. Closes @file. */
static long find_number(FILE *file, const char *prefix, bool last)
{
	char line[256];
	long number = -1;

	while (file && number < 0 && fgets(line, sizeof(line), file)) {
		if (starts_with(line, prefix))
			number = strtol(last ? strrchr(line, '\t') : line + strlen(prefix), NULL,
					10);
	}
	if (file)
		fclose(file);
	return number;
}

pid_t procfs_inner_id(pid_t pid)
{
	return (pid_t)MAX(find_number(open_stream(pid, "status"), "NSpid:\t", true), 0);
}

pid_t procfs_leader(pid_t task)
{
	return (pid_t)MAX(find_number(open_stream(task, "status"), "Tgid:", false), 0);
}

long procfs_number(const char *path)
{
	return find_number(fopen(path, "re"), "", false);
}

long procfs_uid(pid_t pid)
{
	return find_number(open_stream(pid, "status"), "Uid:", false);
}

void procfs_cgroups(pid_t pid, procfs_cgroup_visitor *visit, void *context)
{
	FILE *file = open_stream(pid, "cgroup");
	char *line = NULL;
	size_t size = 0;

	while (file && getline(&line, &size, file) > 0) {
		char *path = line, *controllers;

		strsep(&path, ":");
		controllers = strsep(&path, ":");
		if (!path)
			break;
		path[strcspn(path, "\n")] = '\0';
		visit(context, controllers, path);
	}
	free(line);
	if (file)
		fclose(file);
}

bool procfs_link(pid_t pid, const char *name, char *text, size_t size)
{
	char path[64];

	snprintf(path, sizeof(path), "/proc/%d/%s", pid, name);
	return readlink(path, text, size - 1) > 0;
}

void procfs_command_line(pid_t pid, char *text, size_t size)
{
	size_t length = procfs_read(pid, "cmdline", text, size);

	for (size_t i = 0; i + 1 < length; i++)
		text[i] = (char)(text[i] ?: ' ');
}

/* In /proc/PID/syscall, a blocked task's line ends with its stack and instruction pointers. */
bool procfs_has_moved(pid_t task, uint64_t stack_pointer)
{
	char text[256], *last;
	struct utsname system;

	if (!procfs_read(task, "syscall", text, sizeof(text)))
		return false;
	last = strrchr(text, ' ');
	if (last)
		*last = '\0';
	last = strrchr(text, ' ');
	if (!last)
		return true;
	/* Before Linux 4.1, the stack pointer shown for an x86-64 system call is unreliable. */
	return strtoull(last, NULL, 16) != stack_pointer && !uname(&system) &&
	       strverscmp(system.release, "4.1") >= 0;
}

uint64_t procfs_auxv(pid_t pid, uint64_t type)
{
	uint64_t words[128];
	size_t count = procfs_read(pid, "auxv", (char *)words, sizeof(words)) / sizeof(*words);

	for (size_t i = 0; i + 1 < count; i += 2) {
		if (words[i] == type)
			return words[i + 1];
	}
	return 0;
}

bool procfs_is_nested(void)
{
	const ino_t of_initial_namespace = 0xeffffffc; /* the kernel's PROC_PID_INIT_INO */
	struct stat status;

	return !stat("/proc/self/ns/pid", &status) && status.st_ino != of_initial_namespace;
}

bool procfs_is_ours(void)
{
	return find_number(fopen("/proc/self/status", "re"), "Tgid:", false) == getpid();
}
