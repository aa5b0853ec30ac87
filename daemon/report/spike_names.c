// SPDX-License-Identifier: Apache-2.0
/*
 * Names a spike's function: not the one that was largest in it, which may be the group's ordinary
 * work, but the one that grew most against the seconds just before and after.
 */
#include "report/spikes.h"

#include "base/interner.h"
#include "base/thread.h"
#include "pprof/pprof.h"
#include "pprof/times.h"
#include "pprof/value.h"
#include "report/attribute.h"
#include "report/parallel.h"

#define MARGIN_SECONDS 15 /* on each side */
#define UNDER_SHARE (2.0 / 3)
#define QUIET_FILES 32 /* which are read with no line of progress */

/* What one function, or one line of it, added up to. */
struct amount {
	double inside; /* the spike */
	double extra; /* that, less what its rate in the margins accounts for */
};

struct candidate {
	struct amount self, callees;
	double depth, weight; /* as a caller; their ratio is its mean distance from the root */
	uint64_t counted; /* the last sample added to @callees, so recursion counts once */
};

struct candidate_key {
	uint32_t function, line;
};

struct search {
	struct spike *spike;
	struct time_range inside, around;
	double seconds; /* of @inside that have a file */
	double margin_weight; /* that, over the same for the margins */
	struct amount all;
	double coarse;
	struct interner index;
	VEC(struct candidate) candidates;
};

struct namer {
	const struct spike_naming *naming;
	VEC(const struct input *) files;

	struct monitor monitor; /* guards the rest, and the summary */
	VEC(struct search) searches;
	struct interner functions; /* each one's name, file and source, end to end */
	uint64_t samples;
	size_t files_done;
};

struct reading {
	struct namer *namer;
	struct view view;
	VEC(uint32_t) functions; /* by the view's frame; INTERNER_NONE until it is needed */
	VEC(char) key;
	time_span_list spans;
};

static uint32_t function_of(struct reading *reading, uint32_t index)
{
	const struct view_frame *frame = &reading->view.frames.at[index];
	const char *texts[] = { frame->name, frame->file, frame->source };

	while (reading->functions.len <= index)
		vec_push(&reading->functions, INTERNER_NONE);
	if (reading->functions.at[index] != INTERNER_NONE)
		return reading->functions.at[index];
	reading->key.len = 0;
	for (size_t i = 0; i < ARRAY_SIZE(texts); i++)
		vec_append(&reading->key, texts[i], strlen(texts[i]) + 1);
	reading->functions.at[index] =
		intern(&reading->namer->functions, reading->key.at, reading->key.len);
	return reading->functions.at[index];
}

static struct candidate *candidate_at(struct reading *reading, struct search *search, size_t depth)
{
	const struct view_call *call = &reading->view.stack.at[depth];
	const struct candidate_key key = { function_of(reading, call->frame),
					   reading->namer->naming->lines ? call->line : 0 };
	uint32_t index = intern_fixed(&search->index, &key, sizeof(key));

	if (index == search->candidates.len)
		vec_push(&search->candidates, { .counted = 0 });
	return &search->candidates.at[index];
}

static void add_amount(struct amount *sum, struct amount amount)
{
	sum->inside += amount.inside;
	sum->extra += amount.extra;
}

static void add_stack(struct reading *reading, struct search *search, struct amount amount)
{
	struct view *view = &reading->view;
	size_t named = attribute_stack(view);
	enum frame_role least = MIN(attribute_role(view, view->stack.at[named].frame), ROLE_NATIVE);
	uint64_t sample = ++reading->namer->samples;

	add_amount(&search->all, amount);
	add_amount(&candidate_at(reading, search, named)->self, amount);
	for (size_t i = 0; i < named; i++) {
		struct candidate *caller;

		if (attribute_role(view, view->stack.at[i].frame) < MAX(least, ROLE_SCHEDULER))
			continue;
		caller = candidate_at(reading, search, i);
		if (caller->counted == sample)
			continue;
		caller->counted = sample;
		add_amount(&caller->callees, amount);
		caller->depth += amount.inside * (double)i;
		caller->weight += amount.inside;
	}
}

static double part_in(const struct reading *reading, struct time_range range)
{
	return spans_fraction(&reading->spans, (int64_t)range.since,
			      (int64_t)MIN(range.until, INT64_MAX));
}

static void add_sample(struct reading *reading, struct search *search, const Pprof__Sample *sample)
{
	const struct summary *summary = reading->namer->naming->summary;
	const Pprof__Profile *message = reading->view.message;
	double value = (double)view_value(sample, reading->view.type), inside, around;
	const Pprof__Sample untimed = PPROF__SAMPLE__INIT;
	bool is_gauge = summary_state(summary)->is_gauge, is_timed;

	if (search->spike->group != SPIKE_ALL &&
	    !summary_group_has(summary, search->spike->group, message, sample))
		return;
	is_timed = sample_spans(message, is_gauge ? &untimed : sample, &reading->spans);
	/* This makes a gauge's sum over the spike its mean. */
	if (is_gauge)
		value *= (double)((uint64_t)message->duration_nanos ?: NS_PER_SEC) / NS_PER_SEC /
			 search->seconds;
	inside = value * part_in(reading, search->inside);
	around = value * part_in(reading, search->around);
	if (around <= 0)
		return;
	if (!is_timed && message->duration_nanos > (int64_t)NS_PER_SEC)
		search->coarse += inside;
	view_load_stack(&reading->view, sample);
	add_stack(reading, search,
		  (struct amount){ inside, inside - (around - inside) * search->margin_weight });
}

