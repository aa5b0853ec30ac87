/* SPDX-License-Identifier: Apache-2.0 */
/* Bounds-checked access to a sample's stack copy and registers. Any thread. */
#pragma once

#include <string.h>

#include "model/event.h"

static inline uint64_t word_size(const struct sample *sample)
{
	return sample->is_32bit ? sizeof(uint32_t) : sizeof(uint64_t);
}

/* NULL if the word was not copied. */
static inline const uint8_t *stack_word(const struct sample *sample, uint64_t address)
{
	uint64_t offset = address - sample->stack_address;

	if (offset <= sample->stack_size && sample->stack_size - offset >= word_size(sample))
		return sample->stack + offset;
	for (size_t i = 0; i < sample->far_count; i++) {
		offset = address - sample->far_stack[i].address;
		if (offset <= PYROPROF_STACK_BLOCK_SIZE - word_size(sample))
			return sample->far_stack[i].bytes + offset;
	}
	return NULL;
}

static inline bool stack_read(const struct sample *sample, uint64_t address, uint64_t *value)
{
	const uint8_t *word = stack_word(sample, address);
	uint32_t narrow;

	if (!word)
		return false;
	if (sample->is_32bit) {
		memcpy(&narrow, word, sizeof(narrow));
		*value = narrow;
	} else {
		memcpy(value, word, sizeof(*value));
	}
	return true;
}

static inline bool register_read(const struct registers *registers, uint64_t number,
				 uint64_t *value)
{
	if (number >= REGISTER_COUNT || !(registers->valid & UINT64_C(1) << number))
		return false;
	*value = registers->value[number];
	return true;
}

static inline void register_write(struct registers *registers, unsigned int number, uint64_t value)
{
	registers->value[number] = value;
	registers->valid |= UINT64_C(1) << number;
}
