// SPDX-License-Identifier: Apache-2.0
#include "helper/locate.h"

#include <errno.h>
#include <fcntl.h>
#include <glob.h>
#include <inttypes.h>
#include <linux/magic.h>
#include <stdarg.h>
#include <stdio.h>
#include <sys/stat.h>
#include <sys/vfs.h>
#include <unistd.h>

#include "base/procfs.h"

#define DELETED " (deleted)"
#define INSTALLED_AFTER_SECONDS 3600

/* Linux 5.6 added openat2(), and older headers lack these. */
#define OPENAT2 437
#define IN_ROOT 0x10

int open_in_root(const char *root, const char *path, int flags)
{
	struct {
		uint64_t flags, mode, resolve;
	} how = { .flags = flags, .resolve = IN_ROOT };
	int top = open(root, O_PATH | O_DIRECTORY | O_CLOEXEC);
	int fd = (int)syscall(OPENAT2, top, path, &how, sizeof(how));

	/* An older kernel refuses openat2(), and so does a seccomp filter that predates it. */
	if (fd < 0 && (errno == ENOSYS || errno == EPERM || errno == EAGAIN))
		fd = openat(top, path + strspn(path, "/"), flags);
	close_fd(&top);
	return fd;
}

static bool PRINTF_LIKE(3) try_path(const struct helper_request *request, struct located *located,
				    const char *format, ...)
{
	char path[2 * PATH_MAX];
	struct stat status;
	va_list args;
	int handle;

	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	handle = open(path, O_PATH | O_CLOEXEC);
	located->fd = handle < 0 ? -1 : reopen_regular(handle, &status);
	close_fd(&handle);
	if (located->fd < 0)
		return false;
	if (!same_file(located->fd, &status, &request->locator.id)) {
		close_fd(&located->fd);
		errno = ENOENT;
		return false;
	}
	located->signature = (struct stat_signature){ status.st_size, timespec_ns(status.st_mtim),
						      timespec_ns(status.st_ctim) };
	return true;
}

/* If a file starts with code, the loader maps all of it as code and then shrinks the mapping. */
static bool try_shorter_mapping(const struct helper_request *request, struct located *located)
{
	char *pattern = xasprintf("/proc/%u/map_files/%" PRIx64 "-*", request->locator.task,
				  request->locator.start);
	glob_t names = { 0 };
	bool found = !glob(pattern, 0, NULL, &names) &&
		     try_path(request, located, "%s", names.gl_pathv[0]);

	globfree(&names);
	free(pattern);
	return found;
}

/* The process has exited, but another may be in the same mount namespace. */
static bool try_every_root(const struct helper_request *request, struct located *located)
{
	VEC(struct stat) tried = { 0 };
	pid_list pids = { 0 };
	bool found = false;

	procfs_processes(&pids);
	for (size_t i = 0; i < pids.len && !found; i++) {
		struct stat namespace;
		bool seen = false;
		char path[48];

		snprintf(path, sizeof(path), "/proc/%d/ns/mnt", pids.at[i]);
		if (stat(path, &namespace))
			continue;
		vec_for_each(other, &tried)
			seen |= other->st_ino == namespace.st_ino;
		if (seen)
			continue;
		vec_push(&tried, namespace);
		snprintf(located->root, sizeof(located->root), "/proc/%d/root", pids.at[i]);
		found = try_path(request, located, "%s%s", located->root, request->path);
	}
	vec_free(&pids);
	vec_free(&tried);
	return found;
}

int locate_file(const struct helper_request *request, int handle, struct located *located,
		struct error *error)
{
	const struct file_locator *locator = &request->locator;
	bool denied, worth_a_search = !ends_with(request->path, DELETED) &&
				      (request->type == JOB_SYMBOLIZE || !request->signature.ctime);

	snprintf(located->root, sizeof(located->root), "/proc/%u/root", locator->task);
	/* map_files comes last, as it waits for the mmap lock, which a stuck process may hold. */
	if ((handle >= 0 && try_path(request, located, "/proc/self/fd/%d", handle)) ||
	    try_path(request, located, "%s%s", located->root, request->path) ||
	    try_path(request, located, "/proc/%u/exe", locator->task) ||
	    try_path(request, located, "/proc/%u/map_files/%" PRIx64 "-%" PRIx64, locator->task,
		     locator->start, locator->end))
		return 0;
	if (try_path(request, located, "%s", request->path)) {
		located->root[0] = '\0';
		return 0;
	}
	denied = errno == EACCES;
	if (try_shorter_mapping(request, located))
		return 0;
	if (worth_a_search && try_every_root(request, located))
		return 0;
	located->root[0] = '\0';
	return fail(
		error, "%s",
		denied ? "permission denied (run as root)"
		       : "it was deleted, replaced or unmounted before it could be opened (keep it in place while profiling)");
}

