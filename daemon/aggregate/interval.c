// SPDX-License-Identifier: Apache-2.0
#include "aggregate/interval.h"
#include "model/labels.h"
#include "pprof/pprof.h"

#include <stdarg.h>
#include <stdio.h>

#define JUST_OLDER_NS (250 * NS_PER_MS)
#define MAX_WARNINGS 10
#define MAX_NOTES 20

/* The profile that is made of an interval takes about as much again, and so may the next one. */
#define FULL_SIZE (24 * MIB)

/* The second leaves room for a tenth more, and for the time labels. */
#define FULL_ENCODED_SIZE (PPROF_UNZIPPED_MAX / 100 * 75)
#define ENCODED_SIZE_MAX (PPROF_UNZIPPED_MAX / 100 * 80)

/* Bounds on sizes in pprof; that of a location, with its function and its names, is generous. */
#define FRAME_ENCODED_SIZE 3
#define LABEL_ENCODED_SIZE 10
#define LOCATION_ENCODED_SIZE 128

#define ENTRY_SIZE 256 /* of a location or the like, with its names in the profile */
#define OWNER_LABELS 3 /* pid, comm and thread_name */
#define SAMPLE_ENCODED_SIZE 28 /* of its values and one time label */
#define BYTES_PER_TIME_ENTRY \
	256 /* of the limit; an entry takes a quarter of that in all its forms */
#define CUT_DEPTH 4
#define CUT_WAIT_DEPTH 16 /* these frames tell a lock from an idle wait */
#define RECENT_LABELS 2048

struct recent_labels {
	uint64_t id;
	uint32_t index;
};

static uint32_t intern_labels(struct interval *interval, const packed_pairs *labels)
{
	struct label_set *set = table_get(&interval->label_index, labels->at, labels->len);

	if (!set) {
		set = arena_alloc(&interval->arena, sizeof(*set));
		set->packed.at = arena_copy(&interval->arena, labels->at, labels->len);
		set->packed.len = labels->len;
		set->index = interval->label_sets.len;
		vec_for_each(byte, labels)
			set->count += !*byte;
		set->count /= 2;
		interval->entries_size += ENTRY_SIZE + 2 * labels->len;
		vec_push(&interval->label_sets, set);
		table_put(&interval->label_index, set->packed.at, labels->len, set);
	}
	return set->index;
}

/* Most samples so skip hashing their labels. */
static uint32_t labels_of(struct interval *interval, const struct trace *trace)
{
	struct recent_labels *recent;

	if (!trace->labels_id)
		return intern_labels(interval, trace->labels);
	if (!interval->recent_labels)
		interval->recent_labels = xzalloc(RECENT_LABELS * sizeof(*recent));
	recent = &interval->recent_labels[trace->labels_id % RECENT_LABELS];
	if (recent->id != trace->labels_id)
		*recent = (struct recent_labels){ trace->labels_id,
						  intern_labels(interval, trace->labels) };
	return recent->index;
}

static struct interval_mapping *intern_mapping(struct interval *interval,
					       const struct file_version *version)
{
	struct interval_mapping *mapping =
		table_get(&interval->mapping_index, &version, sizeof(void *));

	if (!mapping) {
		mapping = arena_alloc(&interval->arena, sizeof(*mapping));
		mapping->version = version;
		mapping->index = interval->mappings.len;
		interval->entries_size += ENTRY_SIZE;
		vec_push(&interval->mappings, mapping);
		table_put(&interval->mapping_index, &mapping->version, sizeof(void *), mapping);
	}
	return mapping;
}

static uint32_t add_location(struct interval *interval, const struct frame *frame)
{
	struct interval_location *location = arena_alloc(&interval->arena, sizeof(*location));

	*location = (struct interval_location){ *frame, intern_mapping(interval, frame->version),
						interval->locations.len };
	vec_push(&interval->locations, location);
	interval->entries_size += ENTRY_SIZE;
	interval->encoded_size += LOCATION_ENCODED_SIZE;
	return interner_add_fixed(&interval->location_index, frame, sizeof(*frame));
}

/* Returns the stack's index. Without @may_add, that of a new stack is INTERNER_NONE. */
static uint32_t intern_stack(struct interval *interval, const struct trace *trace, bool may_add)
{
	size_t size = sizeof(struct stack) + trace->key.depth * sizeof(uint32_t);
	struct stack *stack = (struct stack *)vec_reserve(&interval->key, size / sizeof(uint32_t));

	stack->key = trace->key;
	for (size_t i = 0; i < trace->key.depth; i++) {
		const struct frame *frame = &trace->frames[i];
		uint32_t index =
			interner_find_fixed(&interval->location_index, frame, sizeof(*frame));

		if (index == INTERNER_NONE && !may_add)
			return index;
		stack->locations[i] =
			index == INTERNER_NONE ? add_location(interval, frame) : index;
	}
	return may_add ? intern(&interval->stacks, stack, size)
		       : interner_find(&interval->stacks, stack, size);
}

