// SPDX-License-Identifier: Apache-2.0
#include "store/spool.h"

#include <dirent.h>
#include <fcntl.h>
#include <inttypes.h>
#include <unistd.h>

#include "store/access.h"

#define UNWRITTEN_MAX (16 * MIB)
#define LOG_GAP_NS (60 * NS_PER_SEC)
#define HISTORY_SHARE 4 /* delivered intervals keep 1/4 of the quota from refused profiles */
#define AT_QUOTA "the spool is at its quota (raise spool.max_size)"

static void count_refused(struct spool *spool)
{
	uint64_t size = 0;

	vec_for_each(store, &spool->refused)
		size += store->size;
	monitor_enter(&spool->monitor);
	spool->refused_size = size;
	monitor_leave(&spool->monitor);
}

/* Returns sink @name's store of refused profiles, which is valid until the next call. */
static struct store *open_refused(struct spool *spool, const char *name, struct error *error)
{
	char *path = xasprintf("%s/%s", spool->refused_path, name);
	struct store store = { 0 };
	bool failed;

	for (size_t i = spool->refused.len; i--;) {
		if (!strcmp(spool->refused.at[i].path, path)) {
			store = spool->refused.at[i];
			vec_remove(&spool->refused, i);
		}
	}
	failed = make_private_directory(spool->refused_path, true, error) ||
		 make_private_directory(path, true, error) || store_keep_open(&store, path, error);
	if (failed)
		store_close(&store);
	else
		vec_push(&spool->refused, store);
	count_refused(spool);
	free(path);
	return failed ? NULL : &spool->refused.at[spool->refused.len - 1];
}

static void find_refused(struct spool *spool)
{
	DIR *directory = opendir(spool->refused_path);
	const struct dirent *entry;
	struct error ignored;

	while (directory && (entry = readdir(directory))) {
		if (entry->d_name[0] != '.' &&
		    (entry->d_type == DT_DIR || entry->d_type == DT_UNKNOWN))
			open_refused(spool, entry->d_name, &ignored);
	}
	if (directory)
		closedir(directory);
}

int spool_open(struct spool *spool, const char *state_directory, struct error *error)
{
	char *path = xasprintf("%s/spool", state_directory);
	bool failed;

	*spool = (struct spool){ .disk = PTHREAD_MUTEX_INITIALIZER };
	failed = make_state_directory(state_directory, error) ||
		 make_private_directory(path, true, error) ||
		 store_open(&spool->store, path, error);
	free(path);
	if (failed)
		return -1;
	monitor_init(&spool->monitor);
	spool->refused_path = xasprintf("%s/refused", state_directory);
	find_refused(spool);
	/* An earlier config or release may have left these two directories less private. */
	for (const char *const *name = (const char *const[]){ "archive", "uploads", NULL }; *name;
	     name++) {
		path = xasprintf("%s/%s", state_directory, *name);
		access_restrict(AT_FDCWD, path, access_group(path), ACCESS_DIRECTORY);
		free(path);
	}
	return 0;
}

static void log_losses(struct spool *spool, bool at_once)
{
	if (!spool->unlogged_losses ||
	    (!at_once && spool->logged_at && now_ns() - spool->logged_at < LOG_GAP_NS))
		return;
	log_warning("dropped %" PRIu64 " undelivered profile%s: %s", spool->unlogged_losses,
		    spool->unlogged_losses == 1 ? "" : "s", spool->loss.text);
	spool->unlogged_losses = 0;
	spool->logged_at = now_ns();
}

static void drop_unwritten(struct spool *spool, size_t index)
{
	spool->unwritten_size -= spool->unwritten.at[index].zipped.len;
	vec_free(&spool->unwritten.at[index].zipped);
	vec_remove(&spool->unwritten, index);
}

void spool_close(struct spool *spool)
{
	log_losses(spool, true);
	while (spool->unwritten.len)
		drop_unwritten(spool, 0);
	vec_for_each(store, &spool->refused)
		store_close(store);
	vec_free(&spool->refused);
	vec_free(&spool->unwritten);
	vec_free(&spool->consumers);
	store_close(&spool->store);
	free(spool->refused_path);
}

void spool_leave(struct spool *spool, const struct consumer *consumer)
{
	for (size_t i = spool->consumers.len; i--;) {
		if (spool->consumers.at[i] == consumer)
			vec_remove(&spool->consumers, i);
	}
}

static size_t first_file_from(const struct spool *spool, uint64_t sequence)
{
	size_t index = spool->store.files.len;

	while (index && spool->store.files.at[index - 1].sequence >= sequence)
		index--;
	return index;
}

size_t spool_backlog(const struct spool *spool, uint64_t sequence)
{
	size_t backlog = spool->store.files.len - first_file_from(spool, sequence);

	vec_for_each(unwritten, &spool->unwritten)
		backlog += unwritten->file.sequence >= sequence;
	return backlog;
}

