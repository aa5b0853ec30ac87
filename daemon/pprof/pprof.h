/* SPDX-License-Identifier: Apache-2.0 */
/* Reads and writes pprof files: gzip, and the protobuf wire format. Any thread. */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "pprof/pprof.pb-c.h"

#define PPROF_UNZIPPED_MAX (128 * MIB)

/* Sets a number or a flag in a message. As in proto3, a zero is left off the wire. */
#define PPROF_SET(message, field, value) \
	((message)->field = (value), (message)->has_##field = (message)->field != 0)

/* Makes a vector the repeated field of a message. */
#define PPROF_LEND(message, field, vec) \
	((message)->field = (vec).at, (message)->n_##field = (vec).len)

/* Appends @message gzipped, and returns its uncompressed size. */
size_t pprof_encode(byte_vec *out, const Pprof__Profile *message);

/*
 * Reads a file, gzipped or not, into @arena, and validates it. Samples share their stacks and their
 * labels, so those must not be changed. Returns NULL on failure.
 */
Pprof__Profile *pprof_read(const char *path, struct arena *arena, struct error *error);

/* Likewise, and faster, but with empty stacks and no mappings, locations or functions. */
Pprof__Profile *pprof_read_labels(const char *path, struct arena *arena, struct error *error);

/* The two steps of pprof_read(). Their errors do not name the file. */
int pprof_unzip(const char *path, byte_vec *bytes, struct error *error);
Pprof__Profile *pprof_decode(const byte_vec *bytes, struct arena *arena, struct error *error);

/*
 * Checks every string index, id and value count, and that following them all takes bounded work.
 * Renumbers the ids so that each is its entry's index plus one, as in a struct profile.
 */
int pprof_validate(Pprof__Profile *message, struct error *error);
