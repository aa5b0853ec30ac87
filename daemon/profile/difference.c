// SPDX-License-Identifier: Apache-2.0
#include "profile/difference.h"

#include "profile/import.h"
#include "profile/merge.h"
#include "profile/value.h"

#define SCALED_MAX 4e18

/* Returns the name that every process in @message has, or NULL. */
static const char *only_process(const Pprof__Profile *message)
{
	int64_t name = 0;

	for (size_t i = 0; i < message->n_sample; i++) {
		for (size_t j = 0; j < message->sample[i]->n_label; j++) {
			const Pprof__Label *label = message->sample[i]->label[j];

			if (strcmp(message->string_table[label->key], PROFILE_LABEL_PROCESS) != 0)
				continue;
			if (name && name != label->str)
				return NULL;
			name = label->str;
		}
	}
	return name ? message->string_table[name] : NULL;
}

/* Paths, addresses, lines and what was inlined all change between releases. Names stay. */
static void push_names(struct import *import, const Pprof__Location *location)
{
	const Pprof__Profile *from = import->from;
	struct profile_mapping mapping = { .limit = 1 };
	uint64_t id = 0;

	if (location->mapping_id) {
		const char *file =
			from->string_table[from->mapping[location->mapping_id - 1]->filename];

		mapping.file = starts_with(file, PROFILE_KERNEL_FILE) ? PROFILE_KERNEL_FILE : NULL;
		id = profile_add_mapping(import->to, &mapping);
	}
	for (size_t i = 0; i < location->n_line; i++) {
		const Pprof__Function *function =
			from->function[location->line[i]->function_id - 1];
		struct profile_line line = { .name = from->string_table[function->name] };

		vec_push(&import->stack, profile_add_location(import->to, id, 0, &line, 1));
	}
}

static bool has_process(const struct import *import)
{
	vec_for_each(label, &import->labels) {
		if (!strcmp(label->key, PROFILE_LABEL_PROCESS))
			return true;
	}
	return false;
}

/* A negative @scale marks the base. Rounding the running sums keeps the totals. */
static void add_side(struct import *import, long double scale, const char *process)
{
	const Pprof__Profile *from = import->from;
	long double *carried = xzalloc(from->n_sample_type * sizeof(*carried));
	int64_t *values = xzalloc(from->n_sample_type * sizeof(*values));
	bool *levels = xzalloc(from->n_sample_type * sizeof(*levels));

	for (size_t j = 0; j < from->n_sample_type; j++)
		levels[j] = profile_is_level(from, j);
	for (size_t i = 0; i < from->n_sample; i++) {
		const Pprof__Sample *sample = from->sample[i];

		import->stack.len = 0;
		for (size_t j = 0; j < sample->n_location_id; j++)
			push_names(import, from->location[sample->location_id[j] - 1]);
		import_labels(import, sample);
		import_set_label(import, PROFILE_LABEL_BASE, scale < 0 ? "true" : NULL);
		if (process && has_process(import))
			import_set_label(import, PROFILE_LABEL_PROCESS, process);
		for (size_t j = 0; j < from->n_sample_type; j++) {
			/* What is in use does not grow with the time that it was watched for. */
			long double factor = !levels[j] ? scale : scale < 0 ? -1 : 1;

			carried[j] += factor * (long double)MAX(sample->value[j], 0);
			values[j] = (int64_t)(carried[j] + (scale < 0 ? -0.499L : 0.499L));
			carried[j] -= (long double)values[j];
		}
		import_add(import, values);
	}
	free(carried);
	free(values);
	free(levels);
	import_uninit(import);
}

static long double sum_of_values(const Pprof__Profile *message)
{
	long double sum = 0;

	for (size_t i = 0; i < message->n_sample; i++) {
		for (size_t j = 0; j < message->n_sample_type; j++)
			sum += (long double)MAX(message->sample[i]->value[j], 0);
	}
	return sum;
}

static void explain_scale(struct profile *result, const Pprof__Profile *base, long double scale)
{
	char duration[VALUE_TEXT_SIZE];
	char *text = xasprintf("compared with a base of %s, scaled by %.3Lg",
			       value_format(base->duration_nanos, "nanoseconds", duration), scale);

	profile_add_comment(result, text);
	free(text);
}

struct profile *profile_difference(struct profile *after, struct profile *base, struct error *error)
{
	const Pprof__Profile *new = profile_message(after), *old = profile_message(base);
	bool timed = new->duration_nanos && old->duration_nanos;
	long double scale = timed ? (long double)new->duration_nanos / old->duration_nanos : 1;
	struct profile *result;
	struct import import;
	struct error cause;

	if (merge_check_types(new, old, &cause) ||
	    (sum_of_values(old) * scale + sum_of_values(new) > SCALED_MAX &&
	     fail(&cause, "its scaled values overflow 64 bits"))) {
		fail(error, "cannot compare with the base: %s", cause.text);
		return NULL;
	}
	result = profile_new();
	import_init(&import, result, new);
	import_header(&import);
	add_side(&import, 1, NULL);
	/* Two releases of one program may have two names. */
	import_init(&import, result, old);
	add_side(&import, -scale, only_process(old) ? only_process(new) : NULL);
	if (timed)
		explain_scale(result, old, scale);
	else
		log_warning("a profile has no duration, so the base is not scaled");
	return result;
}
