// SPDX-License-Identifier: Apache-2.0
#include "config/watch.h"

#include <lzma.h>
#include <sys/stat.h>

#include "base/util.h"

/* 0 for a file that is missing or empty, as one is while it is being replaced. */
static uint64_t checksum_of(const char *path)
{
	struct stat file;

	if (stat(path, &file) || !file.st_size)
		return 0;

	const uint64_t fields[] = { file.st_dev, file.st_ino, file.st_size, file.st_ctim.tv_sec,
				    file.st_ctim.tv_nsec };

	return lzma_crc64((const uint8_t *)fields, sizeof(fields), 0);
}

void config_watch_start(struct config_watch *watch, const char *path)
{
	*watch = (struct config_watch){ .path = path, .loaded = checksum_of(path) };
}

bool config_watch_changed(struct config_watch *watch)
{
	uint64_t before = watch->seen;

	if (!watch->path || now_ns() - watch->checked_at < CONFIG_WATCH_PERIOD_MS * NS_PER_MS)
		return false;
	watch->checked_at = now_ns();
	watch->seen = checksum_of(watch->path);
	if (!watch->seen || watch->seen != before || watch->seen == watch->loaded)
		return false;
	watch->loaded = watch->seen;
	return true;
}
