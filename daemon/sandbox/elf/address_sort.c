// SPDX-License-Identifier: Apache-2.0
/* A radix sort in place, from the highest bits in which the addresses differ. */
#include "sandbox/elf/address_sort.h"

#define DIGIT_BITS 8
#define BUCKETS (1U << DIGIT_BITS)
#define FEW 32

static void insertion_sort(struct addressed *all, size_t count)
{
	for (size_t i = 1, to; i < count; i++) {
		const struct addressed item = all[i];

		for (to = i; to && all[to - 1].address > item.address; to--)
			all[to] = all[to - 1];
		all[to] = item;
	}
}

/* Moves each item to the bucket of its digit, and gives the index at which each bucket ends. */
static void distribute(struct addressed *all, size_t count, uint64_t lowest, int shift,
		       size_t ends[BUCKETS])
{
	size_t next[BUCKETS];

	for (size_t i = 0; i < count; i++)
		ends[(all[i].address - lowest) >> shift]++;
	for (size_t bucket = 0, total = 0; bucket < BUCKETS; bucket++) {
		next[bucket] = total;
		total += ends[bucket];
		ends[bucket] = total;
	}
	for (size_t bucket = 0; bucket < BUCKETS; bucket++) {
		while (next[bucket] < ends[bucket]) {
			const struct addressed item = all[next[bucket]];
			size_t to = next[(item.address - lowest) >> shift]++;

			if ((item.address - lowest) >> shift == bucket)
				continue;
			all[next[bucket]] = all[to];
			all[to] = item;
		}
	}
}

/* NOLINTNEXTLINE(misc-no-recursion): each level takes DIGIT_BITS of an address */
void address_sort(struct addressed *all, size_t count)
{
	uint64_t lowest = UINT64_MAX, highest = 0;
	bool sorted = true;

	if (count <= FEW) {
		insertion_sort(all, count);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		sorted &= all[i].address >= highest;
		lowest = MIN(lowest, all[i].address);
		highest = MAX(highest, all[i].address);
	}
	if (!sorted) {
		int shift = MAX(64 - __builtin_clzll(highest - lowest) - DIGIT_BITS, 0);
		size_t ends[BUCKETS] = { 0 };

		distribute(all, count, lowest, shift, ends);
		for (size_t bucket = 0, first = 0; bucket < BUCKETS; first = ends[bucket++])
			address_sort(all + first, ends[bucket] - first);
	}
}