static void add_message(struct namer *namer, const Pprof__Profile *message, size_t column)
{
	const struct view_options options = { .leaf = namer->naming->leaf };
	struct reading reading = { .namer = namer };
	struct filter_pass pass;

	view_init(&reading.view, message, column, &options);
	filter_begin(&pass, namer->naming->options->filter, message);
	vec_for_each(search, &namer->searches) {
		if (!time_range_overlaps(search->around, message->time_nanos,
					 message->duration_nanos))
			continue;
		for (size_t i = 0; i < message->n_sample; i++) {
			if (filter_keeps(&pass, message->sample[i]))
				add_sample(&reading, search, message->sample[i]);
		}
	}
	filter_end(&pass);
	view_uninit(&reading.view);
	vec_free(&reading.functions);
	vec_free(&reading.key);
	vec_free(&reading.spans);
}

static void read_file(size_t index, void *context)
{
	struct namer *namer = context;
	struct arena arena = { 0 };
	struct error ignored;
	const Pprof__Profile *message = pprof_read(namer->files.at[index]->path, &arena, &ignored);
	const char *type = summary_state(namer->naming->summary)->sample_type;
	int column = message ? value_find_type(message, type, &ignored) : -1;

	monitor_enter(&namer->monitor);
	if (column >= 0)
		add_message(namer, message, column);
	if (++namer->files_done % QUIET_FILES == 0)
		log_progress("naming the spikes: %zu%%",
			     namer->files_done * 100 / namer->files.len);
	monitor_leave(&namer->monitor);
	arena_free(&arena);
}

static void add_covered(const struct summary_window *window, void *seconds)
{
	for (size_t i = 0; i < window->length; i++)
		*(double *)seconds += window->covered[i];
}

static void add_search(struct namer *namer, struct spike *spike)
{
	struct search search = {
		.spike = spike,
		.inside = { spike->start * NS_PER_SEC, spike->end * NS_PER_SEC },
		.around = { (spike->start - MIN(spike->start - 1, MARGIN_SECONDS)) * NS_PER_SEC,
			    (spike->end + MARGIN_SECONDS) * NS_PER_SEC },
	};
	double around = 0;

	summary_scan(namer->naming->summary, search.inside, add_covered, &search.seconds);
	summary_scan(namer->naming->summary, search.around, add_covered, &around);
	if (around - search.seconds >= 1)
		search.margin_weight = search.seconds / (around - search.seconds);
	vec_push(&namer->searches, search);
}

static bool is_needed(const struct namer *namer, const struct input *input)
{
	vec_for_each(search, &namer->searches) {
		if (!input->start_ns ||
		    time_range_overlaps(search->around, input->start_ns, input->duration_ns))
			return true;
	}
	return false;
}

static struct spike_function describe(struct namer *namer, const struct search *search,
				      uint32_t index, struct amount amount)
{
	const struct candidate_key *key = interned_fixed(&search->index, index, sizeof(*key));
	struct spike_function function = { .line = key->line, .value = amount.inside };
	size_t size;
	const char *texts = interned(&namer->functions, key->function, &size);

	function.name = arena_copy(namer->naming->arena, texts, size);
	function.file = function.name + strlen(function.name) + 1;
	function.source = function.file + strlen(function.file) + 1;
	function.share = search->all.extra > 0 ? MIN(amount.extra / search->all.extra, 1) : 0;
	return function;
}

static void finish_search(struct namer *namer, struct search *search)
{
	const struct candidate *candidates = search->candidates.at;
	uint32_t best = INTERNER_NONE, under = INTERNER_NONE;
	struct spike *spike = search->spike;
	double deepest = -1;

	for (uint32_t i = 0; i < search->candidates.len; i++) {
		if (candidates[i].self.inside > 0 &&
		    (best == INTERNER_NONE ||
		     candidates[i].self.extra > candidates[best].self.extra))
			best = i;
	}
	for (uint32_t i = 0; i < search->candidates.len; i++) {
		const struct candidate *caller = &candidates[i];

		if (i == best || caller->weight <= 0 || caller->depth / caller->weight <= deepest ||
		    caller->callees.extra < UNDER_SHARE * MAX(search->all.extra, 0))
			continue;
		deepest = caller->depth / caller->weight;
		under = i;
	}
	if (best != INTERNER_NONE)
		spike->function = describe(namer, search, best, candidates[best].self);
	if (under != INTERNER_NONE) {
		struct amount total = candidates[under].callees;

		add_amount(&total, candidates[under].self);
		total.inside = MIN(total.inside, search->all.inside); /* it may call itself */
		spike->under = describe(namer, search, under, total);
	}
	spike->is_coarse = search->coarse > search->all.inside / 2;
	interner_free(&search->index);
	vec_free(&search->candidates);
}

void spikes_name(const struct spike_naming *naming, spike_list *spikes)
{
	struct namer namer = { .naming = naming };

	monitor_init(&namer.monitor);
	vec_for_each(spike, spikes)
		add_search(&namer, spike);
	vec_for_each(input, &naming->inputs->files) {
		if (is_needed(&namer, input))
			vec_push(&namer.files, input);
	}
	parallel_for(namer.files.len, read_file, &namer);
	if (namer.files.len >= QUIET_FILES)
		log_progress_end();
	vec_for_each(search, &namer.searches)
		finish_search(&namer, search);
	vec_free(&namer.searches);
	vec_free(&namer.files);
	interner_free(&namer.functions);
}
