// SPDX-License-Identifier: Apache-2.0
#include "profile/pprof.h"

#include <errno.h>
#include <zlib.h>

#include "base/vec.h"
#include "profile/validate.h"

#define UNZIPPED_MAX (128 * MIB)
#define DECODED_MAX (1024 * MIB) /* two bytes on the wire can take a hundred in memory */
#define CHUNK_SIZE (64 * KIB)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define DEFLATE_MEMORY_LEVEL 8

typedef VEC(uint8_t) byte_vec;

int pprof_write(FILE *out, const Pprof__Profile *message, struct error *error)
{
	size_t size = pprof__profile__get_packed_size(message);
	z_stream stream = { .avail_in = (uInt)size };
	uint8_t chunk[CHUNK_SIZE], *packed;
	int status;

	if (size > INT32_MAX)
		return fail(error, "the profile is over protobuf's 2 GiB (cover a shorter time)");
	if (deflateInit2(&stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS, DEFLATE_MEMORY_LEVEL,
			 Z_DEFAULT_STRATEGY) != Z_OK)
		return fail(error, "out of memory");
	stream.next_in = packed = xreallocarray(NULL, size, 1);
	pprof__profile__pack(message, packed);
	do {
		stream.next_out = chunk;
		stream.avail_out = sizeof(chunk);
		status = deflate(&stream, Z_FINISH);
		fwrite(chunk, 1, sizeof(chunk) - stream.avail_out, out);
	} while (status == Z_OK);
	deflateEnd(&stream);
	free(packed);
	return status == Z_STREAM_END ? 0 : fail(error, "zlib: %s", zError(status));
}

static int explain_end(gzFile file, struct error *error)
{
	int status;

	gzerror(file, &status);
	switch (status) {
	case Z_OK:
		return 0;
	case Z_ERRNO:
		return fail(error, "%s", strerror(errno));
	case Z_BUF_ERROR:
		return fail(error, "the file is truncated (copy or record it again)");
	default:
		return fail(error, "its gzip data is corrupt (copy or record it again)");
	}
}

/* zlib passes a file that is not gzipped through as it is. */
static int unzip(const char *path, byte_vec *bytes, struct error *error)
{
	gzFile file = gzopen(path, "rbe");
	int got, result;

	if (!file)
		return fail(error, "%s (check the path and its permissions)", strerror(errno));
	do {
		vec_reserve(bytes, CHUNK_SIZE);
		got = gzread(file, bytes->at + bytes->len, CHUNK_SIZE);
		bytes->len += MAX(got, 0);
	} while (got > 0 && bytes->len <= UNZIPPED_MAX);
	if (got > 0)
		result = fail(error, "it is over the limit of %zu MiB uncompressed (%s)",
			      UNZIPPED_MAX / MIB, "record shorter profiles");
	else
		result = explain_end(file, error);
	gzclose(file);
	return result;
}

struct budget {
	struct arena *arena;
	size_t used;
};

static void *budget_alloc(void *data, size_t size)
{
	struct budget *budget = data;

	budget->used += MIN(size, DECODED_MAX) + sizeof(uint64_t);
	return budget->used > DECODED_MAX ? NULL : arena_alloc(budget->arena, size);
}

/* The arena frees everything at once. */
static void budget_free(void *data, void *memory)
{
	(void)data;
	(void)memory;
}

static Pprof__Profile *decode(const byte_vec *bytes, struct arena *arena, struct error *error)
{
	struct budget budget = { .arena = arena };
	ProtobufCAllocator allocator = { budget_alloc, budget_free, &budget };
	Pprof__Profile *message = pprof__profile__unpack(&allocator, bytes->len, bytes->at);

	if (message && message->n_sample_type)
		return message;
	if (budget.used > DECODED_MAX)
		fail(error, "it is over the limit of %zu MiB in memory (record shorter profiles)",
		     DECODED_MAX / MIB);
	else
		fail(error, "it is %s (give a file from: pyroprof record -o FILE.pb.gz)",
		     bytes->len ? "not a pprof profile, or only part of one" : "empty");
	return NULL;
}

const Pprof__Profile *pprof_read(const char *path, struct arena *arena, struct error *error)
{
	Pprof__Profile *message = NULL;
	byte_vec bytes = { 0 };
	struct error cause;

	if (!unzip(path, &bytes, &cause))
		message = decode(&bytes, arena, &cause);
	vec_free(&bytes);
	if (message && !pprof_validate(message, &cause))
		return message;
	fail(error, "cannot read %s: %s", path, cause.text);
	return NULL;
}
