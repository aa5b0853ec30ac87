// SPDX-License-Identifier: Apache-2.0
#include "report/summary_cache.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <lzma.h>
#include <pwd.h>
#include <unistd.h>

#include "base/atomic_file.h"
#include "base/reader.h"
#include "base/text.h"

#define SUFFIX ".summary"
#define CACHE_SIZE_MAX (256 * MIB)
#define SHARD_SIZE_MAX (32 * MIB)
#define UNUSED_SECONDS_MAX ((time_t)14 * 86400)
#define WRITES_PER_PRUNE (16 * MIB)

/* A file system's clock ticks this seldom, by whether its times have fractions of a second. */
#define FINE_TICK_NS (20 * NS_PER_MS)
#define COARSE_TICK_NS (2 * NS_PER_SEC)

/* A shard is a CRC-64 of the rest, its title, and records. Each is padded to 8 bytes. */
struct record {
	struct cache_key key;
	uint64_t size;
	uint8_t bytes[];
};

static size_t padded(size_t size)
{
	return roundup(size, sizeof(uint64_t));
}

bool cache_key_of(const char *path, struct cache_key *key)
{
	struct stat status;

	if (stat(path, &status) || !S_ISREG(status.st_mode))
		return false;
	*key = (struct cache_key){ text_checksum(0, basename(path)), status.st_ino, status.st_size,
				   timespec_ns(status.st_mtim), timespec_ns(status.st_ctim) };
	return key->changed_ns + (status.st_ctim.tv_nsec ? FINE_TICK_NS : COARSE_TICK_NS) <
	       clock_ns(CLOCK_REALTIME);
}

static bool is_own_directory(const char *path)
{
	struct stat status;

	return path && *path == '/' && !stat(path, &status) && S_ISDIR(status.st_mode) &&
	       status.st_uid == geteuid();
}

/* Returns @parent/@name, made if need be, or NULL unless both are directories of this user's. */
static char *own_child(const char *parent, const char *name)
{
	char *path;

	if (!is_own_directory(parent))
		return NULL;
	path = xasprintf("%s/%s", parent, name);
	mkdir(path, S_IRWXU);
	if (is_own_directory(path))
		return path;
	free(path);
	return NULL;
}

/* sudo may pass on another user's variables, and that user must get nothing of root's profiles. */
static char *find_user_cache(void)
{
	const char *chosen = getenv("XDG_CACHE_HOME"), *home = getenv("HOME");
	const struct passwd *user;

	if (chosen && *chosen == '/') {
		char *parent = xasprintf("%.*s/", (int)(strrchr(chosen, '/') - chosen), chosen);
		char *path = is_own_directory(chosen) ? xasprintf("%s", chosen)
						      : own_child(parent, basename(chosen));

		free(parent);
		return path;
	}
	if (is_own_directory(home))
		return own_child(home, ".cache");
	user = getpwuid(geteuid());
	return user ? own_child(user->pw_dir, ".cache") : NULL;
}

static void locate(struct summary_cache *cache)
{
	char *parent = find_user_cache();

	cache->is_located = true;
	cache->directory = own_child(parent, "pyroprof");
	free(parent);
	if (cache->directory && chmod(cache->directory, S_IRWXU)) {
		free(cache->directory);
		cache->directory = NULL;
	}
}

static char *shard_path(const struct summary_cache *cache)
{
	return xasprintf("%s/%016" PRIx64 SUFFIX, cache->directory,
			 lzma_crc64(cache->title.at, cache->title.len, 0));
}

static void add_record(struct summary_cache *cache, struct record *record)
{
	table_put(&cache->records, &record->key.name, sizeof(record->key.name), record);
}

static void parse_shard(struct summary_cache *cache, const byte_vec *bytes)
{
	struct reader reader = reader_of(bytes->at, bytes->len);
	uint64_t sum = reader_u64(&reader);
	const void *title;

	if (reader.failed || sum != lzma_crc64(reader.at, reader.left, 0) ||
	    reader_u64(&reader) != cache->title.len)
		return;
	title = reader_take(&reader, padded(cache->title.len));
	if (!title || memcmp(title, cache->title.at, cache->title.len) != 0)
		return;
	for (;;) {
		const struct record *record = reader_take(&reader, sizeof(*record));

		if (!record || record->size > reader.left ||
		    !reader_take(&reader, padded(record->size)))
			return;
		add_record(cache,
			   arena_copy(&cache->arena, record, sizeof(*record) + record->size));
	}
}

static void load_shard(struct summary_cache *cache)
{
	char *path = shard_path(cache);
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
	byte_vec bytes = { 0 };
	struct error ignored;
	struct stat status;

	if (fd >= 0 && !fstat(fd, &status) && S_ISREG(status.st_mode) &&
	    status.st_uid == geteuid() && !bytes_read_fd(&bytes, fd, SHARD_SIZE_MAX, &ignored)) {
		parse_shard(cache, &bytes);
		futimens(fd, NULL); /* marks it as used */
	}
	close_fd(&fd);
	vec_free(&bytes);
	free(path);
}

