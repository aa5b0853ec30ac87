// SPDX-License-Identifier: Apache-2.0
#include "store/store.h"

#include <dirent.h>
#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "store/access.h"

#define FORMAT_FILE "FORMAT"
#define FORMAT_PREFIX "pyroprof profiles "
#define FORMAT_VERSION 1
#define NAME_TIME "%Y%m%dT%H%M%S"
#define BLOCK_SIZE (4 * KIB)
#define MS_PER_SEC 1000

int make_directories(const char *path, mode_t mode, struct error *error)
{
	char *part = xasprintf("%s", path);
	int result = 0;

	for (char *slash = part; *slash && (slash = strchr(slash + 1, '/')) && slash[1];) {
		*slash = '\0';
		mkdir(part, ACCESSPERMS);
		*slash = '/';
	}
	if (mkdir(path, mode) && errno != EEXIST)
		result = fail(error,
			      "cannot make the directory %s: %m (choose one that you may write)",
			      path);
	free(part);
	return result;
}

int make_private_directory(const char *path, bool is_ours, struct error *error)
{
	is_ours |= access(path, F_OK) != 0;
	if (make_directories(path, S_IRWXU, error))
		return -1;
	if (is_ours)
		access_restrict(AT_FDCWD, path, access_group(path), ACCESS_DIRECTORY);
	return 0;
}

int make_state_directory(const char *path, struct error *error)
{
	struct stat status;

	if (make_directories(path, S_IRWXU, error))
		return -1;
	/* Open it to the group only if it looks like ours, and not like a home directory. */
	if (access_group(path) != ACCESS_NO_GROUP && !geteuid() && !stat(path, &status) &&
	    !status.st_uid && (status.st_mode & ALLPERMS) == S_IRWXU)
		access_restrict(AT_FDCWD, path, access_group(path), ACCESS_DIRECTORY);
	return 0;
}

static void write_name(char name[NAME_MAX], const struct stored *file)
{
	time_t seconds = (time_t)(file->start / MS_PER_SEC);
	struct tm parts = { 0 };
	char start[32];

	gmtime_r(&seconds, &parts);
	strftime(start, sizeof(start), NAME_TIME, &parts);
	snprintf(name, NAME_MAX, "%010" PRIu64 "-%s.%03" PRIu64 "Z-%" PRIu64 "ms%s%s%s.pb.gz",
		 file->sequence, start, file->start % MS_PER_SEC, file->duration,
		 file->type == TYPE_CPU ? "" : ".", type_file_prefix(file->type),
		 file->type == TYPE_CPU ? "" : profile_types[file->type].name);
}

bool store_read_name(const char *name, struct stored *file)
{
	struct tm parts = { 0 };
	char again[NAME_MAX], *at;

	*file = (struct stored){ .sequence = strtoull(name, &at, 10) };
	at = strptime(at, "-" NAME_TIME ".", &parts);
	if (!at)
		return false;
	file->start = (uint64_t)timegm(&parts) * MS_PER_SEC + strtoull(at, &at, 10);
	if (starts_with(at, "Z-"))
		file->duration = strtoull(at + 2, &at, 10);
	if (starts_with(at, "ms."))
		file->type = type_in_file_name(at + 3, strcspn(at + 3, ".")) % TYPE_COUNT;
	write_name(again, file);
	return !strcmp(name, again);
}

char *store_path(const struct store *store, const struct stored *file)
{
	char name[NAME_MAX];

	write_name(name, file);
	return xasprintf("%s/%s", store->path, name);
}

int store_check_format(const char *path, struct error *error)
{
	char *name = xasprintf("%s/" FORMAT_FILE, path);
	byte_vec text = { 0 };
	unsigned long version = 0;

	if (!bytes_read(&text, name, KIB, error) && starts_with((char *)text.at, FORMAT_PREFIX))
		version = strtoul((char *)text.at + strlen(FORMAT_PREFIX), NULL, 10);
	vec_free(&text);
	free(name);
	if (version > FORMAT_VERSION)
		return fail(error,
			    "%s is in format %lu, and this release knows %d (upgrade pyroprof)",
			    path, version, FORMAT_VERSION);
	return 0;
}

static int write_file(const struct store *store, const char *path, const void *bytes, size_t size,
		      struct error *error)
{
	struct atomic_file atomic;
	struct error cause;
	int result = atomic_file_init(&atomic, path, &cause);

	atomic.mode = S_IRUSR | S_IWUSR;
	result = result ?: atomic_file_begin(&atomic, &cause);
	if (!result) {
		access_restrict(fileno(atomic.stream), NULL, store->group, ACCESS_FILE);
		fwrite(bytes, 1, size, atomic.stream);
		result = atomic_file_commit(&atomic, &cause);
	}
	atomic_file_uninit(&atomic);
	return result ? fail(error, "cannot write in %s: %s", store->path, cause.text) : 0;
}

static int mark_format(const struct store *store, struct error *error)
{
	char *path = xasprintf("%s/" FORMAT_FILE, store->path);
	char *text = xasprintf(FORMAT_PREFIX "%d\n", FORMAT_VERSION);
	int result = access(path, F_OK) ? write_file(store, path, text, strlen(text), error) : 0;

	free(text);
	free(path);
	return result;
}

