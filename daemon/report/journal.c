// SPDX-License-Identifier: Apache-2.0
#include "report/journal.h"

#include <errno.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lzma.h>
#include <stdio.h>
#include <sys/file.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/text.h"
#include "store/store.h"

#define HEADING "pyroprof uploads 1\n"
#define JOURNAL_MAX (1024 * MIB)

struct journal_entry {
	uint64_t key;
	range_set delivered;
};

static uint64_t sum_numbers(uint64_t sum, const int64_t *numbers, size_t count)
{
	return lzma_crc64((const uint8_t *)numbers, count * sizeof(*numbers), sum);
}

/* The key ignores the order of the samples, since a directory sink sorts them. */
uint64_t journal_key(const Pprof__Profile *message)
{
	uint64_t sum =
		sum_numbers(0, (int64_t[]){ message->time_nanos, message->duration_nanos }, 2);

	for (size_t i = 0; i < message->n_sample; i++) {
		const Pprof__Sample *sample = message->sample[i];
		uint64_t one = sum_numbers(0, sample->value, sample->n_value);

		for (size_t j = 0; j < sample->n_label; j++)
			one = text_checksum(one, message->string_table[sample->label[j]->str]);
		sum += one;
	}
	return sum;
}

static struct journal_entry *entry_of(struct journal *journal, uint64_t key)
{
	struct journal_entry *entry = table_get(&journal->entries, &key, sizeof(key));

	if (!entry) {
		entry = xduplicate(&(struct journal_entry){ .key = key }, sizeof(*entry));
		table_put(&journal->entries, &entry->key, sizeof(key), entry);
	}
	return entry;
}

/* Returns the length of the complete lines. A kill may have cut the last one short. */
static size_t read_ranges(struct journal *journal, char *text)
{
	char *line = text + strlen(HEADING), *end;

	for (; (end = strchr(line, '\n')); line = end + 1) {
		uint64_t key = strtoull(line, &line, 16);
		struct offset_range range;

		range.first = strtoull(line, &line, 10);
		range.end = strtoull(line, &line, 10);
		if (line == end)
			ranges_add(&entry_of(journal, key)->delivered, range);
	}
	return line - text;
}

static int load(struct journal *journal, bool forget, struct error *error)
{
	byte_vec text = { 0 };
	int result = bytes_read_fd(&text, journal->fd, JOURNAL_MAX, error);
	size_t whole = 0;

	if (!result && !forget && text.len >= strlen(HEADING)) {
		if (starts_with((char *)text.at, HEADING))
			whole = read_ranges(journal, (char *)text.at);
		else
			result = fail(error, "it is of another format (upgrade, or pass --again)");
	}
	if (!result &&
	    (ftruncate(journal->fd, (off_t)whole) || (!whole && dprintf(journal->fd, HEADING) < 0)))
		result = fail(error, "%m (free some space, or pass --state-dir)");
	vec_free(&text);
	return result;
}

int journal_open(struct journal *journal, const char *state_directory,
		 const struct sink_config *sink, bool forget, struct error *error)
{
	char *directory = xasprintf("%s/uploads", state_directory);
	char *path = xasprintf("%s/%016" PRIx64, directory, sink_destination_key(sink));
	struct error cause;
	int result = make_state_directory(state_directory, &cause) ||
		     make_private_directory(directory, true, &cause);

	*journal = (struct journal){
		.fd = result ? -1
			     : open(path, O_RDWR | O_CREAT | O_APPEND | O_CLOEXEC, DEFFILEMODE),
	};
	if (journal->fd < 0)
		result = fail(&cause, "%m (pass a --state-dir that you may write)");
	else if (flock(journal->fd, LOCK_EX | LOCK_NB) && errno == EWOULDBLOCK)
		result =
			fail(&cause, "another upload to this destination is running (wait for it)");
	else
		result = load(journal, forget, &cause);
	if (result)
		fail(error, "cannot keep the journal %s: %s", path, cause.text);
	free(directory);
	free(path);
	return result;
}

void journal_close(struct journal *journal)
{
	struct journal_entry *entry;

	if (journal->fd >= 0)
		fsync(journal->fd);
	close_fd(&journal->fd);
	table_for_each(entry, &journal->entries)
		vec_free(&entry->delivered);
	table_free_values(&journal->entries);
}

const range_set *journal_delivered(struct journal *journal, uint64_t key)
{
	return &entry_of(journal, key)->delivered;
}

int journal_add(struct journal *journal, uint64_t key, struct offset_range range,
		struct error *error)
{
	ranges_add(&entry_of(journal, key)->delivered, range);
	if (dprintf(journal->fd, "%016" PRIx64 " %zu %zu\n", key, range.first, range.end) < 0)
		return fail(error, "cannot add to the journal: %m (free some space)");
	return 0;
}
