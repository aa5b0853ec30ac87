/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Chooses samples by their labels and their functions, as --label, --focus and --ignore do. Any
 * number of threads may apply a finished filter, each with a pass of its own.
 */
#pragma once

#include "base/vec.h"
#include "pprof/pprof.pb-c.h"
#include "target/pattern.h"

struct label_filter {
	char *key, *value;
	struct pattern *pattern; /* of @value; NULL if that is plain text */
	bool negated;
};

typedef VEC(struct pattern *) pattern_list;

/* A zeroed one keeps every sample. */
struct filter {
	VEC(struct label_filter) labels;
	pattern_list focus, ignore;
	VEC(char *) searches; /* those two as given: a flag, its regex, and so on */
};

/*
 * Takes KEY=VALUE, KEY!=VALUE, KEY~REGEX or KEY!~REGEX. The first operator ends the key, so a value
 * may hold anything. A regex must match the whole value, which is "" if the label is missing. A
 * sample must pass every negated filter, and one of the others for each key.
 */
int filter_add_label(struct filter *filter, const char *text, struct error *error);

/*
 * These take a regex that may match any part of a function's name. A stack must have a function
 * that one focus matches, if there is any focus, and none that is ignored.
 */
int filter_add_focus(struct filter *filter, const char *regex, struct error *error);
int filter_add_ignore(struct filter *filter, const char *regex, struct error *error);

static inline bool filter_has_functions(const struct filter *filter)
{
	return filter->focus.len || filter->ignore.len;
}

void filter_free(struct filter *filter);

/* A filter at work on one message. It matches each text once. */
struct filter_pass {
	const struct filter *filter;
	const Pprof__Profile *message;
	text_list keys; /* of the label filters, with short forms resolved for @message */
	uint8_t *functions; /* what matched, by function index */
	uint8_t *values; /* likewise, by label filter and string index */
};

/* @filter may be NULL. @message is validated, or comes from profile_message(). */
void filter_begin(struct filter_pass *pass, const struct filter *filter,
		  const Pprof__Profile *message);
void filter_end(struct filter_pass *pass);

bool filter_keeps_labels(struct filter_pass *pass, const Pprof__Sample *sample);
bool filter_keeps_stack(struct filter_pass *pass, const Pprof__Sample *sample);

static inline bool filter_keeps(struct filter_pass *pass, const Pprof__Sample *sample)
{
	return filter_keeps_labels(pass, sample) && filter_keeps_stack(pass, sample);
}
