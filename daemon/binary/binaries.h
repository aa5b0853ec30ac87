/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Every file that some process has mapped for execution, and the images that helpers made of it.
 * Nothing here waits: what is not yet known is asked for, and comes with a later pool_run().
 * Drain thread.
 */
#pragma once

#include "binary/file_tables.h"
#include "binary/helper_pool.h"
#include "model/space.h"

struct script {
	const char *name, *file;
	int32_t first_line;
};

/* A binary's contents from one moment on. A file can be rewritten, and a kernel gains modules. */
struct file_version {
	struct binary *binary;
	struct file_tables *tables; /* or NULL */
	struct stat_signature signature;
	uint64_t since, used_at;
	struct file_version *older;
	const struct script *script; /* the function that it is, in a BINARY_SCRIPT */
};

struct binary {
	struct binaries *registry;
	enum binary_kind kind;
	bool is_assembly; /* a .NET program has dozens, and almost none is ELF: no walk waits for it
			   */
	struct file_locator locator;
	char *problem; /* why it has no image, or only part of one */
	bool problem_told;
	bool busy; /* a helper has it */
	struct file_version *newest;

	/* Private. */
	struct file_version bare; /* the oldest, which has no image */
	struct file_version
		awaited; /* for frames that could not wait; @since is their oldest mapping's */
	struct stat_signature signature; /* when a helper last saw the file */
	uint64_t asked_at, checked_at, pause, used_at;
	struct stat_signature opened_signature; /* of the contents that are being read */
	uint64_t written_at; /* when those seem to have been written */
	uint64_t may_be_since; /* how far back the newest edition could be moved */
	uint64_t sampled_at,
		sampled_mapping; /* the times of its last frame, and of that's mapping */
	bool hurried;
	size_t key_size;
	struct file_id id; /* the key is this and the path */
	char path[];
};

struct binaries {
	struct pool *pool, *quick;
	struct binary *kernel, *anonymous;
	struct binary *unknown; /* its one frame stands for any that could not be read */
	uint64_t loads; /* how many editions there have been */

	/* Private. */
	struct table by_key, known_tables;
	VEC(char) key;
	uint64_t tables_bytes;
	uint32_t last_serial;
	struct file_version
		*kernel_wanted; /* takes the samples that the newest image cannot name */
	bool kernel_stale; /* a module was loaded since it was read */
};

/* Files are opened through @quick, and parsed through @pool. */
void binaries_init(struct binaries *binaries, struct pool *pool, struct pool *quick);
void binaries_free(struct binaries *binaries);

struct binary *binaries_intern(struct binaries *binaries, const struct map_entry *mapped);

/* Has a new file read now, while @task is still there to lead to it. */
void binaries_prefetch(const struct mapping *mapping, uint32_t task);

/* A sample waits for it, so it goes before the files that are only prefetched. */
void binary_hurry(struct binary *binary);

/* Whether a helper is looking at the file. One is asked to, if @mapping is newer than its look. */
bool binaries_pending(const struct mapping *mapping, uint32_t task);

/* A sample at @time has a frame in @mapping. That may show that the file's date is wrong. */
void binaries_sampled(const struct mapping *mapping, uint64_t time);

/* What @mapping held, as far as is known. */
const struct file_version *binaries_version(const struct mapping *mapping);

/*
 * The same for a frame that cannot wait for the helper that has the file. If that is its first
 * reading, the result has no image, but file_version_settled() will find the one that came.
 */
const struct file_version *binaries_awaited_version(const struct mapping *mapping);
const struct file_version *file_version_settled(const struct file_version *version);

/* Whether it is memory that some runtime wrote code to, and no file that could be read. */
bool file_version_is_jit(const struct file_version *version);

/* The edition that will name a kernel @address. Its image may come later. */
const struct file_version *binaries_kernel_version(struct binaries *binaries, uint64_t address);
void binaries_kernel_changed(struct binaries *binaries);

/* Rereads the kernel's names if that is wanted and, unless @urgent, was not done lately. */
void binaries_refresh_kernel(struct binaries *binaries, bool urgent);

/* The caller touches all that it still refers to, and the sweep frees what has long lain unused. */
void binaries_mark_space(const struct space *space, uint64_t now);
void file_version_mark(const struct file_version *version, uint64_t now);
void binaries_sweep(struct binaries *binaries, uint64_t now);
