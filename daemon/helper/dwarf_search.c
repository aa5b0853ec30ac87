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
#define REPORT_EVERY 64 /* split units between reports of progress */

/* The search for one file: dwz's shared file, or a file that holds any of @units. */
struct file_lookup {
	struct dwarf_search *search;
	const char *shared_id; /* or NULL */
	struct split_file **units;
	size_t count, left;
	bool by_name; /* the candidates have the name that is sought */
	int host_error; /* an errno, if a miss was the host's fault and not a file's */
	struct stat rejected; /* the last file that did not match; several paths often lead to it */
};

/* Returns whether @fd has any of what is sought. */
static bool try_file(struct file_lookup *lookup, int fd)
{
	struct sandbox sandbox = *lookup->search->limits;
	struct dwarf_file_job *job = xzalloc(sizeof(*job) + lookup->count);
	size_t before = lookup->left;
	struct error ignored;
	int result;

	*job = (struct dwarf_file_job){ lookup->shared_id, lookup->units, lookup->count, fd };
	sandbox.function = job_match_dwarf_file;
	sandbox.state = job;
	sandbox.result_size = sizeof(*job) + lookup->count;
	sandbox.fds = &fd;
	sandbox.fd_count = 1;
	sandbox.mapped = sandbox_mapped_size(fd);
	result = sandbox_run(&sandbox, &ignored);
	if (result == SANDBOX_KILLED || result == -EAGAIN)
		lookup->host_error = -result;
	for (size_t i = 0; i < lookup->count; i++) {
		struct split_file *unit = lookup->units[i];

		unit->was_found |= lookup->by_name;
		if (!result && job->held[i] && unit->fd < 0) {
			unit->fd = fd;
			lookup->left--;
		}
	}
	free(job);
	return lookup->left < before;
}

static void PRINTF_LIKE(3)
	try_path(struct file_lookup *lookup, const char *root, const char *format, ...)
{
	char path[2 * PATH_MAX];
	struct stat status;
	va_list args;
	int fd;

	if (!lookup->left)
		return;
	va_start(args, format);
	vsnprintf(path, sizeof(path), format, args);
	va_end(args);
	errno = 0;
	fd = locate_under(root, path, &status);
	if (fd < 0 && (errno == EMFILE || errno == ENFILE))
		lookup->host_error = errno;
	if (fd < 0)
		return;
	if ((status.st_dev != lookup->rejected.st_dev ||
	     status.st_ino != lookup->rejected.st_ino) &&
	    try_file(lookup, fd)) {
		vec_push(&lookup->search->fds, fd);
		return;
	}
	lookup->rejected = status;
	close(fd);
}

/* The length of @path without its last part. */
static int parent_length(const char *path)
{
	return (int)((strrchr(path, '/') ?: path) - path);
}

/* Gives the debug file's path as the target would see it, or "" if there is no debug file. */
static void find_debug_path(const struct dwarf_search *search, char path[PATH_MAX])
{
	char link[32];
	ssize_t length;

	snprintf(link, sizeof(link), "/proc/self/fd/%d", search->debug_fd);
	length = readlink(link, path, PATH_MAX - 1);
	path[MAX(length, 0)] = '\0';
}

/* Tries @name in the directory of @path, both with and without its own directories. */
static void try_beside(struct file_lookup *lookup, const char *root, const char *path,
		       const char *name)
{
	if (*name != '/')
		try_path(lookup, root, "%.*s/%s", parent_length(path), path, name);
	try_path(lookup, root, "%.*s/%s", parent_length(path), path, basename(name));
}

static void try_root(struct file_lookup *lookup, const char *root, const char *name,
		     const char *comp_dir)
{
	const char *path = lookup->search->path;
	char debug_path[PATH_MAX];

	if (*name == '/')
		try_path(lookup, root, "%s", name);
	else if (*comp_dir == '/')
		try_path(lookup, root, "%s/%s", comp_dir, name);
	else if (*comp_dir)
		try_path(lookup, root, "%.*s/%s/%s", parent_length(path), path, comp_dir, name);
	try_beside(lookup, root, path, name);
	find_debug_path(lookup->search, debug_path);
	if (*debug_path)
		try_beside(lookup, root, debug_path, name);
	try_path(lookup, root, SYSTEM_DEBUG_DIRECTORY "%.*s/%s", parent_length(path), path,
		 basename(name));
}

static void try_name(struct file_lookup *lookup, const char *name, const char *comp_dir)
{
	const struct dwarf_search *search = lookup->search;

	lookup->by_name = true;
	try_root(lookup, search->root, name, comp_dir);
	vec_for_each(directory, search->directories) {
		try_path(lookup, "", "%s/%s", *directory, name);
		try_path(lookup, "", "%s/%s", *directory, basename(name));
		/* The directory may be a copy of /usr/lib/debug. */
		if (starts_with(name, SYSTEM_DEBUG_DIRECTORY "/"))
			try_path(lookup, "", "%s%s", *directory,
				 name + strlen(SYSTEM_DEBUG_DIRECTORY));
	}
	if (*search->root)
		try_root(lookup, "", name, comp_dir);
}

