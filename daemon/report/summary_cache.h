/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Keeps summaries' entries across runs, in the user's cache directory; see
 * docs/developers/storage.md. Nothing here fails: what cannot be read or trusted is a miss, and
 * what cannot be written is dropped. One thread at a time.
 */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "base/table.h"

/* Which profile an entry was made from. Any change to the file changes the last three. */
struct cache_key {
	uint64_t name, inode, size, modified_ns, changed_ns;
};

/* A zeroed one is closed. It has one shard open, which is one file of the cache. */
struct summary_cache {
	char *directory; /* NULL if there is none to be had */
	bool is_located;
	size_t written; /* bytes, since the cache was last held to its limits */

	byte_vec title; /* of the shard */
	struct table records; /* by the name in their keys */
	struct arena arena;
	bool is_dirty;
};

/* Returns false if @path is missing, or so new that a further change might leave its times. */
bool cache_key_of(const char *path, struct cache_key *key);

/* Saves the open shard, and opens the one with @title, unless they are the same. */
void summary_cache_select(struct summary_cache *cache, const byte_vec *title);

/* Returns aligned bytes, which last until another shard is selected; or NULL. */
const void *summary_cache_get(const struct summary_cache *cache, const struct cache_key *key,
			      size_t *size);
void summary_cache_put(struct summary_cache *cache, const struct cache_key *key,
		       const byte_vec *bytes);

/* Saves the open shard, holds the cache to its limits, and frees all. It may be used again. */
void summary_cache_close(struct summary_cache *cache);
