/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A directory of profiles that one process adds to and rotates; see docs/developers/storage.md.
 * Files with other names are left alone. One thread at a time.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "pprof/profile.h"

/* A stored profile, as its file name gives it. Times are in milliseconds. */
struct stored {
	uint64_t sequence, start, duration;
	enum profile_type type;
	uint64_t size; /* on disk */
};

/* A zeroed store is closed. */
struct store {
	char *path;
	int fd; /* of the directory, with flock() held */
	gid_t group; /* that may read the files */
	VEC(struct stored) files; /* the oldest first */
	uint64_t size; /* of all the files */
	uint64_t duration; /* of the CPU files only, since each interval has exactly one */
	uint64_t next_sequence;
};

/*
 * Creates the directory if need be, and makes its profiles private. Fails if another process has
 * locked it, or if a newer release wrote it.
 */
int store_open(struct store *store, const char *path, struct error *error);
void store_close(struct store *store);

/* Opens a closed store, or reopens one whose newest file has been moved, deleted or unmounted. */
int store_keep_open(struct store *store, const char *path, struct error *error);

/* Returns the file for a profile, with the next sequence number. It writes nothing. */
struct stored store_next_file(struct store *store, const Pprof__Profile *tables,
			      enum profile_type type);

/* The file appears whole or not at all. */
int store_write(struct store *store, struct stored file, const byte_vec *bytes,
		struct error *error);

void store_drop_oldest(struct store *store);

/*
 * The halves of store_write() and store_drop_oldest(), for a caller that guards the list with a
 * lock that it must not hold during I/O. store_unlink() returns whether it removed the file.
 */
int store_write_file(const struct store *store, const struct stored *file, const byte_vec *bytes,
		     struct error *error);
void store_list_add(struct store *store, struct stored file, size_t size);
struct stored store_list_pop_oldest(struct store *store);
bool store_unlink(const struct store *store, const struct stored *file);

/*
 * Whether the profiles after the oldest cover @age_ns. Age is a sum of durations, and not wall
 * clock time, so that a step of the clock deletes nothing.
 */
bool store_oldest_has_expired(const struct store *store, uint64_t age_ns);

bool store_would_exceed(const struct store *store, size_t size, uint64_t quota);

bool store_disk_is_full(const struct store *store, size_t size);

/* The caller frees the result. */
char *store_path(const struct store *store, const struct stored *file);

/* These two also serve readers, which open no store and take no lock. */
bool store_read_name(const char *name, struct stored *file);
int store_check_format(const char *path, struct error *error);

/* Like mkdir -p. @mode is for the last directory. */
int make_directories(const char *path, mode_t mode, struct error *error);

/* Likewise, for a directory of profiles. With @is_ours, an existing one is made private too. */
int make_private_directory(const char *path, bool is_ours, struct error *error);

/* The state directory holds only private directories and sockets, so the group may enter it. */
int make_state_directory(const char *path, struct error *error);