struct interval *interval_of(struct interval *first, enum profile_type type)
{
	while (first && first->type != type)
		first = first->next;
	return first;
}

struct trace trace_of(const struct owner *owner, const packed_pairs *labels,
		      const struct walk *walk, enum walk_end end)
{
	bool is_wait = walk->sample->type >= TYPE_BLOCK && walk->sample->type <= TYPE_RUNQUEUE;
	const struct stack_key key = {
		.depth = walk->frames->len,
		.kernel_depth = walk->sample->kernel_depth,
		.kernel_cut = walk->sample->kernel_cut,
		.user_cut = end >= END_COPY,
		.hints = walk->sample->hints,
	};

	return (struct trace){ .key = key,
			       .owner = *owner,
			       .labels = labels,
			       .frames = walk->frames->at,
			       .unnamed = walk->unnamed,
			       .time = walk->time,
			       .span_ns = is_wait ? walk->sample->size : 0 };
}

/*
 * A sample that has waited for its files can be older than the interval, and keeps its own second.
 * One that is only just older, as at the start of a recording, counts at the interval's start.
 */
static void add_time(struct interval *interval, uint32_t sample, const struct trace *trace,
		     uint64_t weight)
{
	uint64_t start = interval->start_ns % NS_PER_SEC + TIMES_LOOKBACK * NS_PER_SEC;
	uint64_t early = interval->began_at - MIN(trace->time, interval->began_at);
	uint64_t since = trace->time - MIN(trace->time, interval->began_at);
	uint64_t end = start + since - (early < JUST_OLDER_NS ? 0 : MIN(early, start));

	sample_times_add(&interval->times, sample, interval->amounts.at[sample].weight,
			 (struct timed_weight){ end - MIN(since, trace->span_ns), end, weight });
}

void interval_add(struct interval *interval, const struct trace *trace, struct amount amount)
{
	const struct labeled_owner owner = { trace->owner, labels_of(interval, trace) };
	const struct interval_sample sample = {
		intern_stack(interval, trace, true),
		intern_fixed(&interval->owners, &owner, sizeof(owner)),
	};
	uint32_t index = intern_fixed(&interval->samples, &sample, sizeof(sample));

	if (index == interval->amounts.len) {
		size_t labels = interval->label_sets.at[owner.labels]->count + OWNER_LABELS +
				!!owner.owner.tid;

		vec_push(&interval->amounts, { 0 });
		interval->encoded_size += SAMPLE_ENCODED_SIZE +
					  FRAME_ENCODED_SIZE * (size_t)trace->key.depth +
					  LABEL_ENCODED_SIZE * labels;
	}
	if (trace->time)
		add_time(interval, index, trace, amount.weight);
	interval->amounts.at[index].count += amount.count;
	interval->amounts.at[index].weight += amount.weight;
}

size_t interval_size(const struct interval *interval)
{
	return interner_size(&interval->stacks) + interner_size(&interval->owners) +
	       interner_size(&interval->samples) + interval->amounts.len * sizeof(struct amount) +
	       sample_times_size(&interval->times) + interval->entries_size;
}

bool interval_is_full(const struct interval *first)
{
	size_t size = 0;

	for (const struct interval *interval = first; interval; interval = interval->next) {
		size += interval_size(interval);
		if (size >= FULL_SIZE || interval->encoded_size >= FULL_ENCODED_SIZE)
			return true;
	}
	return false;
}

static bool is_past(const struct interval *interval, size_t limit, size_t tenths)
{
	return interval_size(interval) / tenths >= limit / 10 ||
	       interval->encoded_size / tenths >= ENCODED_SIZE_MAX / 10;
}

static bool has_sample(struct interval *interval, const struct trace *trace, uint32_t stack)
{
	const struct label_set *set =
		table_get(&interval->label_index, trace->labels->at, trace->labels->len);
	const struct labeled_owner owner = { trace->owner, set ? set->index : INTERNER_NONE };
	const struct interval_sample sample = { stack, interner_find_fixed(&interval->owners,
									   &owner, sizeof(owner)) };

	return interner_find_fixed(&interval->samples, &sample, sizeof(sample)) != INTERNER_NONE;
}

static void remove_span_ids(const packed_pairs *labels, packed_pairs *rest)
{
	pair_list pairs = { 0 };

	pairs_unpack(&pairs, labels);
	pairs_set(&pairs, PROFILE_LABEL_SPAN, NULL);
	pairs_set(&pairs, PROFILE_LABEL_TRACE, NULL);
	vec_reserve(rest, 1);
	vec_for_each(pair, &pairs)
		packed_add(rest, pair->name, pair->value);
	vec_free(&pairs);
}

