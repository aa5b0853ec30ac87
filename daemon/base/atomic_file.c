// SPDX-License-Identifier: Apache-2.0
#include "base/atomic_file.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <libgen.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

#define TEMPORARY_PREFIX ".pyroprof-"
#define TEMPORARY_SUFFIX ".tmp"

static int explain(struct error *error, int cause)
{
	const char *remedy = "choose another path";

	if (cause == ENOENT)
		return fail(error, "its directory does not exist (create it, or %s)", remedy);
	if (cause == EISDIR)
		remedy = "name a file instead";
	else if (cause == EACCES || cause == EPERM)
		remedy = "choose a file and a directory that you may write";
	else if (cause == ENOSPC || cause == EDQUOT)
		remedy = "free some space, or choose another file system";
	return fail(error, "%s (%s)", strerror(cause), remedy);
}

static void discard(struct atomic_file *atomic)
{
	if (atomic->stream)
		fclose(atomic->stream);
	if (atomic->exists)
		unlink(atomic->temporary);
	atomic->stream = NULL;
	atomic->exists = false;
}

int atomic_file_begin(struct atomic_file *atomic, struct error *error)
{
	struct stat old;
	int fd;

	discard(atomic);
	if (atomic->temporary)
		fd = open(atomic->temporary, O_CREAT | O_EXCL | O_WRONLY | O_CLOEXEC, atomic->mode);
	else /* NOLINTNEXTLINE(clang-analyzer-core.NonNullParamChecker): fail() is never 0 */
		fd = open(atomic->path, O_WRONLY | O_CLOEXEC | O_NOCTTY);
	if (fd < 0)
		return explain(error, errno);
	atomic->exists = atomic->temporary;
	/* The new file keeps the old one's mode. This fails on file systems without modes. */
	if (atomic->temporary && !stat(atomic->path, &old))
		fchmod(fd, old.st_mode & ACCESSPERMS);
	atomic->stream = fdopen(fd, "w");
	if (atomic->stream)
		return 0;
	close(fd);
	return explain(error, ENOMEM);
}

static int sync_and_rename(struct atomic_file *atomic)
{
	/* Some file systems report a lack of space only here. */
	if (fsync(fileno(atomic->stream)) && errno != EINVAL)
		return -1;
	atomic->exists = rename(atomic->temporary, atomic->path) != 0;
	return atomic->exists ? -1 : 0;
}

int atomic_file_commit(struct atomic_file *atomic, struct error *error)
{
	int result = 0;

	if (fflush(atomic->stream) || ferror(atomic->stream) ||
	    (atomic->temporary && sync_and_rename(atomic)))
		result = explain(error, errno);
	discard(atomic);
	return result;
}

/* In a sticky directory such as /tmp, only an owner may rename over a file. */
static bool may_replace(const char *parent, const struct stat *file)
{
	uid_t user = geteuid();
	struct stat directory;

	return !user || user == file->st_uid || stat(parent, &directory) ||
	       !(directory.st_mode & S_ISVTX) || user == directory.st_uid;
}

/* Writing one byte is enough to detect a full disk. */
int atomic_file_try(struct atomic_file *atomic, struct error *error)
{
	int result;

	/* A pipe is not tested: opening would wait for its reader, and closing would send EOF. */
	if (!atomic->temporary)
		return 0;
	result = atomic_file_begin(atomic, error);
	if (!result && (fputc(0, atomic->stream) == EOF || fflush(atomic->stream)))
		result = explain(error, errno);
	discard(atomic);
	return result;
}

bool atomic_file_is_temporary(const char *name)
{
	return starts_with(name, TEMPORARY_PREFIX) && ends_with(name, TEMPORARY_SUFFIX);
}

int atomic_file_init(struct atomic_file *atomic, const char *path, struct error *error)
{
	struct stat file;
	bool exists = !stat(path, &file);
	const char *directory;

	*atomic = (struct atomic_file){ .mode = DEFFILEMODE };
	if (exists ? eaccess(path, W_OK) != 0 : errno != ENOENT)
		return explain(error, errno);
	if (exists && (S_ISDIR(file.st_mode) || S_ISSOCK(file.st_mode)))
		return explain(error, S_ISDIR(file.st_mode) ? EISDIR : ENXIO);
	if (exists && S_ISREG(file.st_mode))
		atomic->path = realpath(path, NULL);
	if (!atomic->path)
		atomic->path = xasprintf("%s", path);
	if (exists && !S_ISREG(file.st_mode))
		return 0;
	directory = dirname(strdupa(atomic->path));
	atomic->temporary = xasprintf("%s/" TEMPORARY_PREFIX "%d-%" PRIx64 TEMPORARY_SUFFIX,
				      directory, getpid(), now_ns());
	return exists && !may_replace(directory, &file) ? explain(error, EPERM) : 0;
}

void atomic_file_uninit(struct atomic_file *atomic)
{
	discard(atomic);
	free(atomic->path);
	free(atomic->temporary);
}

int atomic_file_write(const char *path, const void *bytes, size_t size, struct error *error)
{
	struct atomic_file atomic;
	int result = atomic_file_init(&atomic, path, error) ?: atomic_file_begin(&atomic, error);

	if (!result) {
		fwrite(bytes, 1, size, atomic.stream);
		result = atomic_file_commit(&atomic, error);
	}
	atomic_file_uninit(&atomic);
	return result;
}
