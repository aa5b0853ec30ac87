/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Adds up a view into a ranked table, of functions or of labels' values, which top_text.c and
 * top_json.c then write. It belongs to the view's thread.
 */
#pragma once

#include "base/interner.h"
#include "report/noise.h"
#include "report/view.h"

#define TOP_DEFAULT_ROWS 20

/* The largest part of a row's self value or, in a difference, of its change. */
struct top_part {
	const char *name; /* NULL if there is none */
	int64_t value;
};

enum top_part_kind {
	PART_FUNCTION, /* in a row of labels, the function that its stacks are attributed to */
	PART_CALLEE, /* what a function called, if that is not the application's code */
	PART_CAUSE,
	PART_HEAP,
	PART_KINDS,
};

struct top_row {
	struct view_frame frame; /* zeroed in a row of labels */
	uint32_t line;
	const char **labels; /* a value, or NULL, for each key; NULL in a row of a function */
	struct tally self, total;
	struct top_part parts[PART_KINDS];
	double noise; /* the largest change in @self that chance explains */

	/* Private. */
	const Pprof__Sample *counted; /* the last added to @total, so recursion counts once */
	double in_whole_stacks;
	int64_t busy;
	bool is_caller, is_urgent;
};

struct top {
	VEC(struct top_row) rows;
	const char *const *keys;
	size_t key_count; /* 0 for a table of functions */
	struct tally total;
	struct noise noise;
	bool has_noise;
	bool is_reordered; /* rows of busy threads come before larger ones that may be idle */

	/* Private. */
	struct view *view;
	struct arena arena;
	struct interner row_index, part_index;
	VEC(int64_t) part_values;
	double whole_stacks;
};

void top_of_functions(struct top *top, struct view *view);

/* Borrows @keys. With @functions, each row has its PART_FUNCTION. */
void top_of_labels(struct top *top, struct view *view, const char *const *keys, size_t key_count,
		   bool functions);

/* Makes the table that the view's options ask for. For a list of labels, it has only the total. */
void top_of_view(struct top *top, struct view *view);

/* With --lines, logs why some of the first @count rows have no line. */
void top_explain_lines(const struct top *top, size_t count);

void top_free(struct top *top);

/* Sets @keys to those of the labels in @message, sorted, each once. */
void top_label_keys(const Pprof__Profile *message, text_list *keys);

/* The mapped file of a row's function; "" if unknown. */
const char *top_file(const struct top_row *row);

/* Returns the name of a part that is at least half of its row, or NULL. Mere noise has none. */
const char *top_main_part(const struct top_row *row, enum top_part_kind kind);

static inline bool top_exceeds_noise(const struct top_row *row)
{
	return (double)llabs(tally_change(&row->self)) > row->noise;
}
