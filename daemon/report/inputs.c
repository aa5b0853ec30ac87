// SPDX-License-Identifier: Apache-2.0
#include "report/inputs.h"

#include <dirent.h>
#include <errno.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/parse.h"
#include "store/store.h"

static bool is_directory(const char *path)
{
	struct stat status;

	return !stat(path, &status) && S_ISDIR(status.st_mode);
}

static const char *join(struct inputs *inputs, const char *directory, const char *name)
{
	return arena_adopt(&inputs->arena, xasprintf("%s%s%s", directory,
						     ends_with(directory, "/") ? "" : "/", name));
}

static int is_profile(const struct dirent *entry)
{
	return entry->d_name[0] != '.' && ends_with(entry->d_name, ".pb.gz");
}

/* @once skips a repeated interval. It is for one daemon's files only: two hosts' may coincide. */
static void add_entry(struct inputs *inputs, const char *directory, const char *name, bool once)
{
	struct stored file;
	bool ours = store_read_name(name, &file);
	uint64_t times[] = { file.start, file.duration, file.type };
	bool left_out = ours && inputs->left_out & TYPE_BIT(file.type);
	struct input input = { NULL, ours, ours ? file.start * NS_PER_MS : 0,
			       ours ? file.duration * NS_PER_MS : 0 };

	if (ours && !left_out)
		coverage_extend(&inputs->stored, input.start_ns,
				input.start_ns + input.duration_ns);
	/* The times in a file name are rounded, so allow 2 ms more. */
	if (ours && !time_range_overlaps(inputs->range, input.start_ns,
					 input.duration_ns + 2 * NS_PER_MS)) {
		inputs->passed_over += !left_out;
		return;
	}
	if (ours && once) {
		void *key = arena_copy(&inputs->arena, times, sizeof(times));

		if (table_get(&inputs->intervals, key, sizeof(times)))
			return;
		table_put(&inputs->intervals, key, sizeof(times), key);
	}
	if (left_out && file.type != TYPE_CPU)
		return;
	input.path = join(inputs, directory, name);
	if (left_out)
		vec_push(&inputs->cpu_files, input);
	else
		vec_push(&inputs->files, input);
}

/* Returns the number of profiles in @directory, or -1. */
static int add_directory(struct inputs *inputs, const char *directory, bool once,
			 struct error *error)
{
	struct dirent **entries;
	int count;

	if (store_check_format(directory, error))
		return -1;
	count = scandir(directory, &entries, is_profile, alphasort);
	if (count < 0)
		return fail(error, "cannot list %s: %m (check its permissions)", directory);
	for (int i = 0; i < count; i++) {
		add_entry(inputs, directory, entries[i]->d_name, once);
		free(entries[i]);
	}
	free(entries);
	return count;
}

static int add_state(struct inputs *inputs, const char *path, struct error *error)
{
	const char *archive = join(inputs, path, "archive");
	int older = is_directory(archive) ? add_directory(inputs, archive, true, error) : 0;
	int newer =
		older < 0 ? -1 : add_directory(inputs, join(inputs, path, "spool"), true, error);

	table_free(&inputs->intervals);
	if (newer < 0)
		return -1;
	return older + newer ? 0
			     : fail(error, "%s has no profiles yet (wait for an interval)", path);
}

int inputs_add(struct inputs *inputs, const char *path, struct error *error)
{
	int count;

	path = parse_path(path, &inputs->arena);
	if (!is_directory(path)) {
		vec_push(&inputs->files, { .path = arena_text(&inputs->arena, path) });
		return 0;
	}
	count = add_directory(inputs, path, false, error);
	if (count)
		return MIN(count, 0);
	if (is_directory(join(inputs, path, "spool")))
		return add_state(inputs, path, error);
	return fail(error, "%s has no *.pb.gz files (name the files instead)", path);
}

bool input_vanished(const struct input *input)
{
	return input->may_vanish && access(input->path, F_OK) && errno == ENOENT;
}

void inputs_free(struct inputs *inputs)
{
	vec_free(&inputs->files);
	vec_free(&inputs->cpu_files);
	arena_free(&inputs->arena);
}
