// SPDX-License-Identifier: Apache-2.0
/* A stored profile is refused with a reason, or keeps its total on the way to each server. */
#include "fuzz.h"
#include "pprof/pprof.h"
#include "report/view.h"
#include "sink/batch.h"
#include "sink/otlp_encode.h"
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

static void convey(struct batch *batch)
{
	const struct sink_config sink = { .kind = &directory_sink, .max_depth = 8 };
	struct slice slice = { .batch = batch };
	struct profile *profile;
	uint64_t total = 0;

	vec_for_each(series, &batch->series) {
		byte_vec bytes = { 0 };

		slice = (struct slice){ .batch = batch, .first = slice.end, .end = (*series)->end };
		profile = slice_for_server(&slice, &sink, &(pair_list){ 0 });
		total += total_of(profile_message(profile));
		otlp_encode(&bytes, profile_message(profile), &(*series)->labels);
		vec_free(&bytes);
		profile_free(profile);
	}
	assert(total == total_of(batch->message));
	profile =
		slice_copy(&(struct slice){ .batch = batch, .end = slice.end }, &(pair_list){ 0 });
	show(profile_message(profile));
	profile_free(profile);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	char *name = fuzz_text(reader_of(data, size));
	struct batch batch = { 0 };
	struct error error = { "" };
	Pprof__Profile *message =
		pprof_decode(&(byte_vec){ (uint8_t *)data, size, size }, &batch.arena, &error);
	struct stored file;

	assert(message || *error.text);
	if (message) {
		batch_init(&batch, message);
		convey(&batch);
	}
	batch_uninit(&batch);
	assert(!store_read_name(name, &file) || file.type < TYPE_COUNT);
	free(name);
	return 0;
}
