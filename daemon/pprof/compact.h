/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A pprof profile whose samples refer to their stacks and labels by index. A large host has many
 * times more samples than stacks, so this takes a small part of a whole message's memory. Any
 * number of threads may read one that no longer changes.
 */
#pragma once

#include "base/bytes.h"
#include "base/interner.h"
#include "model/types.h"
#include "pprof/pprof.pb-c.h"

/* As a Pprof__Label. */
struct compact_label {
	int64_t key, str, num, num_unit;
};

struct compact_sample {
	uint32_t stack, labels; /* indexes into the stacks and the label lists */
	uint32_t times; /* another label list: its time labels, which few samples have in common */
};

struct index_list {
	const uint32_t *at;
	size_t len;
};

/* An id is its entry's index plus one. */
struct compact_profile {
	Pprof__Profile tables; /* everything but the samples, which must not be read from here */
	struct interner stacks; /* lists of location ids, the leaf first; the first is empty */
	struct interner label_lists; /* lists of indexes into @labels; the first is empty */
	struct interner labels;
	VEC(struct compact_sample) samples;
	VEC(int64_t) values; /* by sample, and then by sample type */

	/* Private. */
	struct interner sample_index;
};

void compact_init(struct compact_profile *profile);

/* Frees the samples, but nothing that the tables point to. */
void compact_uninit(struct compact_profile *profile);

static inline uint32_t compact_add_list(struct interner *lists, const uint32_t *items, size_t count)
{
	return intern(lists, items, count * sizeof(*items));
}

static inline uint32_t compact_add_label(struct compact_profile *profile,
					 struct compact_label label)
{
	return intern_fixed(&profile->labels, &label, sizeof(label));
}

/* Adds @values to an equal sample, if there is one since compact_stop_merging(). Returns which. */
size_t compact_add_sample(struct compact_profile *profile, struct compact_sample sample,
			  const int64_t *values);
void compact_stop_merging(struct compact_profile *profile);

/* Adds a sample that never merges with another. */
void compact_append_sample(struct compact_profile *profile, struct compact_sample sample,
			   const int64_t *values);

/* Moves sample N to the index @places[N], and frees what only adding needs. */
void compact_seal(struct compact_profile *profile, const uint32_t *places);

static inline struct index_list compact_list(const struct interner *lists, uint32_t index)
{
	size_t size;
	const uint32_t *items = interned(lists, index, &size);

	return (struct index_list){ items, size / sizeof(*items) };
}

static inline const struct compact_label *compact_label(const struct compact_profile *profile,
							uint32_t index)
{
	return interned_fixed(&profile->labels, index, sizeof(struct compact_label));
}

static inline int64_t *compact_values(const struct compact_profile *profile, size_t sample)
{
	return profile->values.at + sample * profile->tables.n_sample_type;
}

Pprof__Label compact_label_message(const struct compact_profile *profile, uint32_t index);

/* Appends the profile in pprof's wire format. */
void compact_pack(byte_vec *out, const struct compact_profile *profile);

/* Likewise, gzipped, and without ever holding it all uncompressed. Returns that size. */
size_t compact_encode(byte_vec *out, const struct compact_profile *profile);
