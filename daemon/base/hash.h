/* SPDX-License-Identifier: Apache-2.0 */
/* The hash function of tables and interners. Any thread. */
#pragma once

#include <string.h>

#include "base/util.h"

static inline uint64_t hash_mix(uint64_t hash, uint64_t word)
{
	hash = (hash ^ word) * UINT64_C(0x9e3779b97f4a7c15);
	return hash ^ (hash >> 32);
}

static inline uint32_t hash_bytes(const void *key, size_t size)
{
	const uint8_t *bytes = key;
	uint64_t hash = size, word;

	for (; size >= sizeof(word); bytes += sizeof(word), size -= sizeof(word)) {
		memcpy(&word, bytes, sizeof(word));
		hash = hash_mix(hash, word);
	}
	if (size) {
		for (word = 0; size; size--)
			word = word << 8 | bytes[size - 1];
		hash = hash_mix(hash, word);
	}
	return (uint32_t)hash_mix(hash, 0);
}