struct spooled spool_get(const struct spool *spool, uint64_t sequence)
{
	size_t index = first_file_from(spool, sequence);
	const struct stored *file =
		index < spool->store.files.len ? &spool->store.files.at[index] : NULL;
	struct spooled spooled = { .sequence = file ? file->sequence : UINT64_MAX };

	vec_for_each(unwritten, &spool->unwritten) {
		if (unwritten->file.sequence < sequence ||
		    unwritten->file.sequence > spooled.sequence)
			continue;
		spooled.sequence = unwritten->file.sequence;
		spooled.size = unwritten->size;
		vec_append(&spooled.zipped, unwritten->zipped.at, unwritten->zipped.len);
		return spooled;
	}
	spooled.path = store_path(&spool->store, file);
	return spooled;
}

void spooled_free(struct spooled *spooled)
{
	free(spooled->path);
	vec_free(&spooled->zipped);
}

static bool is_delivered(struct spool *spool, const struct stored *file)
{
	bool delivered = true;

	monitor_enter(&spool->monitor);
	vec_for_each(consumer, &spool->consumers)
		delivered &= (*consumer)->sequence > file->sequence;
	monitor_leave(&spool->monitor);
	return delivered;
}

/* Counts @file as lost for each sink that still needs it. The caller holds the monitor. */
static void count_loss(struct spool *spool, const struct stored *file, const char *why)
{
	bool needed = false;

	vec_for_each(consumer, &spool->consumers) {
		(*consumer)->dropped += (*consumer)->sequence <= file->sequence;
		needed |= (*consumer)->sequence <= file->sequence;
	}
	spool->unlogged_losses += needed;
	if (needed)
		fail(&spool->loss, "%s", why);
}

static void drop_oldest_interval(struct spool *spool)
{
	struct stored file;

	monitor_enter(&spool->monitor);
	file = store_list_pop_oldest(&spool->store);
	count_loss(spool, &file, AT_QUOTA);
	monitor_leave(&spool->monitor);
	store_unlink(&spool->store, &file);
}

/* Returns false if no refused profile is left. */
static bool drop_oldest_refused(struct spool *spool)
{
	struct store *oldest = NULL;
	struct stored file;
	bool was_there;

	vec_for_each(store, &spool->refused) {
		if (store->files.len &&
		    (!oldest || store->files.at->start < oldest->files.at->start))
			oldest = store;
	}
	if (!oldest)
		return false;
	file = store_list_pop_oldest(oldest);
	was_there = store_unlink(oldest, &file);
	count_refused(spool);
	if (!was_there)
		return true;
	spool->unlogged_losses++;
	fail(&spool->loss, "the last was in %s, and " AT_QUOTA, oldest->path);
	monitor_enter(&spool->monitor);
	vec_for_each(consumer, &spool->consumers)
		(*consumer)->dropped += !strcmp((*consumer)->name, basename(oldest->path));
	monitor_leave(&spool->monitor);
	return true;
}

static uint64_t quota_of(struct spool *spool)
{
	uint64_t quota;

	monitor_enter(&spool->monitor);
	quota = spool->quota;
	monitor_leave(&spool->monitor);
	return quota;
}

/*
 * At the quota, delivered intervals are deleted first, then refused profiles, and undelivered
 * intervals last. If the file system itself is full, only delivered intervals are deleted.
 */
static void make_room(struct spool *spool, size_t size)
{
	struct store *store = &spool->store;
	uint64_t quota = quota_of(spool);

	while (store_would_exceed(store, size + spool->refused_size, quota)) {
		bool is_spare =
			store->size > quota / HISTORY_SHARE && is_delivered(spool, store->files.at);

		if (!is_spare && drop_oldest_refused(spool))
			continue;
		if (!store->files.len)
			break;
		drop_oldest_interval(spool);
	}
	while (store->files.len > 1 && is_delivered(spool, store->files.at) &&
	       store_disk_is_full(store, size))
		drop_oldest_interval(spool);
}

static bool is_oversized(struct spool *spool, size_t size)
{
	return store_would_exceed(&(struct store){ 0 }, size, quota_of(spool));
}

static void begin_write(struct spool *spool)
{
	pthread_mutex_lock(&spool->disk);
	monitor_enter(&spool->monitor);
	spool->writing_since = now_ns();
	monitor_leave(&spool->monitor);
}

static void end_write(struct spool *spool)
{
	log_losses(spool, false);
	monitor_enter(&spool->monitor);
	spool->writing_since = 0;
	monitor_publish(&spool->monitor);
	pthread_mutex_unlock(&spool->disk);
}

/* Returns the file's size, or 0 if it was not written. The caller adds it to the store's list. */
static size_t write_interval(struct spool *spool, struct unwritten *interval, struct error *error)
{
	const byte_vec *zipped = &interval->zipped;

	interval->oversized = is_oversized(spool, zipped->len);
	if (interval->oversized) {
		fail(error, "an interval is over the spool's quota (raise spool.max_size)");
		return 0;
	}
	make_room(spool, zipped->len);
	return store_write_file(&spool->store, &interval->file, zipped, error) ? 0 : zipped->len;
}

