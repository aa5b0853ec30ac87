/* SPDX-License-Identifier: Apache-2.0 */
/*
 * One side of a report: what is reported, or the base that it is compared with. Finds its files,
 * and adds them up. The main thread.
 */
#pragma once

#include "report/inputs.h"

/* The caller sets the first group of fields, and zeroes the rest. */
struct side {
	text_list paths;
	struct time_range range;
	bool is_base;

	struct inputs inputs;
	struct table file_ids; /* the struct file_inode of each input */
	struct merge merge; /* holds the sum */
};

int side_find_files(struct side *side, enum profile_type type, struct error *error);

/*
 * Adds up the samples that pass the filter in side.merge. Each second of a file that @other has
 * found too goes to just one of the two, so that no time is on both sides.
 */
int side_sum(struct side *side, const struct side *other, enum profile_type type, uint64_t now_ns,
	     struct error *error);

/* These say why no file, or no sample, was taken. The first returns -1. */
int side_explain_empty(const struct side *side, enum profile_type type, struct error *error);
void side_explain_filter(const struct filter *filter);

void side_free(struct side *side);
