// SPDX-License-Identifier: Apache-2.0
#include "report/difference.h"

#include <math.h>
#include <stdio.h>

#include "base/table.h"
#include "pprof/import.h"
#include "pprof/value.h"
#include "report/noise.h"
#include "report/roles.h"

#define SCALED_MAX 4e18

const char *const normalize_names[] = { "auto", "none", "time", "total", NULL };

/* Releases may differ in name, so if each side has one value of these labels, the two match. */
static const char *const matched_labels[] = { PROFILE_LABEL_PROCESS, PROFILE_LABEL_SERVICE };

typedef VEC(uint64_t) id_list;

/* Where the functions of one name and role are. Both sides get it, so that they still match. */
struct home {
	const Pprof__Profile *side; /* the last that had such a function */
	const char *file, *source; /* on the first side that had one */
	const char *side_file, *side_source;
	bool is_ambiguous; /* one side has the name in several files */
};

struct homes {
	struct table by_name;
	struct arena arena;
};

struct comparison {
	struct homes *homes;
	const struct merge *after, *base;
	const Pprof__Profile *new, *old;
	enum normalize normalize; /* stays auto only for sides with different numbers of runs */
	long double *scales; /* of the base, for each sample type */
	const char *names[ARRAY_SIZE(matched_labels)]; /* for the base's matched_labels; or NULL */
};

/* Returns the one value that the label @key has in @message, or NULL. */
static const char *only_value(const Pprof__Profile *message, const char *key)
{
	int64_t name = 0;

	for (size_t i = 0; i < message->n_sample; i++) {
		for (size_t j = 0; j < message->sample[i]->n_label; j++) {
			const Pprof__Label *label = message->sample[i]->label[j];

			if (strcmp(message->string_table[label->key], key) != 0 ||
			    !strcmp(message->string_table[label->str], PROFILE_NO_SERVICE))
				continue;
			if (name && name != label->str)
				return NULL;
			name = label->str;
		}
	}
	return name ? message->string_table[name] : NULL;
}

/* Returns the home of a function of @from, which is in the mapped file @file. */
static struct home *find_home(struct homes *homes, const Pprof__Profile *from,
			      const Pprof__Function *function, const char *file)
{
	const char *name = from->string_table[function->name];
	const char *source = role_is_language(file) ? from->string_table[function->filename] : "";
	char *key = xasprintf("%d %s", role_of(name, file, source), name);
	struct home *home = table_get(&homes->by_name, key, strlen(key));

	if (!home) {
		home = arena_alloc(&homes->arena, sizeof(*home));
		*home = (struct home){ .file = file, .source = source };
		table_put(&homes->by_name, arena_text(&homes->arena, key), strlen(key), home);
	}
	free(key);
	if (home->side != from) {
		home->side = from;
		home->side_file = basename(file);
		home->side_source = basename(source);
	}
	home->is_ambiguous |= strcmp(home->side_file, basename(file)) != 0 ||
			      strcmp(home->side_source, basename(source)) != 0;
	return home;
}

static void add_homes(struct homes *homes, const Pprof__Profile *from)
{
	for (size_t i = 0; i < from->n_location; i++) {
		const Pprof__Location *location = from->location[i];

		for (size_t j = 0; location->mapping_id && j < location->n_line; j++)
			find_home(homes, from, from->function[location->line[j]->function_id - 1],
				  from->string_table[from->mapping[location->mapping_id - 1]
							     ->filename]);
	}
}

/*
 * Matches by the function's name, since paths, addresses, lines and inlining change between
 * releases. For a name in several files, the mapping says only whose code it is.
 */
static uint64_t add_name(struct import *import, const Pprof__Location *location, size_t index,
			 const struct comparison *comparison)
{
	const Pprof__Profile *from = import->from;
	const Pprof__Function *function = from->function[location->line[index]->function_id - 1];
	const char *source = from->string_table[function->filename];
	struct profile_line line = { .name = from->string_table[function->name] };
	struct profile_mapping mapping = { .limit = 1 };
	uint64_t id = location->mapping_id;

	if (id) {
		const char *file = from->string_table[from->mapping[id - 1]->filename];
		const struct home *home = find_home(comparison->homes, from, function, file);

		if (home->is_ambiguous) {
			mapping.file = role_file(role_of(line.name, file, source));
		} else {
			mapping.file = home->file;
			line.file = home->source;
		}
		id = profile_add_mapping(import->to, &mapping);
	}
	if (comparison->after->with_lines) {
		line.file = line.file && *line.file ? line.file : basename(source);
		line.line = location->line[index]->line;
	}
	return profile_add_location(import->to, id, 0, &line, 1);
}

