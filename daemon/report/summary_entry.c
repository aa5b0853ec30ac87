// SPDX-License-Identifier: Apache-2.0
#include "report/summary_entry.h"

#include <inttypes.h>
#include <stdio.h>

#include "base/interner.h"
#include "pprof/times.h"

#define LEVEL_MAX (LEVEL_REPEAT - 1)
#define DAY_SECONDS 86400
#define DAYS_MAX 400 /* in one profile, since the work of a scan grows with its length */
#define SECONDS_MAX ((uint64_t)DAYS_MAX * DAY_SECONDS)
#define CODES_MAX (64 * MIB)

/* A run of a group's seconds. Many samples have the same ones, so they are added up first. */
struct run {
	uint64_t group, first, end;
};

/* The group's value in each second changes by @rate from @second on. */
struct change {
	uint64_t second;
	uint32_t group;
	int32_t runs; /* 1 where a run begins, and -1 where it ends */
	double rate;
};

struct builder {
	const Pprof__Profile *message;
	const struct summary_options *options;
	struct summary_entry header;
	struct interner groups, runs;
	VEC(double) rates; /* by run */
	VEC(struct change) changes;
	VEC(struct summary_row) rows; /* by group */
	VEC(uint16_t) codes;
	VEC(char) key;
	time_span_list spans;
};

const char *sample_label_text(const Pprof__Profile *message, const Pprof__Sample *sample,
			      const char *key, char number[VALUE_TEXT_SIZE])
{
	for (size_t i = 0; i < sample->n_label; i++) {
		const Pprof__Label *label = sample->label[i];

		if (strcmp(message->string_table[label->key], key) != 0)
			continue;
		if (label->str)
			return message->string_table[label->str];
		snprintf(number, VALUE_TEXT_SIZE, "%" PRId64, label->num);
		return number;
	}
	return "";
}

static uint32_t group_of(struct builder *builder, const Pprof__Sample *sample)
{
	char number[VALUE_TEXT_SIZE];
	uint32_t group;

	builder->key.len = 0;
	vec_for_each(key, &builder->options->by) {
		const char *text = sample_label_text(builder->message, sample, *key, number);

		vec_append(&builder->key, text, strlen(text) + 1);
	}
	group = intern(&builder->groups, builder->key.at, builder->key.len);
	if (group == builder->rows.len)
		vec_push(&builder->rows, { .scale = 0 });
	return group;
}

static void add_run(struct builder *builder, struct run run, double rate)
{
	uint32_t index;

	if (run.first >= run.end || rate <= 0)
		return;
	index = intern_fixed(&builder->runs, &run, sizeof(run));
	if (index == builder->rates.len)
		vec_push(&builder->rates, 0);
	builder->rates.at[index] += rate;
	builder->header.first = MIN(builder->header.first, run.first);
	builder->header.end = MAX(builder->header.end, run.end);
}

/* Spreads @value evenly over the profile's time, whose first and last seconds are partial. */
static void spread(struct builder *builder, uint32_t group, double value)
{
	uint64_t start = builder->header.start_ns, end = builder->header.end_ns;
	uint64_t first = start / NS_PER_SEC, last = end / NS_PER_SEC;
	double per_ns = value / (double)(builder->header.is_gauge ? NS_PER_SEC : end - start);

	add_run(builder, (struct run){ group, first, first + 1 },
		per_ns * (double)(MIN(end, (first + 1) * NS_PER_SEC) - start));
	add_run(builder, (struct run){ group, first + 1, last }, per_ns * NS_PER_SEC);
	if (last > first)
		add_run(builder, (struct run){ group, last, last + 1 },
			per_ns * (double)(end % NS_PER_SEC));
	builder->rows.at[group].is_coarse |= end - start > NS_PER_SEC;
}

static void add_sample(struct builder *builder, const Pprof__Sample *sample, double value)
{
	uint32_t group = group_of(builder, sample);

	if (builder->header.is_gauge || !sample_spans(builder->message, sample, &builder->spans)) {
		spread(builder, group, value);
		return;
	}
	vec_for_each(span, &builder->spans) {
		struct run run = { group, span->start_ns / NS_PER_SEC, span->end_ns / NS_PER_SEC };

		add_run(builder, run, value * span->fraction / (double)(run.end - run.first));
	}
}

