// SPDX-License-Identifier: Apache-2.0
#include "export/history.h"

#include "pprof/import.h"
#include "pprof/pprof.h"

#define SAMPLES_MAX 25000 /* in each of two sums */

void history_init(struct history *history)
{
	*history = (struct history){ .lock = PTHREAD_MUTEX_INITIALIZER };
}

/* Under the lock. A type's sums are made on first use, since a reload can bring new types. */
static void prepare(struct history *history, enum profile_type type)
{
	if (history->sums[type])
		return;
	history->sums[type] = profile_new_of(type, 1);
	history->older[type] = profile_new_of(type, 1);
}

void history_free(struct history *history)
{
	for_each_type(type) {
		profile_free(history->sums[type]);
		profile_free(history->older[type]);
		vec_free(&history->shared_marks[type].values);
	}
}

static void clear_gauges(const Pprof__Profile *sum, const struct type_info *info)
{
	for (size_t column = 0; column < info->column_count; column++) {
		for (size_t i = 0; info->columns[column].is_gauge && i < sum->n_sample; i++)
			sum->sample[i]->value[column] = 0;
	}
}

/* Alloy identifies a stack by its addresses alone, and real addresses repeat across files. */
static void make_addresses_unique(const Pprof__Profile *sum, uint64_t epoch)
{
	for (size_t i = 0; i < sum->n_location; i++) {
		PPROF_SET(sum->location[i], address, epoch << 32 | (i + 1));
		PPROF_SET(sum->location[i], mapping_id, 0);
	}
}

void history_add(struct history *history, enum profile_type type, const Pprof__Profile *message)
{
	struct profile **sum = &history->sums[type];
	struct import import;

	pthread_mutex_lock(&history->lock);
	prepare(history, type);
	if (profile_message(*sum)->n_sample > SAMPLES_MAX) {
		profile_free(history->older[type]);
		history->older[type] = *sum;
		clear_gauges(profile_message(*sum), &profile_types[type]);
		*sum = profile_new_of(type, 1);
		history->epochs[type]++;
	}
	clear_gauges(profile_message(*sum), &profile_types[type]);
	import_init(&import, *sum, message);
	for (size_t i = 0; i < message->n_sample; i++) {
		import_labels(&import, message->sample[i]);
		import_set_label(&import, PROFILE_LABEL_TYPE, NULL);
		import_set_label(&import, PROFILE_LABEL_THREAD, NULL);
		import_set_label(&import, PROFILE_LABEL_EXECUTABLE, NULL);
		import_set_label(&import, PROFILE_LABEL_PID, NULL);
		import_stack(&import, message->sample[i]);
		import_add(&import, message->sample[i]->value);
	}
	import_uninit(&import);
	make_addresses_unique(profile_message(*sum), history->epochs[type]);
	pthread_mutex_unlock(&history->lock);
}

static bool is_of(const struct import *import, const char *service)
{
	vec_for_each(label, &import->labels) {
		if (service && !strcmp(label->key, PROFILE_LABEL_SERVICE))
			return !strcmp(label->text ?: "", service);
	}
	return !service;
}

/* Sets @values to @now less @had, and moves @had on. Returns whether any value is not 0. */
static bool subtract(const struct type_info *info, const int64_t *now, int64_t *had,
		     int64_t *values)
{
	bool any = false;

	for (size_t column = 0; column < info->column_count; column++) {
		values[column] = now[column] - (info->columns[column].is_gauge ? 0 : had[column]);
		had[column] = now[column];
		any |= values[column] != 0;
	}
	return any;
}

static size_t count_values(struct profile *sum, const struct type_info *info)
{
	return profile_message(sum)->n_sample * info->column_count;
}

static void move_to_epoch(struct history *history, enum profile_type type,
			  struct history_mark *mark)
{
	const struct type_info *info = &profile_types[type];
	size_t total, kept = mark->values.len - mark->older_count;

	if (mark->epoch + 1 == history->epochs[type] && kept) {
		memmove(mark->values.at, mark->values.at + mark->older_count,
			kept * sizeof(int64_t));
		mark->values.len = kept;
	} else if (mark->epoch != history->epochs[type]) {
		mark->values.len = 0;
	}
	mark->epoch = history->epochs[type];
	mark->older_count = count_values(history->older[type], info);
	total = mark->older_count + count_values(history->sums[type], info);
	while (mark->values.len < total)
		vec_push(&mark->values, 0);
}

static void read_sum(struct import *import, const struct type_info *info, const char *service,
		     struct history_mark *mark, size_t first)
{
	const Pprof__Profile *sum = import->from;

	for (size_t i = 0; i < sum->n_sample; i++) {
		int64_t values[TYPE_COLUMNS_MAX],
			*had = mark->values.at + first + i * info->column_count;

		import_labels(import, sum->sample[i]);
		if (!is_of(import, service) || !subtract(info, sum->sample[i]->value, had, values))
			continue;
		import_stack(import, sum->sample[i]);
		import_add(import, values);
	}
}

/* The two sums' locations never merge, because their addresses include their epochs. */
struct profile *history_read(struct history *history, enum profile_type type, const char *service,
			     struct history_mark *mark)
{
	struct profile *result = profile_new_of(type, 1);

	profile_set_time(result, (int64_t)clock_ns(CLOCK_REALTIME), 0);
	pthread_mutex_lock(&history->lock);
	prepare(history, type);
	move_to_epoch(history, type, mark);
	for (int older = 1; older >= 0; older--) {
		struct import import;

		import_init(&import, result,
			    profile_message(older ? history->older[type] : history->sums[type]));
		read_sum(&import, &profile_types[type], service, mark,
			 older ? 0 : mark->older_count);
		import_uninit(&import);
	}
	pthread_mutex_unlock(&history->lock);
	return result;
}