/* import.location_ids has, counted from 1, where each location's frames begin in @names. */
static void push_names(struct import *import, const Pprof__Location *location, id_list *names,
		       const struct comparison *comparison)
{
	uint64_t *first = &import->location_ids[location->id];

	if (!*first) {
		*first = names->len + 1;
		for (size_t i = 0; i < location->n_line; i++)
			vec_push(names, add_name(import, location, i, comparison));
	}
	if (names->len)
		vec_append(&import->stack, names->at + *first - 1, location->n_line);
}

static void rename_labels(struct import *import, const struct comparison *comparison)
{
	vec_for_each(label, &import->labels) {
		for (size_t i = 0; i < ARRAY_SIZE(matched_labels); i++) {
			if (comparison->names[i] && !strcmp(label->key, matched_labels[i]) &&
			    strcmp(label->text ?: "", PROFILE_NO_SERVICE) != 0)
				label->text = comparison->names[i];
		}
	}
}

/* Scaled values carry their rounding errors forward, which keeps the totals. */
static void add_side(struct import *import, const struct comparison *comparison, bool is_base)
{
	const Pprof__Profile *from = import->from;
	long double *carried = xzalloc(from->n_sample_type * sizeof(*carried));
	int64_t *values = xzalloc(from->n_sample_type * sizeof(*values));
	id_list names = { 0 };

	for (size_t i = 0; i < from->n_sample; i++) {
		const Pprof__Sample *sample = from->sample[i];

		import->stack.len = 0;
		for (size_t j = 0; j < sample->n_location_id; j++)
			push_names(import, from->location[sample->location_id[j] - 1], &names,
				   comparison);
		import_labels(import, sample);
		import_set_label(import, PROFILE_LABEL_BASE, is_base ? "true" : NULL);
		if (is_base)
			rename_labels(import, comparison);
		for (size_t j = 0; j < from->n_sample_type; j++) {
			long double factor = is_base ? -comparison->scales[j] : 1;

			carried[j] += factor * (long double)MAX(sample->value[j], 0);
			values[j] = (int64_t)(carried[j] + (is_base ? -0.499L : 0.499L));
			carried[j] -= (long double)values[j];
		}
		import_add(import, values);
	}
	free(carried);
	free(values);
	vec_free(&names);
	import_uninit(import);
}

static long double column_total(const Pprof__Profile *message, size_t column)
{
	long double sum = 0;

	for (size_t i = 0; i < message->n_sample; i++)
		sum += (long double)MAX(message->sample[i]->value[column], 0);
	return sum;
}

static bool has_durations(const struct comparison *comparison)
{
	return comparison->new->duration_nanos && comparison->old->duration_nanos;
}

/* A side with no mark is assumed to be whole runs if the other side is known to be. */
static uint64_t runs_of(const struct merge *side, const struct merge *other)
{
	if (side->coverage.assumed && !other->coverage.assumed && other->coverage.runs)
		return side->coverage.runs ?: side->files;
	return side->coverage.runs;
}

static enum normalize choose(const struct comparison *comparison)
{
	uint64_t new_runs = runs_of(comparison->after, comparison->base);
	uint64_t old_runs = runs_of(comparison->base, comparison->after);

	if (new_runs && old_runs)
		return new_runs == old_runs ? NORMALIZE_NONE : NORMALIZE_AUTO;
	return has_durations(comparison) ? NORMALIZE_TIME : NORMALIZE_NONE;
}

static long double scale_of(const struct comparison *comparison, size_t column)
{
	const Pprof__Profile *new = comparison->new, *old = comparison->old;

	if (comparison->normalize == NORMALIZE_TOTAL) {
		long double new_total = comparison->after->unfocused.at[column];
		long double old_total = comparison->base->unfocused.at[column];

		return new_total > 0 && old_total > 0 ? new_total / old_total : 1;
	}
	/* A gauge is a mean, so it does not grow with the duration. */
	if (comparison->normalize == NORMALIZE_NONE || profile_is_gauge(old, column))
		return 1;
	if (comparison->normalize == NORMALIZE_TIME)
		return (long double)new->duration_nanos / old->duration_nanos;
	return (long double)runs_of(comparison->after, comparison->base) /
	       runs_of(comparison->base, comparison->after);
}

