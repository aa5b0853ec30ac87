// SPDX-License-Identifier: Apache-2.0
/*
 * history DIR COUNT FILE...: fills DIR with COUNT intervals of 15 s that end about now. They are
 * the daemon's FILEs in turn, with their times shifted.
 */
#include <inttypes.h>
#include <math.h>
#include <stdio.h>

#include "pprof/pprof.h"
#include "pprof/times.h"

#define INTERVAL_SECONDS 15
#define NUMBER_TAG 0x18 /* of a label's number */
#define LABEL_BYTES 8 /* as a varint, for any time label of this century */
#define LABEL_SECOND ((int64_t)TIME_RUN_LENGTH_MAX * (TIME_SHARE_MAX + 1))

/* Packing a profile anew for each copy would take ten times as long as patching its bytes. */
struct original {
	int64_t second;
	byte_vec bytes;
	VEC(size_t) labels; /* where each time label's number is */
};

static int64_t get_label(const uint8_t *bytes)
{
	int64_t label = 0;

	for (int i = 0; i < LABEL_BYTES; i++) {
		if ((bytes[i] >> 7) != (i < LABEL_BYTES - 1))
			return 0;
		label |= (int64_t)(bytes[i] & 0x7f) << 7 * i;
	}
	return label;
}

static void put_label(uint8_t *bytes, int64_t label)
{
	for (int i = 0; i < LABEL_BYTES; i++)
		bytes[i] = (label >> 7 * i & 0x7f) | (i < LABEL_BYTES - 1) << 7;
}

static struct original load(const char *path)
{
	static int64_t first_ns;
	struct original original = { 0 };
	struct arena arena = { 0 };
	Pprof__Profile *message;
	struct error error;

	message = pprof_read(path, &arena, &error);
	if (!message) {
		log_error("%s", error.text);
		exit(1);
	}
	/* Starts jitter, and one that fell into the next second would be shifted onto its neighbor.
	 */
	first_ns = first_ns ?: message->time_nanos;
	original.second = first_ns / (int64_t)NS_PER_SEC +
			  llround((double)(message->time_nanos - first_ns) / NS_PER_SEC);
	message->has_time_nanos = message->has_duration_nanos = false;
	bytes_pack(&original.bytes, &message->base);
	for (size_t at = 1; at + LABEL_BYTES <= original.bytes.len; at++) {
		int64_t offset = get_label(original.bytes.at + at) / LABEL_SECOND - original.second;

		if (original.bytes.at[at - 1] == NUMBER_TAG && offset >= -1 &&
		    offset <= INTERVAL_SECONDS + 1)
			vec_push(&original.labels, at);
	}
	arena_free(&arena);
	return original;
}

static void write_copy(struct original *original, const char *directory, long number, time_t second)
{
	Pprof__Profile time = PPROF__PROFILE__INIT;
	size_t size = original->bytes.len;
	byte_vec zipped = { 0 };
	char date[32], *path;
	FILE *file;

	vec_for_each(at, &original->labels) {
		uint8_t *bytes = original->bytes.at + *at;

		put_label(bytes, get_label(bytes) + (second - original->second) * LABEL_SECOND);
	}
	original->second = second;
	PPROF_SET(&time, time_nanos, second * NS_PER_SEC + 500 * NS_PER_MS);
	PPROF_SET(&time, duration_nanos, INTERVAL_SECONDS * NS_PER_SEC);
	bytes_pack(&original->bytes, &time.base);
	bytes_gzip(&zipped, &original->bytes);
	original->bytes.len = size;
	strftime(date, sizeof(date), "%Y%m%dT%H%M%S", gmtime(&second));
	path = xasprintf("%s/%010ld-%s.500Z-%d000ms.pb.gz", directory, number, date,
			 INTERVAL_SECONDS);
	file = fopen(path, "w");
	if (!file || !fwrite(zipped.at, zipped.len, 1, file) || fclose(file)) {
		log_error("cannot write %s: %m", path);
		exit(1);
	}
	free(path);
	vec_free(&zipped);
}

int main(int argc, char **argv)
{
	static VEC(struct original) originals;
	long count = argc > 3 ? atol(argv[2]) : 0;
	time_t first = time(NULL) - (count + 1) * INTERVAL_SECONDS;

	for (int i = 3; i < argc; i++)
		vec_push(&originals, load(argv[i]));
	for (long i = 0; originals.len && i < count; i++)
		write_copy(&originals.at[i % originals.len], argv[1], i + 1,
			   first + i * INTERVAL_SECONDS);
	return count > 0 ? 0 : 2;
}