static uint64_t time_in(const struct stored *file)
{
	return file->type == TYPE_CPU ? file->duration : 0;
}

void store_list_add(struct store *store, struct stored file, size_t size)
{
	file.size = roundup(size, BLOCK_SIZE);
	vec_push(&store->files, file);
	store->size += file.size;
	store->duration += time_in(&file);
	store->next_sequence = MAX(store->next_sequence, file.sequence + 1);
}

static int compare_files(const void *a, const void *b)
{
	return compare_u64(((const struct stored *)a)->sequence,
			   ((const struct stored *)b)->sequence);
}

static int scan(struct store *store)
{
	DIR *directory = opendir(store->path);
	const struct dirent *entry;

	if (!directory)
		return -1;
	while ((entry = readdir(directory))) {
		struct stored file;
		struct stat status;

		if (atomic_file_is_temporary(entry->d_name)) {
			unlinkat(store->fd, entry->d_name, 0);
		} else if (store_read_name(entry->d_name, &file) &&
			   !fstatat(store->fd, entry->d_name, &status, 0)) {
			store_list_add(store, file, status.st_size);
			access_restrict(store->fd, entry->d_name, store->group, ACCESS_FILE);
		}
	}
	closedir(directory);
	access_restrict(store->fd, FORMAT_FILE, store->group, ACCESS_FILE);
	vec_sort(&store->files, compare_files);
	return 0;
}

static int take_directory(struct store *store, struct error *error)
{
	if (make_private_directory(store->path, false, error) ||
	    store_check_format(store->path, error))
		return -1;
	store->group = access_group(store->path);
	store->fd = open(store->path, O_RDONLY | O_DIRECTORY | O_CLOEXEC);
	/* Some network file systems have no locks. */
	if (store->fd >= 0 && flock(store->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		return fail(error,
			    "%s is in use (give each daemon and each sink its own directory)",
			    store->path);
	if (store->fd < 0 || eaccess(store->path, W_OK) || scan(store))
		return fail(error, "cannot use %s: %m (choose a directory that you may write)",
			    store->path);
	return 0;
}

int store_open(struct store *store, const char *path, struct error *error)
{
	*store = (struct store){ .path = xasprintf("%s", path), .fd = -1, .next_sequence = 1 };
	if (!take_directory(store, error))
		return 0;
	store_close(store);
	return -1;
}

int store_keep_open(struct store *store, const char *path, struct error *error)
{
	char *newest =
		store->files.len ? store_path(store, &store->files.at[store->files.len - 1]) : NULL;
	bool usable = store->path && !(newest && access(newest, F_OK));

	free(newest);
	if (usable)
		return 0;
	store_close(store);
	return store_open(store, path, error);
}

void store_close(struct store *store)
{
	if (store->path)
		close_fd(&store->fd);
	free(store->path);
	vec_free(&store->files);
	memset(store, 0, sizeof(*store));
}

struct stored store_next_file(struct store *store, const Pprof__Profile *tables,
			      enum profile_type type)
{
	return (struct stored){ store->next_sequence++, (uint64_t)tables->time_nanos / NS_PER_MS,
				(tables->duration_nanos + NS_PER_MS / 2) / NS_PER_MS, type, 0 };
}

int store_write_file(const struct store *store, const struct stored *file, const byte_vec *bytes,
		     struct error *error)
{
	char *path = store_path(store, file);
	int result =
		mark_format(store, error) ?: write_file(store, path, bytes->at, bytes->len, error);

	free(path);
	if (!result)
		fsync(store->fd);
	return result;
}

int store_write(struct store *store, struct stored file, const byte_vec *bytes, struct error *error)
{
	if (store_write_file(store, &file, bytes, error))
		return -1;
	store_list_add(store, file, bytes->len);
	return 0;
}

struct stored store_list_pop_oldest(struct store *store)
{
	struct stored file = store->files.at[0];

	store->size -= file.size;
	store->duration -= time_in(&file);
	vec_remove(&store->files, 0);
	return file;
}

bool store_unlink(const struct store *store, const struct stored *file)
{
	char *path = store_path(store, file);
	bool removed = !unlink(path);

	if (!removed && errno != ENOENT)
		log_warning("cannot remove %s: %m (remove it yourself)", path);
	free(path);
	return removed;
}

void store_drop_oldest(struct store *store)
{
	struct stored file = store_list_pop_oldest(store);

	store_unlink(store, &file);
}

bool store_oldest_has_expired(const struct store *store, uint64_t age_ns)
{
	return store->files.len > 1 &&
	       store->duration - time_in(store->files.at) >= age_ns / NS_PER_MS;
}

bool store_would_exceed(const struct store *store, size_t size, uint64_t quota)
{
	return store->size + roundup(size, BLOCK_SIZE) > quota;
}

bool store_disk_is_full(const struct store *store, size_t size)
{
	struct statvfs disk;

	return !fstatvfs(store->fd, &disk) && disk.f_blocks &&
	       (disk.f_bavail * disk.f_frsize < size + BLOCK_SIZE ||
		(disk.f_files && !disk.f_favail));
}