static int find_scales(struct comparison *comparison, struct error *error)
{
	char old_types[TYPE_LIST_SIZE], new_types[TYPE_LIST_SIZE];
	long double sum = 0;

	if (merge_check_types(comparison->new, comparison->old, error))
		return fail(
			error,
			"its sample types or period type differ: it has %s, and the profile has %s (give two of one kind, or write both as .folded first)",
			value_list_types(comparison->old, old_types),
			value_list_types(comparison->new, new_types));
	if (comparison->normalize == NORMALIZE_TIME && !has_durations(comparison))
		return fail(error, "%s has no duration (use --normalize none or total)",
			    comparison->old->duration_nanos ? "the profile" : "it");
	for (size_t i = 0; i < comparison->new->n_sample_type; i++) {
		comparison->scales[i] = scale_of(comparison, i);
		sum += column_total(comparison->old, i) * comparison->scales[i] +
		       column_total(comparison->new, i);
	}
	return sum > SCALED_MAX ? fail(error, "its scaled values overflow 64 bits") : 0;
}

/* Returns @text, which then reads like "0.5", or like "0.5 for samples and 0.48 for cpu". */
static const char *list_scales(const struct comparison *comparison, char text[COVERAGE_TEXT_SIZE])
{
	const Pprof__Profile *new = comparison->new;
	size_t used = 0, count = new->n_sample_type, same = 1;

	while (same < count && comparison->scales[same] == comparison->scales[0])
		same++;
	snprintf(text, COVERAGE_TEXT_SIZE, "%.4Lg", comparison->scales[0]);
	for (size_t i = 0; same < count && i < count && used < COVERAGE_TEXT_SIZE; i++)
		used += snprintf(text + used, COVERAGE_TEXT_SIZE - used, "%s%.4Lg for %s",
				 !i		 ? ""
				 : i + 1 < count ? ", "
						 : " and ",
				 comparison->scales[i],
				 new->string_table[new->sample_type[i]->type]);
	return text;
}

static void explain(struct profile *result, const struct comparison *comparison)
{
	static const char *const methods[] = {
		[NORMALIZE_AUTO] = "as measured, per run",
		[NORMALIZE_NONE] = "as measured",
		[NORMALIZE_TIME] = "as rates",
		[NORMALIZE_TOTAL] = "as shares of the total",
	};
	const struct coverage *base = &comparison->base->coverage;
	const Pprof__Profile *old = comparison->old;
	char text[COVERAGE_TEXT_SIZE], duration[VALUE_TEXT_SIZE];

	value_format(old->duration_nanos, "nanoseconds", duration);
	if (base->start_ns)
		profile_add_commentf(result, COVERAGE_BASE "%s, with %s recorded",
				     coverage_format(base, text), duration);
	else if (old->duration_nanos)
		profile_add_commentf(result, COVERAGE_BASE "%s", duration);
	profile_add_commentf(result,
			     COVERAGE_COMPARED "%s: the base is scaled by %s (--normalize %s)",
			     methods[comparison->normalize], list_scales(comparison, text),
			     normalize_names[comparison->normalize]);
}

/* A run's total, in the terms in which the sides are compared. */
static double run_value(const struct comparison *comparison, const struct merge_run *run)
{
	if (comparison->normalize == NORMALIZE_TIME)
		return run->duration_ns > 0 ? run->total / run->duration_ns : 0;
	if (comparison->normalize == NORMALIZE_TOTAL)
		return run->unfocused > 0 ? run->total / run->unfocused : 0;
	return run->total;
}

/* The sum of the squares of the runs' deviations, each as a fraction of their mean. */
static double squared_deviations(const struct comparison *comparison, const struct merge *side)
{
	double mean = 0, sum = 0;

	vec_for_each(run, &side->runs)
		mean += run_value(comparison, run) / (double)side->runs.len;
	vec_for_each(run, &side->runs)
		sum += mean > 0 ? pow(run_value(comparison, run) / mean - 1, 2) : 0;
	return sum;
}

