/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Packs a copy of a stack by omitting its blocks of zeros, which are mostly large, unused locals.
 * In each function, @size is the unpacked size. Any thread.
 */
#pragma once

#include "base/util.h"

size_t packed_stack_size(const uint8_t *stack, size_t size);
void packed_stack_pack(uint8_t *to, const uint8_t *stack, size_t size);

/* Returns the stack's bytes inside @packed, or NULL if a block was omitted. */
const uint8_t *packed_stack_in_place(const uint8_t *packed, size_t size);
void packed_stack_unpack(uint8_t *to, const uint8_t *packed, size_t size);