bool interval_add_within(struct interval *interval, const struct trace *trace, struct amount amount,
			 size_t limit)
{
	bool is_over = is_past(interval, limit, 10), is_far_over = is_past(interval, limit, 11);
	bool has_cause = interval->type == TYPE_BLOCK || interval->type == TYPE_MUTEX ||
			 (interval->type == TYPE_WALL && stack_is_blocked(&trace->key));
	uint32_t stack = is_over ? intern_stack(interval, trace, false) : 0;
	packed_pairs labels = { 0 };
	struct trace cut;

	interval->times.limit = limit / BYTES_PER_TIME_ENTRY;
	if (stack != INTERNER_NONE && (!is_far_over || has_sample(interval, trace, stack))) {
		interval_add(interval, trace, amount);
		return true;
	}
	cut = *trace;
	cut.key.depth =
		MIN(cut.key.depth, cut.key.kernel_depth + (has_cause ? CUT_WAIT_DEPTH : CUT_DEPTH));
	if (is_far_over && !has_cause)
		cut.key.depth = cut.key.kernel_depth = 0;
	cut.key.user_cut |= cut.key.depth < trace->key.depth;
	if (is_far_over) {
		cut.owner =
			(struct owner){ 0, PROFILE_OVERFLOW_NAME, PROFILE_OVERFLOW_NAME, false, 0 };
		remove_span_ids(trace->labels, &labels);
		cut.labels = &labels;
		cut.labels_id = 0;
	}
	interval_add(interval, &cut, amount);
	vec_free(&labels);
	return cut.key.depth == trace->key.depth;
}

void interval_add_note(struct interval *interval, const char *format, ...)
{
	va_list arguments;
	char text[512];

	if (interval->notes.len == MAX_NOTES) {
		interval->notes_left_out++;
		return;
	}
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	vec_push(&interval->notes, arena_text(&interval->arena, text));
}

static void warn_of_problem(const struct file_version *version, unsigned int *warnings)
{
	struct binary *binary = version->binary;
	const char *problem = binary->problem;

	if (!problem && !version->tables && binary->kind == BINARY_FILE)
		problem = binary->busy || binary->newest == version
				  ? "it is still being read (check its file system)"
				  : "it was rewritten, or read too late for some samples";
	if (!problem || binary->problem_warned || file_version_is_jit(version))
		return;
	binary->problem_warned = true;
	if (++*warnings <= MAX_WARNINGS)
		log_warning("cannot name frames in %s: %s",
			    binary->kind == BINARY_KERNEL ? "the kernel" : binary->path, problem);
}

static void free_indexes(struct interval *interval)
{
	table_free(&interval->label_index);
	table_free(&interval->mapping_index);
	interner_free(&interval->location_index);
	interner_seal(&interval->stacks);
	interner_seal(&interval->owners);
	interner_seal(&interval->samples);
	vec_free(&interval->key);
	free(interval->recent_labels);
	interval->recent_labels = NULL;
}

void interval_seal(struct interval *interval, const packed_pairs *lost_labels)
{
	unsigned int warnings = 0;

	vec_for_each(at, &interval->mappings) {
		struct interval_mapping *mapping = *at;
		const struct file_version *version = file_version_settled(mapping->version);
		const struct binary *binary = version->binary;

		if (!interval->is_discarded)
			warn_of_problem(version, &warnings);
		mapping->kind = binary->kind;
		mapping->path = arena_text(&interval->arena, binary->path);
		mapping->tables = tables_hold(version->tables);
		mapping->locator = binary->locator;
		mapping->signature = version->signature;
		if (version->script)
			mapping->script = (struct script){
				arena_text(&interval->arena, version->script->name),
				arena_text(&interval->arena, version->script->file),
				version->script->first_line,
			};
		mapping->version = NULL;
	}
	if (interval->notes_left_out) {
		char *text = xasprintf("the same holds for %zu more processes",
				       interval->notes_left_out);

		vec_push(&interval->notes, arena_adopt(&interval->arena, text));
	}
	if (warnings > MAX_WARNINGS)
		log_warning("cannot name frames in %u more files", warnings - MAX_WARNINGS);
	interval->lost_labels = intern_labels(interval, lost_labels);
	free_indexes(interval);
}

void interval_free_samples(struct interval *interval)
{
	interner_free(&interval->stacks);
	interner_free(&interval->owners);
	interner_free(&interval->samples);
	vec_free(&interval->amounts);
	sample_times_free(&interval->times);
}

void interval_free(struct interval *interval)
{
	for (struct interval *next; interval; interval = next) {
		next = interval->next;
		vec_free(&interval->scrapes);
		vec_free(&interval->notes);
		vec_for_each(mapping, &interval->mappings)
			tables_release((*mapping)->tables);
		free_indexes(interval);
		vec_free(&interval->label_sets);
		vec_free(&interval->mappings);
		vec_free(&interval->locations);
		interval_free_samples(interval);
		arena_free(&interval->arena);
		free(interval);
	}
}