/* The sides' spreads are pooled, since the question is whether they are the same program. */
static void measure_spread(struct noise *noise, const struct comparison *comparison)
{
	const struct merge *after = comparison->after, *base = comparison->base;

	if (after->runs.len != after->files || base->runs.len != base->files ||
	    after->files + base->files <= SIDES)
		return;
	noise->runs[NEW] = after->files;
	noise->runs[BASE] = base->files;
	noise->spread = sqrt(
		(squared_deviations(comparison, after) + squared_deviations(comparison, base)) /
		(double)(after->files + base->files - SIDES));
}

static void mark_noise(struct profile *result, const struct comparison *comparison)
{
	struct error ignored;
	int shown = value_find_type(comparison->new, comparison->after->sample_type, &ignored);
	struct noise sampling = { .scale = 0 };

	sampling.weights[NEW] = noise_weight(comparison->new);
	sampling.weights[BASE] = noise_weight(comparison->old);
	for (size_t i = 0; i < comparison->new->n_sample_type; i++) {
		struct noise noise = sampling;

		noise.scale = (double)comparison->scales[i];
		if ((int)i == shown)
			measure_spread(&noise, comparison);
		noise_mark(result, i, &noise);
	}
}

/* Copies a side's comments, which hold its caveats, except those about an earlier comparison. */
static void copy_comments(struct profile *result, const Pprof__Profile *from, bool is_base)
{
	for (size_t i = 0; i < from->n_comment; i++) {
		const char *comment = from->string_table[from->comment[i]];

		if (starts_with(comment, COVERAGE_BASE) ||
		    starts_with(comment, COVERAGE_COMPARED) || noise_is_mark(comment))
			continue;
		if (!is_base)
			profile_add_comment(result, comment);
		else if (!coverage_is_mark(comment))
			profile_add_commentf(result, "base: %s", comment);
	}
}

/* Warns that runs or a window was assumed, if that matters: if the durations differ by over 1%. */
static void warn_of_assumption(const struct comparison *comparison)
{
	int64_t new_ns = comparison->new->duration_nanos, old_ns = comparison->old->duration_nanos;
	bool as_rates = comparison->normalize == NORMALIZE_TIME;

	if (!has_durations(comparison) || llabs(new_ns - old_ns) <= old_ns / 100 ||
	    !(comparison->after->coverage.assumed || comparison->base->coverage.assumed))
		return;
	log_warning(
		"a file does not say what it recorded, and is taken as %s (for %s, give --normalize %s)",
		as_rates ? "a window of time" : "a command to its end",
		as_rates ? "a command to its end" : "a window of time", as_rates ? "none" : "time");
}

static struct profile *subtract(struct comparison *comparison)
{
	struct profile *result = profile_new();
	struct import import;

	for (size_t i = 0; i < ARRAY_SIZE(matched_labels); i++) {
		if (only_value(comparison->old, matched_labels[i]))
			comparison->names[i] = only_value(comparison->new, matched_labels[i]);
	}
	add_homes(comparison->homes, comparison->new);
	add_homes(comparison->homes, comparison->old);
	import_init(&import, result, comparison->new);
	import_header(&import);
	add_side(&import, comparison, false);
	import_init(&import, result, comparison->old);
	add_side(&import, comparison, true);
	explain(result, comparison);
	mark_noise(result, comparison);
	copy_comments(result, comparison->new, false);
	copy_comments(result, comparison->old, true);
	return result;
}

struct profile *profile_difference(const struct merge *after, const struct merge *base,
				   enum normalize normalize, struct error *error)
{
	struct homes homes = { 0 };
	struct comparison comparison = {
		.homes = &homes,
		.after = after,
		.base = base,
		.new = profile_message(after->profile),
		.old = profile_message(base->profile),
	};
	struct profile *result = NULL;
	struct error cause;

	comparison.normalize = normalize == NORMALIZE_AUTO ? choose(&comparison) : normalize;
	comparison.scales = xzalloc(comparison.new->n_sample_type * sizeof(long double));
	if (find_scales(&comparison, &cause))
		fail(error, "cannot compare with the base: %s", cause.text);
	else
		result = subtract(&comparison);
	if (result && normalize == NORMALIZE_AUTO)
		warn_of_assumption(&comparison);
	free(comparison.scales);
	table_free(&homes.by_name);
	arena_free(&homes.arena);
	return result;
}
