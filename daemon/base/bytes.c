// SPDX-License-Identifier: Apache-2.0
#include "base/bytes.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>
#include <zlib.h>

#define CHUNK_SIZE (16 * KIB)
#define GZIP_WINDOW_BITS (MAX_WBITS + 16)
#define DEFLATE_MEMORY_LEVEL 8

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

struct zipper {
	ProtobufCBuffer base;
	z_stream stream;
	byte_vec *out, pending;
};

/* With memory assured, zlib has no way to fail. */
static void zipper_init(struct zipper *zipper, byte_vec *out)
{
	*zipper = (struct zipper){ .stream.zalloc = zlib_alloc, .out = out };
	deflateInit2(&zipper->stream, Z_BEST_SPEED, Z_DEFLATED, GZIP_WINDOW_BITS,
		     DEFLATE_MEMORY_LEVEL, Z_DEFAULT_STRATEGY);
}

static void zipper_feed(struct zipper *zipper, const byte_vec *bytes, int flush)
{
	z_stream *stream = &zipper->stream;

	stream->next_in = bytes->at;
	stream->avail_in = bytes->len;
	do {
		vec_reserve(zipper->out, CHUNK_SIZE);
		stream->next_out = zipper->out->at + zipper->out->len;
		stream->avail_out = CHUNK_SIZE;
		deflate(stream, flush);
		zipper->out->len += CHUNK_SIZE - stream->avail_out;
	} while (!stream->avail_out);
	if (flush == Z_FINISH)
		deflateEnd(stream);
}

void bytes_gzip(byte_vec *out, const byte_vec *bytes)
{
	struct zipper zipper;

	zipper_init(&zipper, out);
	zipper_feed(&zipper, bytes, Z_FINISH);
}

/* protobuf-c gives a few bytes at a time. */
static void zipper_append(ProtobufCBuffer *buffer, size_t size, const uint8_t *bytes)
{
	struct zipper *zipper = (struct zipper *)buffer;

	vec_append(&zipper->pending, bytes, size);
	if (zipper->pending.len >= CHUNK_SIZE) {
		zipper_feed(zipper, &zipper->pending, Z_NO_FLUSH);
		zipper->pending.len = 0;
	}
}

size_t bytes_pack_gzip(byte_vec *out, const ProtobufCMessage *message)
{
	struct zipper zipper;
	size_t size;

	zipper_init(&zipper, out);
	zipper.base.append = zipper_append;
	size = protobuf_c_message_pack_to_buffer(message, &zipper.base);
	zipper_feed(&zipper, &zipper.pending, Z_FINISH);
	vec_free(&zipper.pending);
	return size;
}

void bytes_gunzip(byte_vec *out, const uint8_t *bytes, size_t size, size_t limit)
{
	z_stream stream = { .next_in = (uint8_t *)bytes, .avail_in = size, .zalloc = zlib_alloc };

	vec_reserve(out, limit);
	stream.next_out = out->at + out->len;
	stream.avail_out = limit;
	inflateInit2(&stream, GZIP_WINDOW_BITS);
	inflate(&stream, Z_FINISH);
	out->len += stream.total_out;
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
