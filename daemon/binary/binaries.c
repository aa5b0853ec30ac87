// SPDX-License-Identifier: Apache-2.0
#include "binary/binaries.h"

#include <fcntl.h>
#include <stdio.h>

#include "base/backoff.h"
#include "binary/jobs.h"

#define TABLES_QUOTA_MIB 2048
#define FIRST_RETRY_NS (10 * NS_PER_MS)
#define FIRST_RETRY_AFTER_KILL_NS NS_PER_SEC /* the host may be out of memory */
#define TICKS_NS (20 * NS_PER_MS) /* two kernel ticks at the lowest HZ */
#define COARSEST_DATE_NS (2 * NS_PER_SEC)
#define GRACE_NS (60 * NS_PER_SEC) /* before a sweep; a program that ran is likely to run again */

/* Containers of one image have many files with equal contents, which share one set of tables. */
struct known_tables {
	struct tables_key {
		uint64_t size, checksum;
		char build_id[sizeof(((struct debug_id *)0)->build_id)];
	} key;
	struct file_tables *tables;
};

static struct binary *find(struct binaries *binaries, const struct file_id *id, const char *path)
{
	binaries->key.len = 0;
	vec_append(&binaries->key, id, sizeof(*id));
	vec_append(&binaries->key, path, strlen(path) + 1);
	return table_get(&binaries->by_key, binaries->key.at, binaries->key.len);
}

static struct binary *intern(struct binaries *binaries, enum binary_kind kind,
			     const struct file_id *id, const char *path)
{
	struct binary *binary = find(binaries, id, path);

	if (binary)
		return binary;
	binary = xzalloc(sizeof(*binary) + strlen(path) + 1);
	binary->registry = binaries;
	binary->kind = kind;
	binary->is_assembly = ends_with(path, ".dll");
	binary->is_pcre = starts_with(basename(path), "libpcre2-8.so") ||
			  starts_with(basename(path), "libpcre.so");
	binary->used_at = now_ns();
	binary->bare.binary = binary->awaited.binary = binary;
	binary->awaited.since = UINT64_MAX;
	binary->newest = &binary->bare;
	binary->id = *id;
	binary->key_size = binaries->key.len;
	memcpy(binary->path, path, strlen(path) + 1);
	table_put(&binaries->by_key, (char *)binary + offsetof(struct binary, id), binary->key_size,
		  binary);
	return binary;
}

void binaries_init(struct binaries *binaries, struct pool *pool, struct pool *quick)
{
	*binaries = (struct binaries){ .pool = pool, .quick = quick };
	binaries->kernel = intern(binaries, BINARY_KERNEL, &(struct file_id){ 0 }, "[kernel]");
	binaries->anonymous =
		intern(binaries, BINARY_ANONYMOUS, &(struct file_id){ 0 }, "[anonymous]");
	binaries->shared =
		intern(binaries, BINARY_ANONYMOUS, &(struct file_id){ .inode = 1 }, "[anonymous]");
	binaries->unknown = intern(binaries, BINARY_ANONYMOUS, &(struct file_id){ 0 }, "[unknown]");
}

/* Unlinks and frees the version at *@link. */
static void drop_version(struct file_version **link)
{
	struct file_version *version = *link;

	*link = version->older;
	tables_release(version->tables);
	free(version);
}

static void binary_free(struct binary *binary)
{
	while (binary->newest->older)
		drop_version(&binary->newest);
	free(binary->problem);
	free(binary);
}

void binaries_free(struct binaries *binaries)
{
	struct known_tables *known;
	struct binary *binary;

	table_for_each(binary, &binaries->by_key)
		binary_free(binary);
	table_for_each(known, &binaries->known_tables) {
		tables_drop_rules(known->tables);
		tables_release(known->tables);
		free(known);
	}
	table_free(&binaries->by_key);
	table_free(&binaries->known_tables);
	vec_free(&binaries->key);
	vec_free(&binaries->expected);
	free(binaries->kernel_wanted);
}

struct binary *binaries_intern(struct binaries *binaries, const struct map_entry *mapped)
{
	const char *path = mapped->path;

