// SPDX-License-Identifier: Apache-2.0
/*
 * What a walker copied of an interpreter: frames, names, line tables and labels. Every frame has a
 * function, and every label is valid text. The input starts with a language and its version.
 */
#include <unistr.h>

#include "fuzz.h"
#include "lang/labels/request_labels.h"
#include "lang/merge_frames.h"
#include "target/relabel.h"

static void check_labels(const struct walker_result *walked)
{
	struct request_labels labels = { 0 };
	packed_pairs all = { 0 };
	pair_list pairs = { 0 };

	request_begin(&labels, &(packed_pairs){ 0 });
	request_add_result(&labels, walked, &(struct context){ 0 });
	request_append_series(&labels, &all);
	pairs_unpack(&pairs, &all);
	vec_for_each(pair, &pairs) {
		assert(label_name_is_valid(pair->name) && !starts_with(pair->name, "__"));
		assert(!u8_check((const uint8_t *)pair->value, strlen(pair->value)));
	}
	vec_free(&pairs);
	vec_free(&all);
	request_free(&labels);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
	struct reader input = reader_of(data, size);
	struct file_tables tables = { .info.runtime.evaluator[0].size = 1 };
	struct binary binary = { 0 };
	const struct file_version file_version = { &binary, .tables = &tables };
	struct functions functions = { .scan_budget = MIB };
	struct walker_result walked = { .version = &file_version };
	frame_list frames = { 0 };
	struct merge_scratch scratch = { 0 };
	enum walk_end end = (enum walk_end[]){ END_COPY, END_ROOT, END_NO_STACK }[size % 3];

	tables.info.runtime.language = reader_u32(&input);
	tables.info.runtime.version = reader_u32(&input);
	walked.items = input;
	for (size_t i = 0; i < size % 7; i++)
		vec_push(&frames, { &file_version, i % 2 });
	functions_learn(&functions, &walked);
	end = merge_frames(&scratch, &functions, &walked,
			   &(struct walk){ .sample = &(struct sample){ 0 }, .frames = &frames },
			   end);
	assert(end != END_NO_STACK || !scratch.interpreted.frames.len);
	vec_for_each(frame, &frames)
		assert(frame->version == &file_version ||
		       strlen(frame->version->script->name) < 16 * KIB);
	check_labels(&walked);
	functions_sweep(&functions, UINT64_MAX);
	merge_scratch_free(&scratch);
	vec_free(&frames);
	return 0;
}
