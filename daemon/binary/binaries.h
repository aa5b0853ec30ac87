/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Every file that some process has mapped for execution, and the tables that helpers extracted from
 * it. Nothing here waits: missing tables are requested, and arrive with a later pool_run(). Drain
 * thread.
 */
#pragma once

#include "binary/file_tables.h"
#include "binary/helper_pool.h"
#include "model/space.h"

struct script {
	const char *name, *file;
	int32_t first_line;
};

#define LIBRARY_DIRECTORIES "/{usr/,}lib{64,,/*-linux-gnu}" /* for glob() */

/* A binary's contents from one moment on. A file can be rewritten, and a kernel gains modules. */
struct file_version {
	struct binary *binary;
	struct file_tables *tables; /* or NULL */
	struct stat_signature signature;
	uint64_t since, used_at;
	struct file_version *older;
	const struct script *script; /* in a BINARY_SCRIPT, the function that this stands for */
};

struct binary {
	struct binaries *registry;
	enum binary_kind kind;
	bool is_assembly; /* a .dll; these are many and seldom ELF, so no unwind waits for one */
	bool is_pcre; /* it calls JIT code that has no frame pointer */
	struct file_locator locator;
	char *problem; /* why its tables are missing or incomplete */
	bool problem_warned;
	bool busy; /* a helper job for it is queued or running */
	struct file_version *newest;

	/* Private. */
	struct file_version bare; /* the oldest version, which has no tables */
	struct file_version awaited; /* see binaries_awaited_version() */
	struct stat_signature signature; /* when a helper last saw the file */
	uint64_t asked_at, checked_at, pause, used_at;
	struct stat_signature opened_signature; /* of the contents that are being read */
	uint64_t written_at; /* when those contents seem to have been written */
	uint64_t may_be_since; /* the earliest that the newest version could have begun */
	uint64_t sampled_at,
		sampled_mapping; /* when it was last sampled, and in a mapping of when */
	bool hurried;
	bool needed; /* by more than a prefetch */
	bool postponed; /* a prefetch has found that it can still be read when it is needed */
	size_t key_size;
	struct file_id id; /* the key is this and the path */
	char path[];
};

struct binaries {
	struct pool *pool, *quick;
	struct binary *kernel, *anonymous;
	struct binary *shared; /* anonymous too, but in shared memory or huge pages */
	struct binary *unknown; /* its one frame stands for any that could not be read */
	uint64_t loads; /* how many file versions have been added */
	VEC(struct binary *) expected; /* read before they were mapped; a sweep empties the list */
	bool without_walkers; /* so a library matters only once a sample has a frame in it */
	bool without_heaps; /* none will ever be watched, so allocators are not analysed */

	/* Private. */
	struct table by_key, known_tables;
	VEC(char) key;
	uint64_t tables_bytes;
	uint32_t last_serial;
	struct file_version *kernel_wanted; /* for addresses that the newest tables lack */
	bool kernel_stale; /* a kernel module was loaded since kallsyms was read */
};

/* Files are opened through @quick, and parsed through @pool. */
void binaries_init(struct binaries *binaries, struct pool *pool, struct pool *quick);
void binaries_free(struct binaries *binaries);

struct binary *binaries_intern(struct binaries *binaries, const struct map_entry *mapped);

/*
 * Starts loading a file that was never read, while it can still be opened through @task. Without
 * walkers, the host's own libraries are left until they are needed.
 */
void binaries_prefetch(const struct mapping *mapping, uint32_t task);

/* Moves the file's job ahead of the prefetches, because a sample is waiting for it. */
void binary_hurry(struct binary *binary);

/* Starts a job if @mapping is newer than the file's last check. Returns whether one is pending. */
bool binaries_pending(const struct mapping *mapping, uint32_t task);

/* Notes that a sample at @time has a frame in @mapping, which may correct a version's start. */
void binaries_sampled(const struct mapping *mapping, uint64_t time);

/* The version of the file that @mapping holds, as far as is known. */
const struct file_version *binaries_version(const struct mapping *mapping);

/*
 * Like binaries_version(), for a frame that cannot wait for a pending job. During a file's first
 * job, the result is a placeholder with no tables, which file_version_settled() resolves later.
 */
const struct file_version *binaries_awaited_version(const struct mapping *mapping);
const struct file_version *file_version_settled(const struct file_version *version);

/* Whether @version is JIT code: memory that a runtime wrote, with no file to take tables from. */
bool file_version_is_jit(const struct file_version *version);

/* The kernel version that will symbolize @address. Its tables may not have been loaded yet. */
const struct file_version *binaries_kernel_version(struct binaries *binaries, uint64_t address);
void binaries_kernel_changed(struct binaries *binaries);

/* Rereads kallsyms if a sample needs that. Unless @urgent, this is rate-limited. */
void binaries_refresh_kernel(struct binaries *binaries, bool urgent);

/* Mark and sweep: the caller marks all that it refers to, and what stays unmarked is freed. */
void binaries_mark_space(const struct space *space, uint64_t now);
void file_version_mark(const struct file_version *version, uint64_t now);
void binaries_sweep(struct binaries *binaries, uint64_t now);