/* Files must appear in order, so this stops at the first failure, and then returns false. */
static bool write_earlier_intervals(struct spool *spool, struct error *error)
{
	for (size_t i = 0; i < spool->unwritten.len;) {
		struct unwritten *interval = &spool->unwritten.at[i];
		size_t size = interval->oversized ? 0 : write_interval(spool, interval, error);

		if (!size && !interval->oversized)
			return false;
		monitor_enter(&spool->monitor);
		if (size) {
			store_list_add(&spool->store, interval->file, size);
			drop_unwritten(spool, i);
		}
		monitor_leave(&spool->monitor);
		i += !size;
	}
	return true;
}

static void drop_expired(struct spool *spool, uint64_t keep_ns)
{
	struct store *store = &spool->store;

	for (size_t i = spool->unwritten.len; i--;) {
		bool is_finished = spool->unwritten.at[i].oversized &&
				   is_delivered(spool, &spool->unwritten.at[i].file);

		monitor_enter(&spool->monitor);
		if (is_finished)
			drop_unwritten(spool, i);
		monitor_leave(&spool->monitor);
	}
	monitor_enter(&spool->monitor);
	while (spool->unwritten.len > 1 && spool->unwritten_size > UNWRITTEN_MAX) {
		count_loss(spool, &spool->unwritten.at->file, spool->problem.text);
		drop_unwritten(spool, 0);
	}
	if (!spool->unwritten.len)
		spool->problem.text[0] = '\0';
	monitor_leave(&spool->monitor);
	while (store_oldest_has_expired(store, keep_ns) && is_delivered(spool, store->files.at))
		drop_oldest_interval(spool);
}

/* No sink sees an interval until its write to the disk has succeeded or failed. */
void spool_add(struct spool *spool, struct stored file, const struct compact_profile *profile)
{
	struct unwritten fresh = { .file = file };
	struct error error = { "" };
	uint64_t keep_ns;
	size_t size;

	fresh.size = compact_encode(&fresh.zipped, profile);
	begin_write(spool);
	monitor_enter(&spool->monitor);
	keep_ns = spool->keep_ns;
	monitor_leave(&spool->monitor);
	size = write_earlier_intervals(spool, &error) ? write_interval(spool, &fresh, &error) : 0;
	if (!size && !spool->problem.text[0])
		log_warning("%s; intervals wait in memory meanwhile", error.text);
	monitor_enter(&spool->monitor);
	if (size) {
		store_list_add(&spool->store, fresh.file, size);
		vec_free(&fresh.zipped);
	} else {
		vec_push(&spool->unwritten, fresh);
		spool->unwritten_size += fresh.zipped.len;
		spool->problem = error;
	}
	monitor_publish(&spool->monitor);
	drop_expired(spool, keep_ns);
	end_write(spool);
}

static int add_refused(struct spool *spool, const char *name, struct stored file,
		       const byte_vec *bytes, struct error *error)
{
	struct store *store;
	int result;

	if (is_oversized(spool, bytes->len))
		return fail(error, "it is over the quota (raise spool.max_size)");
	store = open_refused(spool, name, error);
	if (!store)
		return -1;
	make_room(spool, bytes->len);
	file.sequence = store->next_sequence;
	result = store_write(store, file, bytes, error);
	count_refused(spool);
	return result;
}

int spool_set_aside(struct spool *spool, const char *name, const struct compact_profile *profile,
		    enum profile_type type, struct error *error)
{
	byte_vec bytes = { 0 };
	int result;

	compact_encode(&bytes, profile);
	begin_write(spool);
	result = add_refused(spool, name,
			     store_next_file(&(struct store){ 0 }, &profile->tables, type), &bytes,
			     error);
	end_write(spool);
	vec_free(&bytes);
	return result;
}

/*
 * Hard links take no disk space, so this does not call make_room(), which would delete the first
 * links to fit the last. The originals are deleted first, once the sink has passed them.
 */
size_t spool_set_all_aside(struct spool *spool, const char *name, uint64_t sequence)
{
	struct error ignored;
	struct store *refused;
	size_t count = 0;

	begin_write(spool);
	refused = open_refused(spool, name, &ignored);
	for (size_t i = 0; refused && i < first_file_from(spool, sequence); i++) {
		struct stored file = spool->store.files.at[i];
		char *from = store_path(&spool->store, &file), *to;

		file.sequence = refused->next_sequence;
		to = store_path(refused, &file);
		if (!link(from, to)) {
			store_list_add(refused, file, file.size);
			count++;
		}
		free(from);
		free(to);
	}
	count_refused(spool);
	end_write(spool);
	return count;
}