static void try_build_id(struct file_lookup *lookup, const char *id, const char *ending)
{
	const struct dwarf_search *search = lookup->search;
	char *name;

	if (strlen(id) <= 2 || !made_of(id, DIGITS "abcdef"))
		return;
	name = xasprintf(".build-id/%.2s/%s%s", id, id + 2, ending);
	vec_for_each(directory, search->directories)
		try_path(lookup, "", "%s/%s", *directory, name);
	try_path(lookup, search->root, SYSTEM_DEBUG_DIRECTORY "/%s", name);
	try_path(lookup, "", SYSTEM_DEBUG_DIRECTORY "/%s", name);
	free(name);
}

static int find_shared(struct dwarf_search *search, struct reader list)
{
	struct split_file file = { .fd = -1 }, *only = &file;
	struct file_lookup lookup = { search, reader_string(&list), &only, 1, .left = 1 };

	try_build_id(&lookup, lookup.shared_id, ".debug");
	try_name(&lookup, reader_string(&list), "");
	search->files.shared_fd = file.fd;
	search->files.shared_sought = true;
	return lookup.left ? lookup.host_error : 0;
}

/* A .dwp file is named after the program, but the path that we have may be its debug file's. */
static void try_packages(struct file_lookup *lookup)
{
	const struct dwarf_search *search = lookup->search;
	const char *ending =
		strstr(basename(search->path), ".debug") ?: strstr(search->path, " (deleted)");
	char *name = xasprintf("%s.dwp", search->path);

	try_name(lookup, name, "");
	free(name);
	if (ending) {
		name = xasprintf("%.*s.dwp", (int)(ending - search->path), search->path);
		try_name(lookup, name, "");
		free(name);
	}
	try_build_id(lookup, search->build_id, ".dwp");
	lookup->by_name = false;
	vec_for_each(entry, search->directories) {
		if (ends_with(*entry, ".dwp"))
			try_path(lookup, "", "%s", *entry);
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

static int find_splits(struct dwarf_search *search, struct reader list)
{
	VEC(struct split_file *) units = { 0 };
	struct file_lookup lookup = { .search = search };
	text_list texts = { 0 };
	int host_error;

	while (list.left && units.len < SPLIT_UNITS_MAX) {
		struct split_file unit = { .id = reader_u64(&list), .fd = -1 };
		const char *name = reader_string(&list), *comp_dir = reader_string(&list);

		if (table_get(&search->files.splits, &unit.id, sizeof(unit.id)))
			continue;
		vec_push(&units, xduplicate(&unit, sizeof(unit)));
		table_put(&search->files.splits, &units.at[units.len - 1]->id, sizeof(unit.id),
			  units.at[units.len - 1]);
		vec_push(&texts, name);
		vec_push(&texts, comp_dir);
	}
	allow_many_files();
	lookup.units = units.at;
	lookup.count = lookup.left = units.len;
	try_packages(&lookup);
	host_error = lookup.left ? lookup.host_error : 0;
	for (size_t i = 0; i < units.len && !host_error; i++) {
		lookup = (struct file_lookup){ search, NULL, &units.at[i], 1,
					       .left = units.at[i]->fd < 0 };
		if (lookup.left)
			try_name(&lookup, texts.at[2 * i], texts.at[2 * i + 1]);
		if (i % REPORT_EVERY == REPORT_EVERY - 1)
			search->limits->on_progress();
		host_error = lookup.left ? lookup.host_error : 0;
	}
	search->files.splits_sought = true;
	vec_free(&units);
	vec_free(&texts);
	return host_error;
}

int dwarf_search_run(struct dwarf_search *search, enum lines_need need, int wanted,
		     struct error *error)
{
	size_t size = 0;
	void *bytes = map_file(wanted, &size);
	int host_error = EPROTO;

	if (need == NEED_SHARED_FILE && !search->files.shared_sought)
		host_error = find_shared(search, reader_of(bytes, size));
	else if (need == NEED_SPLIT_UNITS && !search->files.splits_sought)
		host_error = find_splits(search, reader_of(bytes, size));
	if (bytes)
		munmap(bytes, size);
	return host_error
		       ? fail(error, "the other files of its DWARF cannot be read: %s (%s)",
			      strerror(host_error), "check ulimit -n and -u, or pack them with dwp")
		       : 0;
}

void dwarf_search_free(struct dwarf_search *search)
{
	vec_for_each(fd, &search->fds)
		close(*fd);
	vec_free(&search->fds);
	table_free_values(&search->files.splits);
}
