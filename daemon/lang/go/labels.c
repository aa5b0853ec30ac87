// SPDX-License-Identifier: Apache-2.0
/* Reads a goroutine's pprof labels. A set of them never changes once a goroutine has it. */
#include "lang/go/go.h"

#define STRING_SIZE 16
#define MAP_BITS_MAX 4

static char *read_string(struct dump *dump, uint64_t address, char text[LABEL_COPY_MAX + 1])
{
	size_t size = MIN(dump_word(dump, address + WORD_SIZE), LABEL_COPY_MAX);

	text[remote_read(&dump->remote, text, dump_word(dump, address), size) ? size : 0] = '\0';
	return text;
}

static void add_label(struct dump *dump, uint64_t name_at, uint64_t value_at)
{
	char name[LABEL_COPY_MAX + 1], value[LABEL_COPY_MAX + 1];

	if (*read_string(dump, name_at, name))
		packed_add(&dump->labels, name, read_string(dump, value_at, value));
}

static void read_slice(struct dump *dump, uint64_t slice)
{
	uint64_t pair = dump_word(dump, slice);

	for (size_t left = MIN(dump_word(dump, slice + WORD_SIZE), LABELS_MAX); left; left--) {
		add_label(dump, pair, pair + STRING_SIZE);
		pair += 2 * (uint64_t)STRING_SIZE;
	}
}

static void read_map(struct dump *dump, uint64_t map)
{
	size_t count = (size_t)1 << MIN(remote_uint(&dump->remote, map + MAP_BUCKET_BITS, 1),
					MAP_BITS_MAX);
	size_t left = 2 * count;

	for (size_t i = 0; i < count; i++) {
		for (uint64_t bucket = dump_word(dump, map + MAP_BUCKETS) + i * BUCKET_SIZE;
		     bucket && left; bucket = dump_word(dump, bucket + BUCKET_OVERFLOW), left--) {
			for (size_t j = 0; j < BUCKET_ENTRIES; j++) {
				if (remote_uint(&dump->remote, bucket + j, 1) >= LEAST_HASH)
					add_label(dump, bucket + BUCKET_NAMES + j * STRING_SIZE,
						  bucket + BUCKET_VALUES + j * STRING_SIZE);
			}
		}
	}
}

void go_read_labels(struct dump *dump, uint64_t address)
{
	const struct go_state *go = dump->state;

	dump->labels.len = 0;
	if (!address)
		return;
	/* The labels may be newer than a cached page, and lie where others have been freed. */
	remote_forget(&dump->remote);
	if (go->file.at.version >= FIRST_WITH_SLICE)
		read_slice(dump, address);
	else
		read_map(dump, dump_word(dump, address));
}
