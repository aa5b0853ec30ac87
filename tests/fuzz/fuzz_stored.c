// SPDX-License-Identifier: Apache-2.0
/* A stored profile is refused with a reason, or keeps its total on the way to each server. */
#include "fuzz.h"
#include "pprof/pprof.h"
#include "report/view.h"
#include "sink/otlp_encode.h"
#include "sink/slice_profile.h"
#include "store/store.h"
#include "sink/kind.h"

static uint64_t total_of(const Pprof__Profile *message)
{
	uint64_t total = 0;

	for (size_t i = 0; i < message->n_sample; i++)
		total += (uint64_t)message->sample[i]->value[0];
	return total;
}

static void show(const Pprof__Profile *message)
{
	static FILE *nowhere;
	struct error error;
	struct view view;

	nowhere = nowhere ?: fopen("/dev/null", "we");
	view_init(&view, message, 0, &(struct view_options){ .title = "", .threads = true });
	top_write(nowhere, &view);
	folded_write(nowhere, &view, &error);
	flamegraph_write(nowhere, &view, &error);
	view_uninit(&view);
}

/* Returns the profile as a reader would see it. */
static const Pprof__Profile *read_back(struct slice_profile *profile, struct arena *arena)
{
	const Pprof__Profile *message;
	byte_vec bytes = { 0 };
	struct error error;

	compact_pack(&bytes, &profile->compact);
	message = pprof_decode(&bytes, arena, &error);
	assert(message);
	slice_profile_free(profile);
	vec_free(&bytes);
	return message;
}

static void convey(const Pprof__Profile *message, struct arena *arena)
{
	const struct sink_config sink = { .kind = &directory_sink,
					  .max_samples = 100,
					  .max_request_size = MIB,
					  .max_depth = 8,
					  .series_per_request = 3 };
	struct batch *batch = batch_import(message, true);
	struct slice slice = { .batch = batch };
	uint64_t total = 0;

	while (slice.end < batch->sample_count) {
		byte_vec bytes = { 0 };

		slice.first = slice.end;
		slice.end = batch->sample_count;
		slice_cut(&slice, &sink, 100, false);
		total += total_of(
			read_back(slice_for_server(&slice, &sink, &(pair_list){ 0 }), arena));
		otlp_encode(&bytes, &slice, &sink);
		vec_free(&bytes);
	}
	assert(total == total_of(message));
	slice.first = 0;
	show(read_back(slice_copy(&slice, &(pair_list){ 0 }, NULL), arena));
	batch_release(batch);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *name = fuzz_text(reader_of(data, size));
	struct arena arena = { 0 };
	struct error error = { "" };
	Pprof__Profile *message =
		pprof_decode(&(byte_vec){ (uint8_t *)data, size, size }, &arena, &error);
	struct stored file;

	assert(message || *error.text);
	if (message)
		convey(message, &arena);
	arena_free(&arena);
	assert(!store_read_name(name, &file) || file.type < TYPE_COUNT);
	free(name);
	return 0;
}
