// SPDX-License-Identifier: Apache-2.0
#include "helper/dwarf_search.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "helper/locate.h"
#include "sandbox/jobs/jobs.h"

#define SPLIT_UNITS_MAX 65536
#define REPORT_EVERY 64 /* units */

/* The search for one file: the shared one, or one that has any of some split units. */
struct quest {
	struct dwarf_search *search;
	const char *shared_id; /* or NULL */
	struct split_file **units;
	size_t count, left;
	bool by_name; /* the files that are tried have the name of what is sought */
	int trouble; /* an errno, if the host and not a file was to blame for a miss */
	struct stat refused; /* the last file that was of no use; several paths often lead to it */
};

/* Returns whether @fd has any of what is sought. */
static bool try_file(struct quest *quest, int fd)
{
	struct sandbox sandbox = *quest->search->limits;
	struct dwarf_file_job *job = xzalloc(sizeof(*job) + quest->count);
	size_t before = quest->left;
	struct error ignored;
	int result;

	*job = (struct dwarf_file_job){ quest->shared_id, quest->units, quest->count, fd };
	sandbox.function = job_match_dwarf_file;
	sandbox.state = job;
	sandbox.result_size = sizeof(*job) + quest->count;
	sandbox.fds = &fd;
	sandbox.fd_count = 1;
	sandbox.mapped = sandbox_mapped_size(fd);
	result = sandbox_run(&sandbox, &ignored);
	if (result == SANDBOX_KILLED || result == -EAGAIN)
		quest->trouble = -result;
	for (size_t i = 0; i < quest->count; i++) {
		struct split_file *unit = quest->units[i];

		unit->was_found |= quest->by_name;
		if (!result && job->held[i] && unit->fd < 0) {
			unit->fd = fd;
			quest->left--;
		}
	}
	free(job);
	return quest->left < before;
}

static void PRINTF_LIKE(3) try_path(struct quest *quest, const char *root, const char *format, ...)
{
	char path[2 * PATH_MAX];
	struct stat status;
	va_list args;
	int fd;

	if (!quest->left)
		return;
	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	errno = 0;
	fd = locate_under(root, path, &status);
	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		quest->trouble = errno;
	if (fd < 0)
		return;
	if ((status.st_dev != quest->refused.st_dev || status.st_ino != quest->refused.st_ino) &&
	    try_file(quest, fd)) {
		vec_push(&quest->search->fds, fd);
		return;
	}
	quest->refused = status;
	close(fd);
}

/* The length of @path without its last part. */
static int parent_length(const char *path)
{
	return (int)((strrchr(path, '/') ?: path) - path);
}

/* Empty if there is none. A file in a target's root has the path that the target would use. */
static void find_debug_path(const struct dwarf_search *search, char path[PATH_MAX])
{
	char link[32];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", search->debug_fd);
	length = readlink(link, path, PATH_MAX - 1);
	path[MAX(length, 0)] = '\0';
}

/* A file is where its @name says, or was moved, with or without its directories, to @path's side.
 */
static void try_beside(struct quest *quest, const char *root, const char *path, const char *name)
{
	if (*name != '/')
		try_path(quest, root, "%.*s/%s", parent_length(path), path, name);
	try_path(quest, root, "%.*s/%s", parent_length(path), path, basename(name));
}

static void try_root(struct quest *quest, const char *root, const char *name, const char *built_in)
{
	const char *path = quest->search->path;
	char debug_path[PATH_MAX];

	if (*name == '/')
		try_path(quest, root, "%s", name);
	else if (*built_in == '/')
		try_path(quest, root, "%s/%s", built_in, name);
	else if (*built_in)
		try_path(quest, root, "%.*s/%s/%s", parent_length(path), path, built_in, name);
	try_beside(quest, root, path, name);
	find_debug_path(quest->search, debug_path);
	if (*debug_path)
		try_beside(quest, root, debug_path, name);
	try_path(quest, root, SYSTEM_DEBUG_DIRECTORY "%.*s/%s", parent_length(path), path,
		 basename(name));
}

static void try_name(struct quest *quest, const char *name, const char *built_in)
{
	const struct dwarf_search *search = quest->search;

	quest->by_name = true;
	try_root(quest, search->root, name, built_in);
	vec_for_each(directory, search->directories) {
		try_path(quest, "", "%s/%s", *directory, name);
		try_path(quest, "", "%s/%s", *directory, basename(name));
		/* It may be a copy of /usr/lib/debug. */
		if (starts_with(name, SYSTEM_DEBUG_DIRECTORY "/"))
			try_path(quest, "", "%s%s", *directory,
				 name + strlen(SYSTEM_DEBUG_DIRECTORY));
	}
	if (*search->root)
		try_root(quest, "", name, built_in);
}

