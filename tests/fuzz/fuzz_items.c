// SPDX-License-Identifier: Apache-2.0
/*
 * What a walker copied of an interpreter: frames, names, line tables and labels. Every frame has a
 * function, and every label is valid text. The input starts with a language and its version.
 */
#include <unistr.h>

#include "fuzz.h"
#include "runtime/request.h"
#include "runtime/weave.h"
#include "target/relabel.h"

static void check_labels(const struct finding *finding)
{
	struct request_labels labels = { 0 };
	packed_pairs all = { 0 };
	pair_list pairs = { 0 };

	request_begin(&labels, &(packed_pairs){ 0 });
	request_add_finding(&labels, finding, &(struct context){ 0 });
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
	struct image image = { .info.runtime.evaluator[0].size = 1 };
	struct binary binary = { 0 };
	const struct edition edition = { &binary, .image = &image };
	struct functions functions = { .scan_budget = MIB };
	struct finding finding = { .edition = &edition };
	frame_list frames = { 0 };
	struct loom loom = { 0 };
	enum walk_end end = (enum walk_end[]){ END_COPY, END_ROOT, END_NO_STACK }[size % 3];

	image.info.runtime.language = reader_u32(&input);
	image.info.runtime.version = reader_u32(&input);
	finding.items = input;
	for (size_t i = 0; i < size % 7; i++)
		vec_push(&frames, { &edition, i % 2 });
	functions_learn(&functions, &finding);
	end = weave(&loom, &functions, &finding,
		    &(struct walk){ .sample = &(struct sample){ 0 }, .frames = &frames }, end);
	assert(end != END_NO_STACK || !loom.scripted.len);
	vec_for_each(frame, &frames)
		assert(frame->edition == &edition ||
		       strlen(frame->edition->script->name) < 16 * KIB);
	check_labels(&finding);
	functions_sweep(&functions, UINT64_MAX);
	loom_free(&loom);
	vec_free(&frames);
	return 0;
}
