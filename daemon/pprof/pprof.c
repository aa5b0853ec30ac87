// SPDX-License-Identifier: Apache-2.0
#include "pprof/pprof.h"
#include "pprof/decoder.h"

#include <errno.h>
#include <zlib.h>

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

/*
 * Appends the file to @bytes, less what @decoder takes of it, if that is not NULL. zlib passes a
 * file that is not gzipped through as it is.
 */
static int unzip(const char *path, byte_vec *bytes, struct decoder *decoder, size_t *size,
		 struct error *error)
{
	gzFile file = gzopen(path, "rbe");
	int got, result;

	if (!file)
		return fail(error, "%s (check the path and its permissions)", strerror(errno));
	do {
		size_t taken;

		vec_reserve(bytes, CHUNK_SIZE);
		got = gzread(file, bytes->at + bytes->len, CHUNK_SIZE);
		bytes->len += MAX(got, 0);
		*size += MAX(got, 0);
		taken = decoder ? decoder_feed(decoder, bytes->at, bytes->len) : 0;
		bytes->len -= taken;
		if (taken)
			memmove(bytes->at, bytes->at + taken, bytes->len);
	} while (got > 0 && *size <= PPROF_UNZIPPED_MAX);
	if (got > 0)
		result = fail(error, "it is over the limit of %zu MiB uncompressed (%s)",
			      PPROF_UNZIPPED_MAX / MIB, "record shorter profiles");
	else
		result = explain_end(file, error);
	gzclose(file);
	return result;
}

int pprof_unzip(const char *path, byte_vec *bytes, struct error *error)
{
	return unzip(path, bytes, NULL, &(size_t){ 0 }, error);
}

/* Of the @size bytes of the input, the decoder has not taken the last @left. */
static Pprof__Profile *finish(struct decoder *decoder, size_t size, size_t left,
			      struct error *error)
{
	Pprof__Profile *message = decoder_finish(decoder);

	if (message && message->n_sample_type && !left)
		return pprof_validate(message, error) ? NULL : message;
	if (decoder->over_budget)
		fail(error, "it is over the limit of %zu MiB in memory (record shorter profiles)",
		     DECODED_MAX / MIB);
	else
		fail(error, "it is %s (give a file from: pyroprof record -o FILE.pb.gz)",
		     size ? "not a pprof profile, or only part of one" : "empty");
	return NULL;
}

Pprof__Profile *pprof_decode(const byte_vec *bytes, struct arena *arena, struct error *error)
{
	struct decoder decoder = { .kept.arena = arena };
	size_t taken = decoder_feed(&decoder, bytes->at, bytes->len);

	return finish(&decoder, bytes->len, bytes->len - taken, error);
}

static Pprof__Profile *read_with(struct decoder decoder, const char *path, struct error *error)
{
	Pprof__Profile *message = NULL;
	byte_vec bytes = { 0 };
	struct error cause;
	size_t size = 0;

	if (unzip(path, &bytes, &decoder, &size, &cause))
		decoder_finish(&decoder);
	else
		message = finish(&decoder, size, bytes.len, &cause);
	vec_free(&bytes);
	if (!message)
		fail(error, "cannot read %s: %s", path, cause.text);
	return message;
}

Pprof__Profile *pprof_read(const char *path, struct arena *arena, struct error *error)
{
	return read_with((struct decoder){ .kept.arena = arena }, path, error);
}

Pprof__Profile *pprof_read_labels(const char *path, struct arena *arena, struct error *error)
{
	return read_with((struct decoder){ .kept.arena = arena, .without_stacks = true }, path,
			 error);
}
