/* SPDX-License-Identifier: Apache-2.0 */
/* Collects and sanitises the labels that a program has set on its current request. Any thread. */
#pragma once

#include "binary/walker_output.h"
#include "lang/labels/process_context.h"

struct request_labels {
	const packed_pairs *base; /* the target's labels, which a program cannot override */
	packed_pairs series; /* each different set makes a series */
	packed_pairs ids; /* the trace and span ids, which make no series */
	size_t count;
	pair_list sorted; /* scratch */
};

void request_begin(struct request_labels *labels, const packed_pairs *base);
void request_add_result(struct request_labels *labels, const struct walker_result *walked,
			struct context *context);
void request_add_packed(struct request_labels *labels, struct reader packed);

/* Appends the series labels, as many as a server has room for. */
void request_append_series(struct request_labels *labels, packed_pairs *to);

void request_free(struct request_labels *labels);
