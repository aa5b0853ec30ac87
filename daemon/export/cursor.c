// SPDX-License-Identifier: Apache-2.0
#include "export/cursor.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <stdio.h>
#include <sys/stat.h>
#include <unistd.h>

#include "sink/kind.h"

/* Each kind of line has one size, so that a kill before a file is shortened leaves whole lines. */
#define NUMBER "%020" PRIu64
#define NUMBER_SIZE 21 /* with the space or the line end after it */
#define LINE_SIZE ((size_t)3 * NUMBER_SIZE)
#define CURSOR_FILE_MAX (64 * KIB)

static const char *const suffixes[CURSOR_COPIES] = { ".cursor", ".backup" };

static bool take_number(const byte_vec *text, size_t index, uint64_t *number)
{
	const char *at = (const char *)text->at + index * NUMBER_SIZE;

	if (text->len < (index + 1) * NUMBER_SIZE || strspn(at, DIGITS) != NUMBER_SIZE - 1)
		return false;
	*number = strtoull(at, NULL, 10);
	return true;
}

/* Only the first line is required. */
static bool parse(struct sink_cursor *cursor, const byte_vec *text)
{
	uint64_t sequence, first, end;

	if (!take_number(text, 0, &cursor->sequence) || !take_number(text, 1, &end))
		return false;
	ranges_add(&cursor->done, (struct offset_range){ 0, end });
	take_number(text, 2, &cursor->destination);
	for (size_t i = 3; take_number(text, i, &sequence) && take_number(text, i + 1, &first) &&
			   take_number(text, i + 2, &end);
	     i += 3) {
		if (sequence == cursor->sequence)
			ranges_add(&cursor->done, (struct offset_range){ first, end });
	}
	return true;
}

static bool load(struct sink_cursor *cursor, const struct store *spool, const char *name,
		 size_t copy)
{
	char *path = xasprintf("%s/%s%s", spool->path, name, suffixes[copy]);
	byte_vec text = { 0 };
	struct error ignored;
	bool loaded = !bytes_read(&text, path, CURSOR_FILE_MAX, &ignored) && parse(cursor, &text);

	vec_free(&text);
	free(path);
	return loaded;
}

/* Overwrites the files in place, so that it needs no free space, and a kill cannot tear them. */
void cursor_save(const struct sink_cursor *cursor)
{
	size_t offset = ranges_first_gap(&cursor->done, (struct offset_range){ 0, SIZE_MAX }).first;
	char *text = xzalloc((cursor->done.len + 1) * LINE_SIZE + 1);
	int size = sprintf(text, NUMBER " " NUMBER "\n" NUMBER "\n", cursor->sequence, offset,
			   cursor->destination);

	vec_for_each(range, &cursor->done) {
		if (range->first)
			size += sprintf(text + size, NUMBER " " NUMBER " " NUMBER "\n",
					cursor->sequence, range->first, range->end);
	}
	/* A failed save is ignored: it causes repeats after a restart, but no loss. */
	for (size_t i = 0; i < CURSOR_COPIES; i++) {
		bool saved = pwrite(cursor->fds[i], text, size, 0) == size &&
			     !ftruncate(cursor->fds[i], size);

		(void)saved;
	}
	free(text);
}

static bool is_configured(const struct config *config, const char *name)
{
	vec_for_each(sink, &config->sinks) {
		if (!strcmp((*sink)->name, name))
			return true;
	}
	return false;
}

/* A cursor file with no destination key matches if it has the default name of @sink's kind. */
static bool is_cursor_of(const struct store *spool, const struct sink_config *sink,
			 const char *name)
{
	struct sink_cursor theirs = { 0 };
	bool same = load(&theirs, spool, name, 0) &&
		    (theirs.destination ? theirs.destination == sink_destination_key(sink)
					: !strcmp(name, sink->kind->name));

	vec_free(&theirs.done);
	return same;
}

static void take_over(const struct store *spool, const char *from, const char *to)
{
	log_warning("sink %s goes on from where %s stopped, which had the same destination", to,
		    from);
	for (size_t i = 0; i < CURSOR_COPIES; i++) {
		char *old = xasprintf("%s%s", from, suffixes[i]),
		     *new = xasprintf("%s%s", to, suffixes[i]);

		renameat(spool->fd, old, spool->fd, new);
		free(old);
		free(new);
	}
}

static enum cursor_state look_for_former_name(const struct store *spool,
					      const struct config *config,
					      const struct sink_config *sink)
{
	enum cursor_state state = CURSOR_NEW;
	DIR *directory = opendir(spool->path);
	const struct dirent *entry;

	while (directory && state != CURSOR_KNOWN && (entry = readdir(directory))) {
		char *name;

		if (!ends_with(entry->d_name, suffixes[0]))
			continue;
		name = xasprintf("%.*s", (int)(strlen(entry->d_name) - strlen(suffixes[0])),
				 entry->d_name);
		if (!is_configured(config, name) && is_cursor_of(spool, sink, name)) {
			take_over(spool, name, sink->name);
			state = CURSOR_KNOWN;
		}
		free(name);
	}
	if (directory)
		closedir(directory);
	return state;
}

bool cursor_any(const struct store *spool)
{
	DIR *directory = opendir(spool->path);
	const struct dirent *entry;
	bool found = false;

	while (directory && !found && (entry = readdir(directory)))
		found = ends_with(entry->d_name, suffixes[0]);
	if (directory)
		closedir(directory);
	return found;
}

static enum cursor_state find(struct sink_cursor *cursor, const struct store *spool,
			      const struct config *config, const struct sink_config *sink)
{
	char *file = xasprintf("%s%s", sink->name, suffixes[0]);
	bool exists = !faccessat(spool->fd, file, F_OK, 0);
	enum cursor_state state = CURSOR_KNOWN;

	free(file);
	if (load(cursor, spool, sink->name, 0))
		return state;
	if (load(cursor, spool, sink->name, 1)) {
		log_warning("%s/%s%s is %s, so the sink's position is taken from its backup",
			    spool->path, sink->name, suffixes[0], exists ? "damaged" : "missing");
		return state;
	}
	state = exists ? CURSOR_LOST : look_for_former_name(spool, config, sink);
	return state == CURSOR_KNOWN && !load(cursor, spool, sink->name, 0) ? CURSOR_LOST : state;
}

enum cursor_state cursor_open(struct sink_cursor *cursor, const struct store *spool,
			      const struct config *config, const struct sink_config *sink)
{
	enum cursor_state state;

	*cursor = (struct sink_cursor){ 0 };
	state = find(cursor, spool, config, sink);
	cursor->destination = sink_destination_key(sink);
	for (size_t i = 0; i < CURSOR_COPIES; i++) {
		char *file = xasprintf("%s%s", sink->name, suffixes[i]);

		cursor->fds[i] =
			openat(spool->fd, file, O_RDWR | O_CREAT | O_CLOEXEC, S_IRUSR | S_IWUSR);
		if (cursor->fds[i] < 0 && !i)
			log_warning(
				"cannot open %s/%s: %m; a restart will lose the sink's position",
				spool->path, file);
		free(file);
	}
	return state;
}

void cursor_close(struct sink_cursor *cursor)
{
	for (size_t i = 0; i < CURSOR_COPIES; i++)
		close_fd(&cursor->fds[i]);
	vec_free(&cursor->done);
}
