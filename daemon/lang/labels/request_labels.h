/* SPDX-License-Identifier: Apache-2.0 */
/* The labels that a program has put on what it is doing, made fit for a server. Any thread. */
#pragma once

#include "binary/walker_output.h"
#include "lang/labels/process_context.h"

struct request_labels {
	const packed_pairs *base; /* the target's, which no program can replace */
	packed_pairs series; /* each different set makes a series */
	packed_pairs ids; /* of the trace and the span, which do not */
	size_t count;
	pair_list sorted; /* scratch */
};

void request_begin(struct request_labels *labels, const packed_pairs *base);
void request_add_result(struct request_labels *labels, const struct walker_result *walked,
			struct context *context);
void request_add_packed(struct request_labels *labels, struct reader packed);

/* As many as a server has room for. */
void request_append_series(struct request_labels *labels, packed_pairs *to);

void request_free(struct request_labels *labels);
