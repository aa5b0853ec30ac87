// SPDX-License-Identifier: Apache-2.0
#include "change.h"

#include "pprof/import.h"

/* Adds @from with its counts times @sign, and with its levels unless that is negative. */
static struct profile *add(struct profile *to, enum profile_type type, const Pprof__Profile *from,
			   int sign)
{
	const struct type_info *info = &profile_types[type];
	struct import import;

	import_init(&import, to, from);
	for (size_t i = 0; i < from->n_sample; i++) {
		int64_t values[TYPE_COLUMNS_MAX];
		bool any = false;

		for (size_t column = 0; column < info->column_count; column++) {
			values[column] = MAX(from->sample[i]->value[column], 0) *
					 (info->columns[column].is_gauge ? sign >= 0 : sign);
			any |= values[column] != 0;
		}
		if (!any)
			continue;
		if (type == TYPE_CPU || type == TYPE_GOROUTINE)
			import_labels(&import, from->sample[i]);
		import_stack(&import, from->sample[i]);
		import_add(&import, values);
	}
	import_uninit(&import);
	return to;
}

struct profile *change_as_given(enum profile_type type, const Pprof__Profile *now)
{
	return add(profile_new_of(type, 1), type, now, 1);
}

/*
 * No count falls while a process lives, and no stack vanishes, though Go may spell one's inlined
 * calls another way. The first @present samples of @change are those that are there now.
 */
static bool has_restarted(const Pprof__Profile *change, size_t present,
			  const Pprof__Profile *before)
{
	double vanished = 0, total = 0;

	for (size_t i = 0; i < change->n_sample; i++) {
		if (i >= present)
			vanished -= (double)change->sample[i]->value[0];
		else if (change->sample[i]->value[0] < 0)
			return true;
	}
	for (size_t i = 0; i < before->n_sample; i++)
		total += (double)before->sample[i]->value[0];
	return vanished > total / 2;
}

struct profile *change_since(enum profile_type type, const Pprof__Profile *now,
			     const Pprof__Profile *before)
{
	struct profile *change = add(profile_new_of(type, 1), type, now, before != NULL), *result;
	size_t present = profile_message(change)->n_sample;

	if (!before)
		return change;
	add(change, type, before, -1);
	if (!has_restarted(profile_message(change), present, before))
		now = profile_message(change);
	result = change_as_given(type, now);
	profile_free(change);
	return result;
}