	/* A 32-bit process has another vDSO, which on arm64 has no tables that we read. */
	if (!strcmp(path, "[vdso]") && (mapped->start > UINT32_MAX || !HAS_LINK_REGISTER))
		return intern(binaries, BINARY_VDSO,
			      &(struct file_id){ .inode = mapped->start <= UINT32_MAX }, path);
	if (map_entry_is_anonymous(mapped))
		return mapped->id.inode ? binaries->shared : binaries->anonymous;
	return intern(binaries, BINARY_FILE, &mapped->id, path);
}

static void submit(struct binary *binary, enum job_type type, int fd, job_done *done)
{
	struct helper_request request = {
		.type = type,
		.kind = binary->kind,
		.locator = binary->locator,
		.signature = binary->signature,
		.without_allocator = binary->registry->without_heaps,
	};

	snprintf(request.path, sizeof(request.path), "%s", binary->path);
	pool_submit(type == JOB_OPEN ? binary->registry->quick : binary->registry->pool, &request,
		    fd, done, binary);
}

/*
 * Returns the time from which the file is taken to have had its current contents. File times are
 * coarse, but never later than the write. One in the future is from another clock, and is ignored.
 */
static uint64_t written_at(const struct binary *binary, const struct stat_signature *signature)
{
	uint64_t age = clock_ns(CLOCK_REALTIME) - signature->ctime, now = now_ns();
	uint64_t changed = age < now ? now - age : 0;

	if (binary->signature.ctime)
		return MAX(changed, binary->checked_at);
	/* A rename or an unlink also moves ctime, and leaves the contents alone. */
	return signature->mtime == signature->ctime && !binary->id.from_proc ? changed : 0;
}

static bool same_signature(const struct stat_signature *one, const struct stat_signature *other)
{
	return !memcmp(one, other, sizeof(*one));
}

static void on_loaded(void *context, const struct helper_reply *reply, int fd);
static void add_version(struct binary *binary, struct file_tables *tables,
			const struct stat_signature *signature);

static void finish_check(struct binary *binary, const struct stat_signature *signature)
{
	binary->signature = binary->opened_signature = *signature;
	binary->checked_at = binary->kind == BINARY_VDSO ? UINT64_MAX : binary->asked_at;
	binary->pause = 0;
}

/* /proc, side-band and stat() each give a file another id. Returns the file under an earlier one.
 */
static const struct binary *find_alias(const struct binary *binary)
{
	struct binaries *binaries = binary->registry;
	struct file_id id = binary->id;

	vec_for_each(expected, &binaries->expected) {
		if (!strcmp((*expected)->path, binary->path))
			return *expected;
	}
	id.generation = 0;
	id.from_proc = true;
	return find(binaries, &id, binary->path);
}

static bool take_tables_of_alias(struct binary *binary, const struct stat_signature *signature)
{
	const struct binary *same = find_alias(binary);

	if (!same || binary->newest != &binary->bare || !same->newest->tables || same->problem ||
	    !same_signature(&same->newest->signature, signature))
		return false;
	binary->busy = false;
	add_version(binary, tables_hold(same->newest->tables), signature);
	finish_check(binary, signature);
	return true;
}

static void on_opened(void *context, const struct helper_reply *reply, int fd)
{
	struct binary *binary = context;

	if (reply->outcome != OUTCOME_DONE) {
		on_loaded(binary, reply, -1);
		return;
	}
	if (reply->is_installed && !binary->needed && binary->registry->without_walkers) {
		binary->postponed = true;
		binary->busy = false;
		return;
	}
	/* Dated now, because a file time in the future may have passed when parsing ends. */
	if (!same_signature(&reply->signature, &binary->opened_signature)) {
		binary->opened_signature = reply->signature;
		binary->written_at = written_at(binary, &reply->signature);
	}
	if (take_tables_of_alias(binary, &reply->signature))
		return;
	submit(binary, JOB_LOAD, fcntl(fd, F_DUPFD_CLOEXEC, 0), on_loaded);
	if (binary->hurried)
		pool_hurry(binary->registry->pool, binary);
}

void binary_ask(struct binary *binary, enum job_type type, job_done *done)
{
	binary->busy = true;
	binary->hurried = false;
	binary->asked_at = now_ns();
	submit(binary, type, -1, done);
}

