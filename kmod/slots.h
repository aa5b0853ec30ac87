/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * A fixed-size, lock-free hash table for the sample path, with non-zero 64-bit keys. Different keys
 * may be used concurrently. The caller must serialise the uses of any one key.
 */
#ifndef PYROPROF_SLOTS_H
#define PYROPROF_SLOTS_H

#include <linux/atomic.h>

/* A key may be in any slot of its bucket, so a search is bounded and needs no tombstones. */
#define PP_BUCKET_SIZE 16

struct pp_slots {
	atomic64_t *keys; /* NULL while there is no table */
	void *values;
	unsigned int bucket_bits, value_size;
};

/* Process context. Values start zeroed, but a reused slot keeps what its last owner left there. */
int pp_slots_init(struct pp_slots *slots, unsigned int bucket_bits, unsigned int value_size);
void pp_slots_uninit(struct pp_slots *slots);

/* The table's size in bytes, or 0 while there is none. */
size_t pp_slots_memory(const struct pp_slots *slots);

static inline unsigned int pp_slots_count(const struct pp_slots *slots)
{
	return PP_BUCKET_SIZE << slots->bucket_bits;
}

/* These return the value, or NULL. Claim a key only after a search has failed to find it. */
void *pp_slots_find(const struct pp_slots *slots, u64 key);
void *pp_slots_claim(const struct pp_slots *slots, u64 key);

/* Returns the value in slot @number, or NULL if that slot is free. */
static inline void *pp_slots_at(const struct pp_slots *slots, unsigned int number)
{
	return atomic64_read(&slots->keys[number]) ? slots->values + number * slots->value_size
						   : NULL;
}

void pp_slots_release(const struct pp_slots *slots, void *value);

#endif