static int compare_changes(const void *left, const void *right)
{
	const struct change *a = left, *b = right;

	return compare_u64(a->group, b->group) ?: compare_u64(a->second, b->second);
}

/* Leaves one change for each group and second, with the whole rate from that second on. */
static void sum_changes(struct builder *builder)
{
	double rate = 0;
	int32_t runs = 0;
	size_t kept = 0;

	for (uint32_t i = 0; i < builder->runs.count; i++) {
		const struct run *run = interned_fixed(&builder->runs, i, sizeof(*run));

		vec_push(&builder->changes, { run->first, run->group, 1, builder->rates.at[i] });
		vec_push(&builder->changes, { run->end, run->group, -1, -builder->rates.at[i] });
	}
	vec_sort(&builder->changes, compare_changes);
	vec_for_each(change, &builder->changes) {
		runs += change->runs;
		rate = runs ? rate + change->rate : 0;
		if (kept && !compare_changes(&builder->changes.at[kept - 1], change))
			kept--;
		builder->changes.at[kept++] =
			(struct change){ change->second, change->group, runs, MAX(rate, 0) };
	}
	builder->changes.len = kept;
}

static void add_repeats(struct builder *builder, uint64_t seconds)
{
	for (; seconds; seconds -= MIN(seconds, LEVEL_MAX))
		vec_push(&builder->codes, LEVEL_REPEAT + MIN(seconds, LEVEL_MAX));
}

/* Encodes a group's changes, from @first to @last, which is where its values end. */
static void encode_row(struct builder *builder, const struct change *first,
		       const struct change *last)
{
	double highest = 0, total = 0, levels = 0;

	for (const struct change *change = first; change < last; change++)
		highest = MAX(highest, change->rate);
	add_repeats(builder, first->second - builder->header.first);
	for (const struct change *change = first; change < last; change++) {
		uint64_t seconds = change[1].second - change->second;
		uint16_t level = 0;

		if (change->rate > 0)
			level = (uint16_t)MAX(change->rate / highest * LEVEL_MAX + 0.5, 1);
		vec_push(&builder->codes, level);
		add_repeats(builder, seconds - 1);
		total += change->rate * (double)seconds;
		levels += (double)(level * seconds);
	}
	builder->rows.at[first->group].scale = levels > 0 ? total / levels : 0;
}

static void encode_rows(struct builder *builder)
{
	const struct change *changes = builder->changes.at;
	size_t end = 0;

	for (size_t group = 0; group < builder->rows.len; group++) {
		size_t start = end;

		while (end < builder->changes.len && changes[end].group == group)
			end++;
		if (end > start && builder->codes.len <= CODES_MAX)
			encode_row(builder, &changes[start], &changes[end - 1]);
		builder->rows.at[group].codes_end = builder->codes.len;
	}
}

static void write_entry(byte_vec *out, struct builder *builder, const Pprof__ValueType *type)
{
	const char *name = builder->message->string_table[type->type];
	const char *unit = builder->message->string_table[type->unit];

	builder->key.len = 0;
	vec_append(&builder->key, name, strlen(name) + 1);
	vec_append(&builder->key, unit, strlen(unit) + 1);
	for (uint32_t group = 0; group < builder->rows.len; group++) {
		size_t size;
		const char *labels = interned(&builder->groups, group, &size);

		vec_append(&builder->key, labels, size);
	}
	builder->header.row_count = builder->rows.len;
	builder->header.code_count = builder->codes.len;
	builder->header.texts_size = builder->key.len;
	vec_append(out, &builder->header, sizeof(builder->header));
	vec_append(out, builder->rows.at, builder->rows.len * sizeof(struct summary_row));
	vec_append(out, builder->codes.at, builder->codes.len * sizeof(uint16_t));
	vec_append(out, builder->key.at, builder->key.len);
}

/* A timer's tick is one period in the period's own column, and 1 in the column that counts. */
static double sample_weight(const Pprof__Profile *message, size_t column)
{
	const char *unit = message->string_table[message->sample_type[column]->unit];

	if (!profile_has_columns(message, TYPE_CPU))
		return 0;
	return value_unit_ns(unit) ? (double)message->period : 1;
}