bool locate_is_at(const struct helper_request *request, const struct located *located,
		  const char *path)
{
	struct stat named, opened;
	int fd = locate_under(*path == '/' ? located->root : "", path, &named);
	bool same = fd >= 0 && !fstat(located->fd, &opened) && named.st_ino == opened.st_ino &&
		    named.st_dev == opened.st_dev;

	same = same || (fd >= 0 && same_file(fd, &named, &request->locator.id));
	close_fd(&fd);
	return same ||
	       (starts_with(request->path, path) && !strcmp(request->path + strlen(path), DELETED));
}

bool locate_is_installed(const char *path, const struct located *located)
{
	struct stat opened, root, ours;

	/* The device is compared first, so that no other file system, which may hang, is asked. */
	return starts_with(path, "/usr/lib") && strstr(path, ".so") &&
	       !fstat(located->fd, &opened) && !opened.st_uid &&
	       opened.st_ctime < time(NULL) - INSTALLED_AFTER_SECONDS && !stat("/", &root) &&
	       root.st_dev == opened.st_dev && !stat(path, &ours) && ours.st_dev == opened.st_dev &&
	       ours.st_ino == opened.st_ino;
}

/* Different search paths often lead to the same debug file. */
static bool is_listed(const struct located *located, const struct stat *status)
{
	struct stat other;

	for (size_t i = 0; i < located->debug_count; i++) {
		if (!fstat(located->debug_fds[i], &other) && other.st_dev == status->st_dev &&
		    other.st_ino == status->st_ino)
			return true;
	}
	return false;
}

/* Files in /proc and /sys look regular, but opening or reading some of them has side effects. */
static bool is_ordinary(int handle)
{
	struct statfs system;
	struct stat status;

	return !fstat(handle, &status) && status.st_size && !fstatfs(handle, &system) &&
	       system.f_type != PROC_SUPER_MAGIC && system.f_type != SYSFS_MAGIC;
}

int locate_under(const char *root, const char *path, struct stat *status)
{
	const int flags = O_PATH | O_CLOEXEC;
	int handle = *root ? open_in_root(root, path, flags) : open(path, flags);
	int fd = handle >= 0 && is_ordinary(handle) ? reopen_regular(handle, status) : -1;

	close_fd(&handle);
	return fd;
}

static void PRINTF_LIKE(3)
	add_debug_file(struct located *located, const char *root, const char *format, ...)
{
	static const char *const endings[] = { "", DEBUG_FILE_PACKINGS };
	char path[2 * PATH_MAX + 8];
	struct stat status;
	size_t length;
	va_list args;
	int fd = -1;

	if (located->debug_count == MAX_DEBUG_FILES)
		return;
	va_start(args, format);
	vsnprintf(path, 2 * (size_t)PATH_MAX, format, args);
	va_end(args);
	length = strlen(path);
	for (size_t i = 0; fd < 0 && i < ARRAY_SIZE(endings); i++) {
		snprintf(path + length, sizeof(path) - length, "%s", endings[i]);
		fd = locate_under(root, path, &status);
	}
	if (fd >= 0 && is_listed(located, &status))
		close(fd);
	else if (fd >= 0)
		located->debug_fds[located->debug_count++] = fd;
}

/* Tries the paths under @directory that gdb does, and then the link's name directly in it. */
static void search(struct located *located, const char *root, const char *directory,
		   const char *beside, const struct debug_id *debug_id)
{
	const char *id = debug_id->build_id;

	if (strlen(id) > 2)
		add_debug_file(located, root, "%s/.build-id/%.2s/%s.debug", directory, id, id + 2);
	if (debug_id->link[0]) {
		add_debug_file(located, root, "%s%s/%s", directory, beside, debug_id->link);
		add_debug_file(located, root, "%s/%s", directory, debug_id->link);
	}
}

static void search_root(struct located *located, const char *root, const char *beside,
			const struct debug_id *debug_id)
{
	if (debug_id->link[0]) {
		add_debug_file(located, root, "%s/%s", beside, debug_id->link);
		add_debug_file(located, root, "%s/.debug/%s", beside, debug_id->link);
	}
	search(located, root, SYSTEM_DEBUG_DIRECTORY, beside, debug_id);
}

/* Also searches our own root, since the process's root is gone once the process exits. */
void locate_debug_files(const char *path, const struct debug_id *debug_id,
			const text_list *directories, struct located *located)
{
	const char *slash = strrchr(path, '/') ?: path;
	char *beside = xasprintf("%.*s", (int)(slash - path), path);

	vec_for_each(directory, directories)
		search(located, "", *directory, beside, debug_id);
	search_root(located, located->root, beside, debug_id);
	if (located->root[0])
		search_root(located, "", beside, debug_id);
	free(beside);
}

void located_close(struct located *located)
{
	close_fd(&located->fd);
	while (located->debug_count)
		close(located->debug_fds[--located->debug_count]);
}
