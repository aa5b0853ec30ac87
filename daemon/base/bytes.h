/* SPDX-License-Identifier: Apache-2.0 */
/* Byte buffers: protobuf packing, gzip and file reads. Each function appends. Any thread. */
#pragma once

#include <protobuf-c/protobuf-c.h>

#include "base/log.h"
#include "base/vec.h"

typedef VEC(uint8_t) byte_vec;

void bytes_pack(byte_vec *out, const ProtobufCMessage *message);
void bytes_gzip(byte_vec *out, const byte_vec *bytes);

/* Saves about an eighth of the size, and takes several times as long. */
void bytes_gzip_smaller(byte_vec *out, const byte_vec *bytes);

/* Packs @message and compresses it. Returns the size before compression. */
size_t bytes_pack_gzip(byte_vec *out, const ProtobufCMessage *message);

/* Inflates at most @limit bytes. Corrupt input only cuts the output short, with no error. */
void bytes_gunzip(byte_vec *out, const uint8_t *bytes, size_t size, size_t limit);

/* Reads a file of at most @limit bytes, and puts a NUL past the end. The caller names the path. */
int bytes_read(byte_vec *out, const char *path, size_t limit, struct error *error);

/* Like bytes_read(), from the current position of @fd. */
int bytes_read_fd(byte_vec *out, int fd, size_t limit, struct error *error);

/* Reads exactly @size bytes from @offset, or returns -1. */
int bytes_read_at(byte_vec *out, int fd, uint64_t offset, size_t size);