struct shard_file {
	char name[sizeof("0123456789abcdef" SUFFIX)];
	time_t used;
	size_t size;
};

static int compare_newest_first(const void *left, const void *right)
{
	return compare_u64(((const struct shard_file *)right)->used,
			   ((const struct shard_file *)left)->used);
}

/* Removes the shards that were used least recently, and leaves room for the next writes. */
static void prune(const struct summary_cache *cache)
{
	DIR *directory = opendir(cache->directory);
	VEC(struct shard_file) files = { 0 };
	size_t total = WRITES_PER_PRUNE;
	const struct dirent *entry;

	while (directory && (entry = readdir(directory))) {
		struct shard_file file;
		struct stat status;

		if (strlen(entry->d_name) != sizeof(file.name) - 1 ||
		    !ends_with(entry->d_name, SUFFIX) ||
		    fstatat(dirfd(directory), entry->d_name, &status, AT_SYMLINK_NOFOLLOW))
			continue;
		memcpy(file.name, entry->d_name, sizeof(file.name));
		file.used = status.st_mtime;
		file.size = roundup(status.st_size, 4 * KIB);
		vec_push(&files, file);
	}
	vec_sort(&files, compare_newest_first);
	vec_for_each(file, &files) {
		total += file->size;
		if (total > CACHE_SIZE_MAX || file->used < time(NULL) - UNUSED_SECONDS_MAX)
			unlinkat(dirfd(directory), file->name, 0);
	}
	vec_free(&files);
	if (directory)
		closedir(directory);
}

static void append_padded(byte_vec *out, const void *bytes, size_t size)
{
	static const uint8_t zeros[sizeof(uint64_t)];

	vec_append(out, bytes, size);
	vec_append(out, zeros, padded(size) - size);
}

static void write_shard(const struct summary_cache *cache, const byte_vec *bytes)
{
	char *path = shard_path(cache);
	struct atomic_file file;
	struct error ignored;

	/* Whatever has the name would be followed, or would lend its mode. */
	unlink(path);
	if (!atomic_file_init(&file, path, &ignored)) {
		file.mode = S_IRUSR | S_IWUSR;
		file.leaves_nothing = true;
		if (!atomic_file_begin(&file, &ignored)) {
			fwrite(bytes->at, 1, bytes->len, file.stream);
			atomic_file_commit(&file, &ignored);
		}
	}
	atomic_file_uninit(&file);
	free(path);
}

static void save_shard(struct summary_cache *cache)
{
	uint64_t start[] = { 0, cache->title.len };
	const struct record *record;
	byte_vec bytes = { 0 };

	append_padded(&bytes, start, sizeof(start));
	append_padded(&bytes, cache->title.at, cache->title.len);
	table_for_each(record, &cache->records) {
		if (bytes.len + sizeof(*record) + padded(record->size) <= SHARD_SIZE_MAX)
			append_padded(&bytes, record, sizeof(*record) + record->size);
	}
	*start = lzma_crc64(bytes.at + sizeof(*start), bytes.len - sizeof(*start), 0);
	memcpy(bytes.at, start, sizeof(*start));
	write_shard(cache, &bytes);
	cache->written += bytes.len;
	if (cache->written > WRITES_PER_PRUNE) {
		prune(cache);
		cache->written = 0;
	}
	vec_free(&bytes);
}

static void close_shard(struct summary_cache *cache)
{
	if (cache->is_dirty)
		save_shard(cache);
	cache->is_dirty = false;
	vec_free(&cache->title);
	table_free(&cache->records);
	arena_free(&cache->arena);
}

void summary_cache_select(struct summary_cache *cache, const byte_vec *title)
{
	if (title->len == cache->title.len && !memcmp(title->at, cache->title.at, title->len))
		return;
	if (!cache->is_located)
		locate(cache);
	close_shard(cache);
	vec_append(&cache->title, title->at, title->len);
	if (cache->directory)
		load_shard(cache);
}

const void *summary_cache_get(const struct summary_cache *cache, const struct cache_key *key,
			      size_t *size)
{
	const struct record *record = table_get(&cache->records, &key->name, sizeof(key->name));

	if (!record || memcmp(&record->key, key, sizeof(*key)) != 0)
		return NULL;
	*size = record->size;
	return record->bytes;
}

void summary_cache_put(struct summary_cache *cache, const struct cache_key *key,
		       const byte_vec *bytes)
{
	struct record *record;

	if (!cache->directory)
		return;
	record = arena_alloc(&cache->arena, sizeof(*record) + bytes->len);
	record->key = *key;
	record->size = bytes->len;
	memcpy(record->bytes, bytes->at, bytes->len);
	add_record(cache, record);
	cache->is_dirty = true;
}

void summary_cache_close(struct summary_cache *cache)
{
	close_shard(cache);
	if (cache->written)
		prune(cache);
	free(cache->directory);
	*cache = (struct summary_cache){ 0 };
}
