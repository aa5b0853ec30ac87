// SPDX-License-Identifier: Apache-2.0
#include "pprof/expansion.h"

static void add_stacks(struct expansion *expansion, const struct compact_profile *profile)
{
	while (expansion->stacks.len < profile->stacks.count) {
		struct index_list stack = compact_list(&profile->stacks, expansion->stacks.len);
		uint64_t *ids = arena_alloc(&expansion->arena, stack.len * sizeof(*ids));

		for (size_t i = 0; i < stack.len; i++)
			ids[i] = stack.at[i];
		vec_push(&expansion->stacks, ids);
	}
}

static void add_labels(struct expansion *expansion, const struct compact_profile *profile)
{
	while (expansion->labels.len < profile->labels.count) {
		Pprof__Label label = compact_label_message(profile, expansion->labels.len);

		vec_push(&expansion->labels, arena_copy(&expansion->arena, &label, sizeof(label)));
	}
	while (expansion->label_lists.len < profile->label_lists.count) {
		struct index_list indexes =
			compact_list(&profile->label_lists, expansion->label_lists.len);
		Pprof__Label **list = arena_alloc(&expansion->arena, indexes.len * sizeof(void *));

		for (size_t i = 0; i < indexes.len; i++)
			list[i] = expansion->labels.at[indexes.at[i]];
		vec_push(&expansion->label_lists, list);
	}
}

static void append_labels(struct expansion *expansion, Pprof__Sample *sample, uint32_t list,
			  size_t count)
{
	Pprof__Label **all =
		arena_alloc(&expansion->arena, (sample->n_label + count) * sizeof(void *));

	memcpy(all, sample->label, sample->n_label * sizeof(void *));
	memcpy(all + sample->n_label, expansion->label_lists.at[list], count * sizeof(void *));
	sample->label = all;
	sample->n_label += count;
}

void expansion_update(struct expansion *expansion, struct compact_profile *profile)
{
	bool have_moved = expansion->values != (uintptr_t)profile->values.at;

	add_stacks(expansion, profile);
	add_labels(expansion, profile);
	for (size_t i = 0; have_moved && i < expansion->samples.len; i++)
		expansion->samples.at[i]->value = compact_values(profile, i);
	expansion->values = (uintptr_t)profile->values.at;
	for (size_t i = expansion->samples.len; i < profile->samples.len; i++) {
		struct compact_sample from = profile->samples.at[i];
		Pprof__Sample *sample = arena_alloc(&expansion->arena, sizeof(*sample));

		pprof__sample__init(sample);
		sample->location_id = expansion->stacks.at[from.stack];
		sample->n_location_id = compact_list(&profile->stacks, from.stack).len;
		sample->value = compact_values(profile, i);
		sample->n_value = profile->tables.n_sample_type;
		sample->label = expansion->label_lists.at[from.labels];
		sample->n_label = compact_list(&profile->label_lists, from.labels).len;
		if (from.times)
			append_labels(expansion, sample, from.times,
				      compact_list(&profile->label_lists, from.times).len);
		vec_push(&expansion->samples, sample);
	}
	profile->tables.sample = expansion->samples.at;
	profile->tables.n_sample = expansion->samples.len;
}

void expansion_free(struct expansion *expansion)
{
	vec_free(&expansion->stacks);
	vec_free(&expansion->labels);
	vec_free(&expansion->label_lists);
	vec_free(&expansion->samples);
	arena_free(&expansion->arena);
}