/* A subverted parser could claim another file's key, to run its own walker in that file's users. */
static bool has_same_walker(const struct file_tables *one, const struct file_tables *other)
{
	return one->walker.left == other->walker.left &&
	       (!one->walker.left || !memcmp(one->walker.at, other->walker.at, one->walker.left));
}

/* Consumes @tables. Returns a reference to it or to an equal one; NULL if over the quota. */
static struct file_tables *adopt(struct binaries *binaries, struct file_tables *tables,
				 uint32_t checksum, struct error *problem)
{
	struct known_tables fresh, *known;

	memset(&fresh, 0, sizeof(fresh));
	fresh.key.size = tables->size;
	fresh.key.checksum = checksum;
	snprintf(fresh.key.build_id, sizeof(fresh.key.build_id), "%s",
		 tables->info.debug_id.build_id);
	known = table_get(&binaries->known_tables, &fresh.key, sizeof(fresh.key));
	/* Without a build id, equal tables need not mean equal source lines, so none are shared. */
	if (!fresh.key.build_id[0] || (known && !has_same_walker(known->tables, tables))) {
		fresh.key.checksum |= (uint64_t)(binaries->last_serial + 1) << 32;
		known = NULL;
	}
	if (known || binaries->tables_bytes + tables->size > TABLES_QUOTA_MIB * MIB) {
		if (!known)
			fail(problem,
			     "the tables of all mapped files pass %d MiB (profile fewer processes)",
			     TABLES_QUOTA_MIB);
		tables_release(tables);
		return known ? tables_hold(known->tables) : NULL;
	}
	tables->serial = ++binaries->last_serial;
	binaries->tables_bytes += tables->size;
	fresh.tables = tables;
	known = xduplicate(&fresh, sizeof(fresh));
	table_put(&binaries->known_tables, &known->key, sizeof(known->key), known);
	return tables_hold(tables);
}

struct file_tables *binary_take_reply(struct binary *binary, const struct helper_reply *reply,
				      int fd)
{
	struct file_tables *tables = fd < 0 ? NULL : tables_open(fd);
	struct error problem = reply->problem;

	binary->busy = false;
	if (tables)
		tables = adopt(binary->registry, tables, reply->checksum, &problem);
	else if (reply->outcome == OUTCOME_DONE)
		fail(&problem, "the copy of its tables cannot be opened (raise ulimit -n and -v)");
	/* A file that has gone since it was read is no problem. */
	if (reply->outcome == OUTCOME_UNCHANGED ||
	    (reply->outcome == OUTCOME_MISSING && binary->newest->tables))
		return NULL;
	free(binary->problem);
	binary->problem = problem.text[0] ? xasprintf("%s", problem.text) : NULL;
	return tables;
}

/*
 * Corrects the start of the newest version if the file system's clock is ahead of ours. A mapping
 * runs whatever its file holds at the moment. So one that is still sampled after the file's change
 * time has the newest contents, even if it seems to have been mapped before that time.
 */
static void correct_date(struct binary *binary)
{
	struct file_version *newest = binary->newest;
	uint64_t coarseness;

	if (binary->sampled_mapping >= newest->since ||
	    binary->sampled_mapping <= binary->may_be_since)
		return;
	coarseness = newest->signature.ctime % NS_PER_SEC ? TICKS_NS : COARSEST_DATE_NS;
	if (binary->sampled_at > newest->since + coarseness) {
		newest->since = binary->sampled_mapping;
		binary->registry->loads++;
	}
}

void binaries_sampled(const struct mapping *mapping, uint64_t time)
{
	struct binary *binary = mapping->binary;

	if (time < binary->sampled_at)
		return;
	binary->sampled_at = time;
	binary->sampled_mapping = mapping->time;
	correct_date(binary);
}

static void add_version(struct binary *binary, struct file_tables *tables,
			const struct stat_signature *signature)
{
	struct file_version version = {
		.binary = binary,
		.tables = tables,
		.signature = *signature,
		.since = same_signature(signature, &binary->opened_signature)
				 ? binary->written_at
				 : written_at(binary, signature),
		.used_at = now_ns(),
		.older = binary->newest,
	};

	binary->newest = xduplicate(&version, sizeof(version));
	binary->may_be_since = binary->checked_at;
	binary->registry->loads++;
	correct_date(binary);
}

