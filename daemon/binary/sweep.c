// SPDX-License-Identifier: Apache-2.0
/* Forgets the files that nothing maps any more, so that months of churn take no more memory. */
#include "binary/registry.h"

#define GRACE_NS (60 * NS_PER_SEC) /* a program that ran recently is likely to run again */

void file_version_mark(const struct file_version *version, uint64_t now)
{
	version = file_version_settled(version);
	((struct file_version *)version)->used_at = version->binary->used_at = now;
}

void binaries_mark_space(const struct space *space, uint64_t now)
{
	for (size_t i = 0; space && i < space->mappings.len; i++)
		file_version_mark(binaries_version(&space->mappings.at[i]), now);
}

static void sweep_versions(struct binary *binary, uint64_t now)
{
	for (struct file_version **link = &binary->newest->older, *version; (version = *link);) {
		if (!version->older || version->used_at + GRACE_NS > now) {
			link = &version->older;
			continue;
		}
		*link = version->older;
		tables_release(version->tables);
		free(version);
	}
}

static void sweep_tables(struct binaries *binaries)
{
	struct known_tables *known;

	table_for_each(known, &binaries->known_tables) {
		if (tables_is_shared(known->tables))
			continue;
		table_remove(&binaries->known_tables, &known->key, sizeof(known->key));
		binaries->tables_bytes -= known->tables->size;
		tables_release(known->tables);
		free(known);
	}
}

void binaries_sweep(struct binaries *binaries, uint64_t now)
{
	struct binary *binary;

	table_for_each(binary, &binaries->by_key) {
		if (binary->busy)
			continue;
		if (binary->kind == BINARY_FILE && binary->used_at + GRACE_NS <= now)
			binary_free(table_remove(&binaries->by_key, &binary->id, binary->key_size));
		else
			sweep_versions(binary, now);
	}
	sweep_tables(binaries);
}
