// SPDX-License-Identifier: Apache-2.0
#include "report/type_files.h"

#include <dirent.h>
#include <errno.h>
#include <unistd.h>

#define PPROF_EXTENSION ".pb.gz"

static const char *extension_of(const char *path)
{
	size_t length = strlen(path), wanted = strlen(PPROF_EXTENSION);

	if (length >= wanted && !strcasecmp(path + length - wanted, PPROF_EXTENSION))
		return path + length - wanted;
	return strrchr(basename(path), '.') ?: path + length;
}

char *type_file_path(const char *path, enum profile_type type)
{
	const char *extension = extension_of(path);

	return xasprintf("%.*s.%s%s%s", (int)(extension - path), path, type_file_prefix(type),
			 profile_types[type].name, extension);
}

/* The type in a file's name, if any. A daemon's files have been chosen by theirs already. */
static type_set type_in_name(const struct input *input)
{
	const char *end = extension_of(input->path), *name = basename(input->path);
	const char *dot = memrchr(name, '.', end - name);

	if (input->start_ns || !dot)
		return 0;
	return TYPE_BIT(type_in_file_name(dot + 1, end - dot - 1)) & TYPES_ALL;
}

/* Makes the events known whose files may stand beside @given. */
static void learn_events(const char *given)
{
	char *directory = xasprintf("%.*s.", (int)(basename(given) - given), given);
	DIR *entries = opendir(directory);

	for (const struct dirent *entry; entries && (entry = readdir(entries));) {
		if (!strncmp(entry->d_name, basename(given), extension_of(given) - basename(given)))
			type_in_name(&(struct input){ .path = entry->d_name });
	}
	if (entries)
		closedir(entries);
	free(directory);
}

static void expand_missing(struct inputs *inputs, size_t index)
{
	const char *given = inputs->files.at[index].path;

	if (inputs->files.at[index].start_ns || !access(given, F_OK) || errno != ENOENT)
		return;
	learn_events(given);
	for_each_type(type) {
		const char *path = arena_adopt(&inputs->arena, type_file_path(given, type));

		if (access(path, F_OK))
			continue;
		if (inputs->files.at[index].path == given)
			inputs->files.at[index].path = path;
		else
			vec_push(&inputs->files, { .path = path });
	}
}

int type_files_choose(struct inputs *inputs, enum profile_type type, struct error *error)
{
	char names[TYPES_TEXT_SIZE];
	type_set types = 0;
	size_t kept = 0;

	for (size_t i = 0, given = inputs->files.len; i < given; i++)
		expand_missing(inputs, i);
	vec_for_each(input, &inputs->files)
		types |= type_in_name(input);
	if (!(types & (types - 1)))
		return 0;
	if (!(types & TYPE_BIT(type)))
		return fail(error,
			    "the files are of the types %s, and not %s (choose one with -t or -e)",
			    types_list(types, names), profile_types[type].name);
	vec_for_each(input, &inputs->files) {
		if (!(type_in_name(input) & ~TYPE_BIT(type)))
			inputs->files.at[kept++] = *input;
	}
	inputs->files.len = kept;
	return 0;
}