static void back_off(struct binary *binary, const struct helper_reply *reply)
{
	uint64_t least = reply->killed ? FIRST_RETRY_AFTER_KILL_NS : FIRST_RETRY_NS;

	/* A job that took long, or timed out, is retried that much later. */
	least = MAX(least, 10 * reply->took_ns);
	binary->pause = backoff_next((struct backoff){ least, LONGEST_PAUSE_NS }, binary->pause);
}

static void on_loaded(void *context, const struct helper_reply *reply, int fd)
{
	struct binary *binary = context;
	struct file_tables *tables;

	/* Until a rewritten file is read, its old names are not to be used for new mappings. */
	if (reply->outcome == OUTCOME_MISSING && binary->newest->tables &&
	    binary->opened_signature.mtime != binary->signature.mtime)
		add_version(binary, NULL, &binary->opened_signature);
	tables = binary_take_reply(binary, reply, fd);
	if (reply->outcome == OUTCOME_MISSING || (reply->outcome == OUTCOME_DONE && !tables)) {
		back_off(binary, reply);
		return;
	}
	if (reply->outcome != OUTCOME_UNCHANGED)
		add_version(binary, tables, &reply->signature);
	finish_check(binary, &reply->signature);
}

static bool check_file(const struct mapping *mapping, uint32_t task)
{
	struct binary *binary = mapping->binary;

	binary->used_at = MAX(binary->used_at, mapping->time);
	if (mapping->time <= binary->checked_at || binary->kind == BINARY_ANONYMOUS)
		return false;
	if (!binary->busy && (!binary->pause || now_ns() > binary->asked_at + binary->pause)) {
		binary->locator =
			(struct file_locator){ binary->id, mapping->start, mapping->end, task };
		/* Open it at once: a container or a deleted file may be gone before its turn. */
		if (binary->kind == BINARY_FILE)
			binary_ask(binary, JOB_OPEN, on_opened);
		else
			binary_ask(binary, JOB_LOAD, on_loaded);
	}
	return binary->busy;
}

bool binaries_pending(const struct mapping *mapping, uint32_t task)
{
	mapping->binary->needed = true;
	return check_file(mapping, task);
}

void binary_hurry(struct binary *binary)
{
	if (!binary->hurried) {
		pool_hurry(binary->registry->quick, binary);
		pool_hurry(binary->registry->pool, binary);
	}
	binary->hurried = true;
}

void binaries_prefetch(const struct mapping *mapping, uint32_t task)
{
	const struct binary *binary = mapping->binary;
	/* A helper has the same vDSO as every 64-bit process. */
	bool can_wait = binary->postponed || (binary->kind == BINARY_VDSO && !binary->id.inode);

	if (!binary->checked_at && !can_wait)
		check_file(mapping, task);
}

const struct file_version *binaries_version(const struct mapping *mapping)
{
	const struct file_version *version = mapping->binary->newest;

	while (version->since > mapping->time)
		version = version->older;
	return version;
}

const struct file_version *binaries_awaited_version(const struct mapping *mapping)
{
	struct binary *binary = mapping->binary;

	/* After a failed load, or for a mapping newer than the job, the contents may differ. */
	if (binary->newest != &binary->bare || binary->pause || mapping->time > binary->asked_at)
		return binaries_version(mapping);
	binary->awaited.since = MIN(binary->awaited.since, mapping->time);
	return &binary->awaited;
}

const struct file_version *file_version_settled(const struct file_version *version)
{
	const struct mapping oldest = { .binary = version->binary, .time = version->since };

	return version == &version->binary->awaited ? binaries_version(&oldest) : version;
}

bool file_version_is_jit(const struct file_version *version)
{
	return !version->tables && version->binary != version->binary->registry->unknown &&
	       (version->binary->kind == BINARY_ANONYMOUS ||
		starts_with(version->binary->path, "/memfd:") || version->binary->is_assembly);
}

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
		if (!version->older || version->used_at + GRACE_NS > now)
			link = &version->older;
		else
			drop_version(link);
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

	binaries->expected.len = 0;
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
