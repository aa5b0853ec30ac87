// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/inflater.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>
#ifdef WITH_ISAL
#include <isa-l/igzip_lib.h>
#else
#include <zlib.h>
#endif

#define STEP (256 * KIB)
#define POPULATE_WRITE 23 /* MADV_POPULATE_WRITE, from Linux 5.14 */

struct inflater {
#ifdef WITH_ISAL
	struct inflate_state stream;
#else
	z_stream stream;
#endif
	bool ended; /* with the right checksum */
	uint8_t *bytes;
	size_t size, done;
};

#ifdef WITH_ISAL

static void stream_begin(struct inflater *inflater)
{
	isal_inflate_init(&inflater->stream);
	inflater->stream.crc_flag = ISAL_ZLIB;
}

static bool stream_run(struct inflater *inflater)
{
	bool sound = isal_inflate(&inflater->stream) == ISAL_DECOMP_OK;

	inflater->ended = sound && inflater->stream.block_state == ISAL_BLOCK_FINISH;
	return sound;
}

static void stream_end(struct inflater *inflater)
{
	(void)inflater;
}

#else

static void stream_begin(struct inflater *inflater)
{
	inflateInit(&inflater->stream);
}

static bool stream_run(struct inflater *inflater)
{
	int result = inflate(&inflater->stream, Z_NO_FLUSH);

	inflater->ended = result == Z_STREAM_END;
	return result == Z_OK || inflater->ended;
}

static void stream_end(struct inflater *inflater)
{
	inflateEnd(&inflater->stream);
}

#endif

struct inflater *inflater_new(struct reader packed, uint64_t size)
{
	void *bytes = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct inflater *inflater;

	if (bytes == MAP_FAILED)
		return NULL;
	inflater = xzalloc(sizeof(*inflater));
	inflater->bytes = bytes;
	inflater->size = size;
	stream_begin(inflater);
	inflater->stream.next_in = (uint8_t *)packed.at;
	inflater->stream.avail_in = MIN(packed.left, UINT32_MAX);
	return inflater;
}

struct reader inflater_bytes(const struct inflater *inflater)
{
	return reader_of(inflater->bytes, inflater->size);
}

static bool take(struct inflater *inflater, uint8_t *to, size_t size)
{
	inflater->stream.next_out = to;
	inflater->stream.avail_out = size;
	inflater->done += size;
	return stream_run(inflater) && !inflater->stream.avail_out;
}

/* The checksum follows the last byte, and may have yet to be read. */
static bool finish(struct inflater *inflater)
{
	uint8_t excess;

	inflater->stream.next_out = &excess;
	inflater->stream.avail_out = sizeof(excess);
	return inflater->ended ||
	       (stream_run(inflater) && inflater->ended && inflater->stream.avail_out);
}

bool inflater_fill(struct inflater *inflater, uint64_t start, uint64_t end)
{
	static uint8_t skipped[STEP];

	end = MIN(end, inflater->size);
	while (inflater->done < MIN(start, end)) {
		if (!take(inflater, skipped, MIN(MIN(start, end) - inflater->done, STEP)))
			return false;
	}
	while (inflater->done < end) {
		size_t size = MIN(end - inflater->done, STEP),
		       lead = inflater->done % getpagesize();
		uint8_t *to = inflater->bytes + inflater->done;

		/* One call costs far less than a fault for each page. */
		madvise(to - lead, lead + size, POPULATE_WRITE);
		if (!take(inflater, to, size))
			return false;
	}
	return inflater->done < inflater->size || finish(inflater);
}

void inflater_free(struct inflater *inflater)
{
	if (!inflater)
		return;
	stream_end(inflater);
	munmap(inflater->bytes, inflater->size);
	free(inflater);
}
