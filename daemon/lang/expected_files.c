// SPDX-License-Identifier: Apache-2.0
#include "lang/expected_files.h"

#include <glob.h>
#include <sys/stat.h>
#include <sys/sysmacros.h>

#include "lang/runtime.h"

void expected_files_add(struct expected_files *files, const char *path)
{
	char *real = realpath(path, NULL);
	struct map_entry entry = { .path = real };
	struct binary *binary;
	struct stat status;

	if (real && runtime_is_hinted(real) && !stat(real, &status)) {
		entry.id = (struct file_id){ .inode = status.st_ino,
					     .major = major(status.st_dev),
					     .minor = minor(status.st_dev),
					     .from_proc = true };
		binary = binaries_intern(files->binaries, &entry);
		vec_append(&files->binaries->expected, &binary, 1);
		vec_push(&files->unread, { .time = now_ns(), .binary = binary });
	}
	free(real);
}

/* A runtime that is installed apart from the system has its library beside its own bin/. */
static void add_library(struct expected_files *files, const struct binary *program)
{
	const struct file_tables *tables = program->newest->tables;
	const char *name = tables ? tables->info.runtime.library : "";
	int directory = (int)(basename(program->path) - program->path);
	glob_t found = { 0 };
	char *beside, *pattern;

	if (!*name || starts_with(basename(program->path), "lib") || strchr(name, '/'))
		return;
	beside = xasprintf("%.*s../lib/%s", directory, program->path, name);
	pattern = xasprintf(LIBRARY_DIRECTORIES "/%s", name);
	expected_files_add(files, beside);
	if (!glob(pattern, GLOB_BRACE, NULL, &found))
		expected_files_add(files, found.gl_pathv[0]);
	globfree(&found);
	free(pattern);
	free(beside);
}

void expected_files_run(struct expected_files *files)
{
	for (size_t i = files->unread.len; i--;) {
		struct mapping file = files->unread.at[i];

		if (binaries_pending(&file, files->task))
			continue;
		vec_remove(&files->unread, i);
		add_library(files, file.binary);
	}
}
