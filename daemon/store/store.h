/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A directory of profiles that one process adds to and rotates, as docs/storage.md describes it.
 * Files with other names are left alone. One thread at a time.
 */
#pragma once

#include <limits.h>
#include <sys/types.h>

#include "base/bytes.h"
#include "pprof/profile.h"

/* What a file's name says. Times are in milliseconds. */
struct stored {
	uint64_t sequence, start, duration;
	enum profile_type type;
	uint64_t size; /* on disk */
};

/* A zeroed one is closed. */
struct store {
	char *path;
	int fd; /* locked */
	gid_t group; /* of those who may read it */
	VEC(struct stored) files; /* the oldest first */
	uint64_t size; /* of them all */
	uint64_t duration; /* of the CPU profiles, as every interval has one */
	uint64_t next_sequence;
};

/*
 * Makes the directory if need be, and makes its profiles private. Fails if another process has it,
 * or a newer release made it.
 */
int store_open(struct store *store, const char *path, struct error *error);
void store_close(struct store *store);

/* Opens it if it is closed, or if someone has carried off the files, the directory or its disk. */
int store_keep_open(struct store *store, const char *path, struct error *error);

/* Takes the next sequence number. */
struct stored store_next_file(struct store *store, const Pprof__Profile *message);

/* The file appears whole or not at all. */
int store_write(struct store *store, struct stored file, const byte_vec *bytes,
		struct error *error);

void store_drop_oldest(struct store *store);

/*
 * The halves of those two, for a caller that guards the list with a lock. The first and the last
 * touch only the disk, and the others only memory. store_unlink() says whether the file was there.
 */
int store_write_file(const struct store *store, const struct stored *file, const byte_vec *bytes,
		     struct error *error);
void store_list_add(struct store *store, struct stored file, size_t size);
struct stored store_list_pop_oldest(struct store *store);
bool store_unlink(const struct store *store, const struct stored *file);

/*
 * Whether the profiles after the oldest cover @age_ns. Age is counted that way, and not by the wall
 * clock, so that a step of the clock deletes nothing.
 */
bool store_oldest_has_expired(const struct store *store, uint64_t age_ns);

/* Whether adding @size bytes would pass @quota. */
bool store_would_exceed(const struct store *store, size_t size, uint64_t quota);

/* Whether the file system has no room for @size bytes. */
bool store_disk_is_full(const struct store *store, size_t size);

/* The caller frees it. */
char *store_path(const struct store *store, const struct stored *file);

/* These are for readers too, who take no lock. */
bool store_read_name(const char *name, struct stored *file);
int store_check_format(const char *path, struct error *error);

/* Like mkdir -p. @mode is for the last directory. */
int make_directories(const char *path, mode_t mode, struct error *error);

/* The same for one that has profiles in it. With @is_ours, one that exists is made private too. */
int make_private_directory(const char *path, bool is_ours, struct error *error);

/* It holds nothing to be read but its private directories and sockets, so all may pass through. */
int make_state_directory(const char *path, struct error *error);