static void try_build_id(struct quest *quest, const char *id, const char *ending)
{
	const struct dwarf_search *search = quest->search;
	char *name;

	if (strlen(id) <= 2 || !made_of(id, DIGITS "abcdef"))
		return;
	name = xasprintf(".build-id/%.2s/%s%s", id, id + 2, ending);
	vec_for_each(directory, search->directories)
		try_path(quest, "", "%s/%s", *directory, name);
	try_path(quest, search->root, SYSTEM_DEBUG_DIRECTORY "/%s", name);
	try_path(quest, "", SYSTEM_DEBUG_DIRECTORY "/%s", name);
	free(name);
}

static int find_shared(struct dwarf_search *search, struct reader wanted)
{
	struct split_file file = { .fd = -1 }, *only = &file;
	struct quest quest = { search, reader_string(&wanted), &only, 1, .left = 1 };

	try_build_id(&quest, quest.shared_id, ".debug");
	try_name(&quest, reader_string(&wanted), "");
	search->files.shared_fd = file.fd;
	search->files.shared_sought = true;
	return quest.left ? quest.trouble : 0;
}

/* A package is called after the program, whose debug file may be all that we know. */
static void try_packages(struct quest *quest)
{
	const struct dwarf_search *search = quest->search;
	const char *ending =
		strstr(basename(search->path), ".debug") ?: strstr(search->path, " (deleted)");
	char *name = xasprintf("%s.dwp", search->path);

	try_name(quest, name, "");
	free(name);
	if (ending) {
		name = xasprintf("%.*s.dwp", (int)(ending - search->path), search->path);
		try_name(quest, name, "");
		free(name);
	}
	try_build_id(quest, search->build_id, ".dwp");
	quest->by_name = false;
	vec_for_each(entry, search->directories) {
		if (ends_with(*entry, ".dwp"))
			try_path(quest, "", "%s", *entry);
	}
}

/* Each .dwo file stays open until the parser has run. */
static void allow_many_files(void)
{
	struct rlimit limit;

	getrlimit(RLIMIT_NOFILE, &limit);
	limit.rlim_cur = limit.rlim_max;
	setrlimit(RLIMIT_NOFILE, &limit);
}

static int find_splits(struct dwarf_search *search, struct reader wanted)
{
	VEC(struct split_file *) units = { 0 };
	struct quest quest = { .search = search };
	text_list texts = { 0 };
	int trouble;

	while (wanted.left && units.len < SPLIT_UNITS_MAX) {
		struct split_file unit = { .id = reader_u64(&wanted), .fd = -1 };
		const char *name = reader_string(&wanted), *built_in = reader_string(&wanted);

		if (table_get(&search->files.splits, &unit.id, sizeof(unit.id)))
			continue;
		vec_push(&units, xduplicate(&unit, sizeof(unit)));
		table_put(&search->files.splits, &units.at[units.len - 1]->id, sizeof(unit.id),
			  units.at[units.len - 1]);
		vec_push(&texts, name);
		vec_push(&texts, built_in);
	}
	allow_many_files();
	quest.units = units.at;
	quest.count = quest.left = units.len;
	try_packages(&quest);
	trouble = quest.left ? quest.trouble : 0;
	for (size_t i = 0; i < units.len && !trouble; i++) {
		quest = (struct quest){ search, NULL, &units.at[i], 1,
					.left = units.at[i]->fd < 0 };
		if (quest.left)
			try_name(&quest, texts.at[2 * i], texts.at[2 * i + 1]);
		if (i % REPORT_EVERY == REPORT_EVERY - 1)
			search->limits->on_progress();
		trouble = quest.left ? quest.trouble : 0;
	}
	search->files.splits_sought = true;
	vec_free(&units);
	vec_free(&texts);
	return trouble;
}

int dwarf_search_run(struct dwarf_search *search, enum lines_need need, int wanted,
		     struct error *error)
{
	size_t size = 0;
	void *bytes = map_file(wanted, &size);
	int trouble = EPROTO;

	if (need == NEED_SHARED_FILE && !search->files.shared_sought)
		trouble = find_shared(search, reader_of(bytes, size));
	else if (need == NEED_SPLIT_UNITS && !search->files.splits_sought)
		trouble = find_splits(search, reader_of(bytes, size));
	if (bytes)
		munmap(bytes, size);
	return trouble ? fail(error, "the other files of its DWARF cannot be read: %s (%s)",
			      strerror(trouble), "check ulimit -n and -u, or pack them with dwp")
		       : 0;
}

void dwarf_search_free(struct dwarf_search *search)
{
	vec_for_each(fd, &search->fds)
		close(*fd);
	vec_free(&search->fds);
	table_free_values(&search->files.splits);
}
