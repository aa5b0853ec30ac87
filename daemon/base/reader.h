/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A bounds-checked reader for untrusted bytes, in the host's byte order. A read past the end gives
 * zeros and sets @failed, which stays set, so a parser checks once at the end. Any thread.
 */
#pragma once

#include <string.h>

#include "base/util.h"

struct reader {
	const uint8_t *at;
	size_t left;
	bool failed;
};

static inline struct reader reader_of(const void *bytes, size_t size)
{
	return (struct reader){ .at = bytes, .left = size };
}

/* Returns the next @size bytes, or NULL. */
static inline const void *reader_take(struct reader *reader, uint64_t size)
{
	if (reader->failed || !reader->at || size > reader->left) {
		reader->failed = true;
		reader->left = 0;
		return NULL;
	}
	reader->at += size;
	reader->left -= size;
	return reader->at - size;
}

static inline const void *reader_array(struct reader *reader, uint64_t count, size_t size)
{
	return reader_take(reader, count > reader->left / size ? UINT64_MAX : count * size);
}

/* Returns a reader that starts @offset bytes further on. */
static inline struct reader reader_from(struct reader reader, uint64_t offset)
{
	reader_take(&reader, offset);
	return reader;
}

/* Reads an unsigned number of @size bytes, at most 8. Every supported host is little-endian. */
static inline uint64_t reader_uint(struct reader *reader, size_t size)
{
	const void *bytes = reader_take(reader, size);
	uint64_t value = 0;

	if (bytes)
		memcpy(&value, bytes, size);
	return value;
}

static inline uint32_t reader_u32(struct reader *reader)
{
	return (uint32_t)reader_uint(reader, sizeof(uint32_t));
}

static inline uint64_t reader_u64(struct reader *reader)
{
	return reader_uint(reader, sizeof(uint64_t));
}

/* Reads an unsigned LEB128, and stops once it has @bits bits, at most 64. */
static inline uint64_t reader_varint(struct reader *reader, unsigned int bits)
{
	uint64_t value = 0, byte = 0x80;

	for (unsigned int shift = 0; shift < bits && byte & 0x80; shift += 7) {
		byte = reader_uint(reader, 1);
		value |= (byte & 0x7f) << shift;
	}
	return value & UINT64_MAX >> (64 - bits);
}

/* Reads a string that ends in NUL. Gives "" on failure. */
static inline const char *reader_string(struct reader *reader)
{
	size_t length = reader->left ? strnlen((const char *)reader->at, reader->left) : 0;
	const char *text = reader_take(reader, length + 1);

	return text ? text : "";
}
