// SPDX-License-Identifier: Apache-2.0
#include "collect/packed_stack.h"

#include <string.h>

#define PACKED_BLOCK 256

/* A packed stack has a flag byte for each block, and then the blocks that were kept. */
static size_t index_size(size_t size)
{
	return roundup(howmany(size, PACKED_BLOCK), sizeof(uint64_t));
}

static bool is_kept(const uint8_t *block, size_t size)
{
	static const uint8_t zeros[PACKED_BLOCK];

	return memcmp(block, zeros, size) != 0;
}

size_t packed_stack_size(const uint8_t *stack, size_t size)
{
	size_t packed = index_size(size);

	for (size_t at = 0; at < size; at += PACKED_BLOCK) {
		size_t length = MIN(size - at, PACKED_BLOCK);

		packed += is_kept(stack + at, length) ? length : 0;
	}
	return packed;
}

void packed_stack_pack(uint8_t *to, const uint8_t *stack, size_t size)
{
	uint8_t *kept = to;

	to += index_size(size);
	for (size_t at = 0; at < size; at += PACKED_BLOCK) {
		size_t length = MIN(size - at, PACKED_BLOCK);

		kept[at / PACKED_BLOCK] = is_kept(stack + at, length);
		if (kept[at / PACKED_BLOCK])
			to = mempcpy(to, stack + at, length);
	}
}

const uint8_t *packed_stack_in_place(const uint8_t *packed, size_t size)
{
	return memchr(packed, 0, howmany(size, PACKED_BLOCK)) ? NULL : packed + index_size(size);
}

void packed_stack_unpack(uint8_t *to, const uint8_t *packed, size_t size)
{
	const uint8_t *from = packed + index_size(size);

	for (size_t at = 0; at < size; at += PACKED_BLOCK) {
		size_t length = MIN(size - at, PACKED_BLOCK);

		if (packed[at / PACKED_BLOCK]) {
			memcpy(to + at, from, length);
			from += length;
		} else {
			memset(to + at, 0, length);
		}
	}
}
