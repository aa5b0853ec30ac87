// SPDX-License-Identifier: GPL-2.0-only
#include "slots.h"

#include <linux/errno.h>
#include <linux/numa.h>

#include "memory.h"

static size_t size_of(const struct pp_slots *slots)
{
	return pp_slots_count(slots) * (sizeof(atomic64_t) + slots->value_size);
}

int pp_slots_init(struct pp_slots *slots, unsigned int bucket_bits, unsigned int value_size)
{
	slots->bucket_bits = bucket_bits;
	slots->value_size = value_size;
	slots->keys = pp_memory_alloc(size_of(slots), NUMA_NO_NODE);
	if (!slots->keys)
		return -ENOMEM;
	slots->values = slots->keys + pp_slots_count(slots);
	return 0;
}

void pp_slots_uninit(struct pp_slots *slots)
{
	pp_memory_free(slots->keys, size_of(slots));
	slots->keys = NULL;
}

size_t pp_slots_memory(const struct pp_slots *slots)
{
	return slots->keys ? size_of(slots) : 0;
}

/* Returns the first slot of @key's bucket. hash_64() spread aligned addresses badly before 4.7. */
static unsigned int first_of(const struct pp_slots *slots, u64 key)
{
	return (key * 0x9e3779b97f4a7c15ULL >> (64 - slots->bucket_bits)) * PP_BUCKET_SIZE;
}

void *pp_slots_find(const struct pp_slots *slots, u64 key)
{
	unsigned int first = first_of(slots, key), i;

	for (i = first; i < first + PP_BUCKET_SIZE; i++) {
		if (atomic64_read(&slots->keys[i]) == key)
			return slots->values + i * slots->value_size;
	}
	return NULL;
}

void *pp_slots_claim(const struct pp_slots *slots, u64 key)
{
	unsigned int first = first_of(slots, key), i;

	for (i = first; i < first + PP_BUCKET_SIZE; i++) {
		if (!atomic64_read(&slots->keys[i]) && !atomic64_cmpxchg(&slots->keys[i], 0, key))
			return slots->values + i * slots->value_size;
	}
	return NULL;
}

void pp_slots_release(const struct pp_slots *slots, void *value)
{
	/* Pairs with the cmpxchg of the next claim: this owner is done with the value. */
	atomic64_set_release(&slots->keys[(value - slots->values) / slots->value_size], 0);
}
