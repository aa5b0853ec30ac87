/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Asks a fetcher process (helper/fetcher.h) for debug files, and remembers what came of each. Only
 * debuginfod_wait() waits for a server. One thread at a time.
 */
#pragma once

#include "base/vec.h"

#define DEBUGINFOD_CACHE_SIZE ((uint64_t)2048 * MIB)

struct debuginfod_settings {
	text_list urls; /* empty if nothing is to be fetched */
	const char *cache; /* a directory that helpers can search, as they do a --debug-dir */
	uint64_t cache_size;
	uint64_t file_size; /* 0 for whatever the cache can hold */
	uint64_t timeout_ns; /* for each 100 KiB */
	uint64_t max_time_ns; /* for one download, and for all the waits together */
};

struct debuginfod;

/* Borrows @settings. Returns NULL if they name no server. */
struct debuginfod *debuginfod_new(const struct debuginfod_settings *settings);

void debuginfod_free(struct debuginfod *client);

/*
 * Returns the debug file's path, which is valid until the next call. Or returns NULL, and requests
 * the file if a try is due. @owner is the path of the file with that @build_id, for messages.
 */
const char *debuginfod_find(struct debuginfod *client, const char *build_id, const char *owner);

/* Deletes a fetched file that proved unusable. It is not requested again for an hour. */
void debuginfod_refuse(struct debuginfod *client, const char *build_id);

/* Handles the replies that have arrived, without waiting. */
void debuginfod_poll(struct debuginfod *client);

/* Waits for every reply, until the time is up or a blocked SIGINT, SIGTERM or SIGHUP is pending. */
void debuginfod_wait(struct debuginfod *client);
