// SPDX-License-Identifier: Apache-2.0
#include "pprof/compact.h"

#include "pprof/pprof.h"

#define GZIP_MEMBER_SIZE MIB
#define VARINT_SIZE_MAX 10
#define LABEL_SIZE_MAX (4 * (1 + VARINT_SIZE_MAX))

void compact_init(struct compact_profile *profile)
{
	*profile = (struct compact_profile){ 0 };
	pprof__profile__init(&profile->tables);
	compact_add_list(&profile->stacks, NULL, 0);
	compact_add_list(&profile->label_lists, NULL, 0);
}

void compact_uninit(struct compact_profile *profile)
{
	interner_free(&profile->stacks);
	interner_free(&profile->label_lists);
	interner_free(&profile->labels);
	interner_free(&profile->sample_index);
	vec_free(&profile->samples);
	vec_free(&profile->values);
}

static void push_sample(struct compact_profile *profile, struct compact_sample sample,
			const int64_t *values)
{
	vec_push(&profile->samples, sample);
	vec_append(&profile->values, values, profile->tables.n_sample_type);
}

/* The index covers the last samples, one for each of its keys. */
size_t compact_add_sample(struct compact_profile *profile, struct compact_sample sample,
			  const int64_t *values)
{
	size_t first = profile->samples.len - profile->sample_index.count;
	size_t index = first + intern_fixed(&profile->sample_index, &sample, sizeof(sample));
	int64_t *sums;

	if (index == profile->samples.len) {
		push_sample(profile, sample, values);
		return index;
	}
	sums = compact_values(profile, index);
	for (size_t i = 0; i < profile->tables.n_sample_type; i++)
		sums[i] = (int64_t)((uint64_t)sums[i] + (uint64_t)values[i]);
	return index;
}

void compact_stop_merging(struct compact_profile *profile)
{
	interner_free(&profile->sample_index);
}

void compact_append_sample(struct compact_profile *profile, struct compact_sample sample,
			   const int64_t *values)
{
	compact_stop_merging(profile);
	push_sample(profile, sample, values);
}

static void *permute(void *items, size_t size, size_t count, const uint32_t *places)
{
	char *moved = xreallocarray(NULL, count + 1, size);

	for (size_t i = 0; i < count; i++)
		memcpy(moved + places[i] * size, (char *)items + i * size, size);
	free(items);
	return moved;
}

void compact_seal(struct compact_profile *profile, const uint32_t *places)
{
	size_t count = profile->samples.len;

	compact_stop_merging(profile);
	interner_seal(&profile->stacks);
	interner_seal(&profile->label_lists);
	interner_seal(&profile->labels);
	profile->samples.at =
		permute(profile->samples.at, sizeof(struct compact_sample), count, places);
	profile->values.at = permute(
		profile->values.at, profile->tables.n_sample_type * sizeof(int64_t), count, places);
	profile->samples.cap = count;
	profile->values.cap = profile->values.len;
}

Pprof__Label compact_label_message(const struct compact_profile *profile, uint32_t index)
{
	const struct compact_label *label = compact_label(profile, index);
	Pprof__Label message = PPROF__LABEL__INIT;

	PPROF_SET(&message, key, label->key);
	PPROF_SET(&message, str, label->str);
	PPROF_SET(&message, num, label->num);
	PPROF_SET(&message, num_unit, label->num_unit);
	return message;
}

struct packer {
	const struct compact_profile *profile;
	struct arena arena;
	ProtobufCBinaryData *labels; /* each of the profile's, packed */
	VEC(ProtobufCBinaryData) list;
};

static struct packer packer_new(const struct compact_profile *profile)
{
	struct packer packer = { .profile = profile };

	packer.labels = arena_alloc(&packer.arena, profile->labels.count * sizeof(*packer.labels));
	for (uint32_t i = 0; i < profile->labels.count; i++) {
		Pprof__Label label = compact_label_message(profile, i);
		uint8_t bytes[LABEL_SIZE_MAX];
		size_t size = pprof__label__pack(&label, bytes);

		packer.labels[i].len = size;
		packer.labels[i].data = arena_copy(&packer.arena, bytes, size);
	}
	return packer;
}

static void add_labels(struct packer *packer, uint32_t list)
{
	struct index_list labels = compact_list(&packer->profile->label_lists, list);

	for (size_t i = 0; i < labels.len; i++)
		vec_push(&packer->list, packer->labels[labels.at[i]]);
}

static void pack_sample(struct packer *packer, size_t index, byte_vec *out)
{
	const struct compact_profile *profile = packer->profile;
	struct index_list stack = compact_list(&profile->stacks, profile->samples.at[index].stack);
	Pprof__SampleToWrite sample = PPROF__SAMPLE_TO_WRITE__INIT;
	Pprof__OneSample field = PPROF__ONE_SAMPLE__INIT;

	packer->list.len = 0;
	add_labels(packer, profile->samples.at[index].labels);
	add_labels(packer, profile->samples.at[index].times);
	sample.location_id = (uint32_t *)stack.at;
	sample.n_location_id = stack.len;
	sample.value = compact_values(profile, index);
	sample.n_value = profile->tables.n_sample_type;
	sample.label = packer->list.at;
	sample.n_label = packer->list.len;
	field.sample = &sample;
	/* An upper bound saves the pass that finds the exact size. The 6 are tags and lengths. */
	vec_reserve(out, (stack.len + sample.n_value + 6) * VARINT_SIZE_MAX +
				 sample.n_label * (2 + LABEL_SIZE_MAX));
	out->len += pprof__one_sample__pack(&field, out->at + out->len);
}

/*
 * Where stacks recur from second to second, their times would add a third or more to the file. Such
 * a profile is small for the ticks behind it, so it can afford a better compression.
 */
static bool has_many_times(const struct compact_profile *profile)
{
	size_t count = 0;

	vec_for_each(sample, &profile->samples)
		count += compact_list(&profile->label_lists, sample->times).len;
	return 4 * count > 7 * profile->samples.len;
}

/* Returns the size before compression. With @zipped, @out is only a buffer. */
static size_t pack(const struct compact_profile *profile, byte_vec *out, byte_vec *zipped)
{
	struct packer packer = packer_new(profile);
	Pprof__Profile tables = profile->tables;
	bool is_smaller = zipped && has_many_times(profile);
	size_t size = 0;

	tables.n_sample = 0;
	bytes_pack(out, &tables.base);
	for (size_t i = 0; i <= profile->samples.len; i++) {
		bool is_end = i == profile->samples.len;

		if (zipped && (is_end || out->len >= GZIP_MEMBER_SIZE)) {
			(is_smaller ? bytes_gzip_smaller : bytes_gzip)(zipped, out);
			size += out->len;
			out->len = 0;
		}
		if (!is_end)
			pack_sample(&packer, i, out);
	}
	vec_free(&packer.list);
	arena_free(&packer.arena);
	return size;
}

void compact_pack(byte_vec *out, const struct compact_profile *profile)
{
	pack(profile, out, NULL);
}

size_t compact_encode(byte_vec *out, const struct compact_profile *profile)
{
	byte_vec buffer = { 0 };
	size_t size = pack(profile, &buffer, out);

	vec_free(&buffer);
	return size;
}
