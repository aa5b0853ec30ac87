// SPDX-License-Identifier: Apache-2.0
#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>
#ifdef WITH_ISAL
#include <isa-l/igzip_lib.h>
#endif

#define CHUNK_SIZE (16 * KIB)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define DEFLATE_MEMORY_LEVEL 8
#define LAZY_MATCHING_LEVEL 4

void bytes_pack(byte_vec *out, const ProtobufCMessage *message)
{
	vec_reserve(out, protobuf_c_message_get_packed_size(message));
	out->len += protobuf_c_message_pack(message, out->at + out->len);
}

static void *zlib_alloc(void *context, uInt count, uInt size)
{
	(void)context;
	return xreallocarray(NULL, count, size);
}

/* zlib cannot fail here, because zlib_alloc() never returns NULL. */
static void zlib_gzip(byte_vec *out, const byte_vec *bytes, int level)
{
	z_stream stream = { .next_in = bytes->at, .avail_in = bytes->len, .zalloc = zlib_alloc };

	deflateInit2(&stream, level, Z_DEFLATED, GZIP_WINDOW_BITS, DEFLATE_MEMORY_LEVEL,
		     Z_DEFAULT_STRATEGY);
	do {
		vec_reserve(out, CHUNK_SIZE);
		stream.next_out = out->at + out->len;
		stream.avail_out = CHUNK_SIZE;
		deflate(&stream, Z_FINISH);
		out->len += CHUNK_SIZE - stream.avail_out;
	} while (!stream.avail_out);
	deflateEnd(&stream);
}

void bytes_gzip_smaller(byte_vec *out, const byte_vec *bytes)
{
	zlib_gzip(out, bytes, LAZY_MATCHING_LEVEL);
}

#ifdef WITH_ISAL
/* ISA-L takes a quarter of zlib's time. It cannot fail here, because it is given more room. */
void bytes_gzip(byte_vec *out, const byte_vec *bytes)
{
	struct isal_zstream *stream =
		xreallocarray(NULL, 1, sizeof(*stream) + ISAL_DEF_LVL2_DEFAULT);

	isal_deflate_init(stream);
	stream->level = 2;
	stream->level_buf = (uint8_t *)(stream + 1);
	stream->level_buf_size = ISAL_DEF_LVL2_DEFAULT;
	stream->gzip_flag = IGZIP_GZIP;
	stream->next_in = bytes->at;
	stream->avail_in = bytes->len;
	stream->end_of_stream = true;
	do {
		vec_reserve(out, CHUNK_SIZE);
		stream->next_out = out->at + out->len;
		stream->avail_out = MIN(out->cap - out->len, UINT32_MAX);
		isal_deflate(stream);
		out->len = stream->next_out - out->at;
	} while (stream->internal_state.state != ZSTATE_END);
	free(stream);
}
#else
void bytes_gzip(byte_vec *out, const byte_vec *bytes)
{
	zlib_gzip(out, bytes, Z_BEST_SPEED);
}
#endif

size_t bytes_pack_gzip(byte_vec *out, const ProtobufCMessage *message)
{
	byte_vec packed = { 0 };
	size_t size;

	bytes_pack(&packed, message);
	bytes_gzip(out, &packed);
	size = packed.len;
	vec_free(&packed);
	return size;
}

void bytes_gunzip(byte_vec *out, const uint8_t *bytes, size_t size, size_t limit)
{
	z_stream stream = { .next_in = (uint8_t *)bytes, .avail_in = size, .zalloc = zlib_alloc };

	vec_reserve(out, limit);
	stream.next_out = out->at + out->len;
	stream.avail_out = limit;
	inflateInit2(&stream, GZIP_WINDOW_BITS);
	while (inflate(&stream, Z_FINISH) == Z_STREAM_END && stream.avail_in)
		inflateReset(&stream);
	out->len += limit - stream.avail_out;
	inflateEnd(&stream);
}

int bytes_read_fd(byte_vec *out, int fd, size_t limit, struct error *error)
{
	ssize_t got;

	do {
		vec_reserve(out, CHUNK_SIZE + 1);
		got = TEMP_FAILURE_RETRY(read(fd, out->at + out->len, CHUNK_SIZE));
		out->len += MAX(got, 0);
	} while (got > 0 && out->len <= limit);
	out->at[out->len] = '\0';
	if (got > 0)
		return fail(error, "it is over the limit of %zu KiB", limit / KIB);
	return got ? fail(error, "%m") : 0;
}

int bytes_read(byte_vec *out, const char *path, size_t limit, struct error *error)
{
	int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOCTTY);
	int result = fd < 0 ? fail(error, "%m (check the path and its permissions)")
			    : bytes_read_fd(out, fd, limit, error);

	close_fd(&fd);
	return result;
}

int bytes_read_at(byte_vec *out, int fd, uint64_t offset, size_t size)
{
	vec_reserve(out, size);
	if (pread(fd, out->at + out->len, size, (off_t)offset) != (ssize_t)size)
		return -1;
	out->len += size;
	return 0;
}
