// SPDX-License-Identifier: Apache-2.0
#include "pprof/pprof.h"

#include <errno.h>
#include <zlib.h>

#define UNZIPPED_MAX (128 * MIB)
#define DECODED_MAX (1024 * MIB) /* two bytes on the wire can take a hundred in memory */
#define CHUNK_SIZE (64 * KIB)

size_t pprof_encode(byte_vec *out, const Pprof__Profile *message)
{
	return bytes_pack_gzip(out, &message->base);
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
int pprof_unzip(const char *path, byte_vec *bytes, struct error *error)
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

Pprof__Profile *pprof_decode(const byte_vec *bytes, struct arena *arena, struct error *error)
{
	struct budget budget = { .arena = arena };
	ProtobufCAllocator allocator = { budget_alloc, budget_free, &budget };
	Pprof__Profile *message = pprof__profile__unpack(&allocator, bytes->len, bytes->at);

	if (message && message->n_sample_type)
		return pprof_validate(message, error) ? NULL : message;
	if (budget.used > DECODED_MAX)
		fail(error, "it is over the limit of %zu MiB in memory (record shorter profiles)",
		     DECODED_MAX / MIB);
	else
		fail(error, "it is %s (give a file from: pyroprof record -o FILE.pb.gz)",
		     bytes->len ? "not a pprof profile, or only part of one" : "empty");
	return NULL;
}

Pprof__Profile *pprof_read(const char *path, struct arena *arena, struct error *error)
{
	Pprof__Profile *message = NULL;
	byte_vec bytes = { 0 };
	struct error cause;

	if (!pprof_unzip(path, &bytes, &cause))
		message = pprof_decode(&bytes, arena, &cause);
	vec_free(&bytes);
	if (!message)
		fail(error, "cannot read %s: %s", path, cause.text);
	return message;
}