static void read_header(struct summary_entry *header, const Pprof__Profile *message, size_t column)
{
	header->is_gauge = profile_is_gauge(message, column);
	header->sample_weight = sample_weight(message, column);
	for_each_type(type) {
		/* Entries are cached, and the number of an event's type holds for only one run. */
		if (!(TYPES_BUILT_IN & TYPE_BIT(type)) || !profile_has_columns(message, type))
			continue;
		header->types |= TYPE_BIT(type);
		/* A profile with no samples has no label to give its type. */
		header->is_gauge |= profile_types[type].columns[column].is_gauge;
	}
	if (message->time_nanos <= 0)
		return;
	header->start_ns = message->time_nanos;
	/* A snapshot has no duration, and stands for its second. */
	if (!message->duration_nanos)
		header->start_ns -= header->start_ns % NS_PER_SEC;
	header->end_ns = header->start_ns + ((uint64_t)message->duration_nanos ?: NS_PER_SEC);
	header->first = header->start_ns / NS_PER_SEC;
	header->end = howmany(header->end_ns, NS_PER_SEC);
}

static int build(struct builder *builder, size_t column, struct error *error)
{
	const Pprof__Profile *message = builder->message;
	struct filter_pass pass;

	read_header(&builder->header, message, column);
	filter_begin(&pass, builder->options->filter, message);
	for (size_t i = 0; builder->header.end && i < message->n_sample; i++) {
		const Pprof__Sample *sample = message->sample[i];

		if (sample->value[column] > 0 && filter_keeps(&pass, sample))
			add_sample(builder, sample, (double)sample->value[column]);
	}
	filter_end(&pass);
	if (builder->header.end - builder->header.first > SECONDS_MAX ||
	    builder->header.end_ns < builder->header.start_ns || builder->header.end_ns > INT64_MAX)
		return fail(error, "its times span over %d days (leave it out)", DAYS_MAX);
	sum_changes(builder);
	encode_rows(builder);
	if (builder->codes.len > CODES_MAX)
		return fail(error, "it has too many groups for its length (group by other labels)");
	return 0;
}

int summary_entry_make(byte_vec *out, const Pprof__Profile *message,
		       const struct summary_options *options, struct error *error)
{
	struct builder builder = { .message = message, .options = options };
	int column = value_find_type(message, options->sample_type, error);
	int result = column < 0 ? -1 : build(&builder, column, error);

	if (!result)
		write_entry(out, &builder, message->sample_type[column]);
	interner_free(&builder.groups);
	interner_free(&builder.runs);
	vec_free(&builder.rates);
	vec_free(&builder.changes);
	vec_free(&builder.rows);
	vec_free(&builder.codes);
	vec_free(&builder.key);
	vec_free(&builder.spans);
	return result;
}

bool summary_entry_is_valid(const void *bytes, size_t size, size_t keys)
{
	const struct summary_entry *entry = bytes;
	const char *texts;
	size_t count = 0;

	if (size < sizeof(*entry) ||
	    size != sizeof(*entry) + entry->row_count * sizeof(struct summary_row) +
			    entry->code_count * sizeof(uint16_t) + entry->texts_size ||
	    entry->end - entry->first > SECONDS_MAX || entry->first > entry->end)
		return false;
	for (size_t i = 0; i < entry->row_count; i++) {
		if (entry->rows[i].codes_end > entry->code_count)
			return false;
	}
	texts = summary_entry_texts(entry);
	for (size_t i = 0; i < entry->texts_size; i++)
		count += !texts[i];
	return count == 2 + entry->row_count * keys;
}

double summary_row_add(const struct summary_entry *entry, const struct summary_row *row,
		       uint64_t from, uint64_t to, double *values)
{
	const uint16_t *codes = summary_entry_codes(entry);
	uint64_t second = entry->first, levels = 0, level = 0;

	for (size_t i = row == entry->rows ? 0 : row[-1].codes_end;
	     i < row->codes_end && second < to; i++) {
		uint64_t start = MAX(second, from), end;

		if (codes[i] < LEVEL_REPEAT)
			level = codes[i];
		second += codes[i] < LEVEL_REPEAT ? 1 : codes[i] - LEVEL_REPEAT;
		end = MIN(second, to);
		if (!level || start >= end)
			continue;
		levels += level * (end - start);
		for (; values && start < end; start++)
			values[start - from] += (double)level * row->scale;
	}
	return (double)levels * row->scale;
}
