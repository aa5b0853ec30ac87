/* SPDX-License-Identifier: Apache-2.0 */
/* Makes random walker programs, most of them valid, that run over memory full of cycles. */
#pragma once

#include <stdint.h>
#include <stdlib.h>
#include <uapi/pyroprof.h>

#define MAZE_WORDS 16384

static uint64_t maze[MAZE_WORDS];

static inline uint64_t random_value(unsigned int *seed)
{
	const uint64_t wide = (uint64_t)rand_r(seed) << 33 ^ rand_r(seed);
	const uint64_t values[] = { 0, 8, wide % 64, wide, UINT64_MAX, 0xffffffff81000000 };

	return rand_r(seed) % 2 ? (uintptr_t)&maze[wide % MAZE_WORDS] : values[rand_r(seed) % 6];
}

static inline void fill_maze(unsigned int *seed)
{
	for (size_t i = 0; i < MAZE_WORDS; i++)
		maze[i] = i % 64 ? (uintptr_t)&maze[rand_r(seed) % MAZE_WORDS] : random_value(seed);
}

static inline struct pyroprof_step random_step(unsigned int *seed, size_t left)
{
	struct pyroprof_step step = { .action = rand_r(seed) % __PYROPROF_STEP_COUNT };

	step.slot = 2 + rand_r(seed) % 3;
	step.base = rand_r(seed) % 5;
	step.index = rand_r(seed) % 8 ? 0 : rand_r(seed) % PYROPROF_WALK_SLOTS;
	step.scale = (int16_t)rand_r(seed);
	step.offset = step.base ? 8 * (uint64_t)(rand_r(seed) % 2) : random_value(seed);
	step.limit = rand_r(seed) % 4 ? UINT64_MAX : random_value(seed);
	if (step.action == PYROPROF_STEP_GROUP)
		step.limit = rand_r(seed) % 2 * PYROPROF_GROUP_REPEATABLE;
	step.size = step.action >= PYROPROF_STEP_GROUP ? left - rand_r(seed) % 2 * (left / 2) : 8;
	if (step.action == PYROPROF_STEP_NOTE || step.action == PYROPROF_STEP_COPY) {
		step.size = PYROPROF_ITEM_FIRST_OWN;
		step.limit = rand_r(seed) % (rand_r(seed) % 4 ? 64 : PYROPROF_MAX_COPY_SIZE);
	}
	return step;
}

/* Returns the number of instructions. */
static inline size_t random_steps(unsigned int *seed, struct pyroprof_step *steps)
{
	size_t count = 4 + rand_r(seed) % 24;

	for (size_t i = 0; i < count; i++)
		steps[i] = i < 3 ? (struct pyroprof_step){ .slot = 2 + i,
							   .offset = random_value(seed) }
				 : random_step(seed, count - i - 1);
	/* Some neighbours load from one object, since those are read together. */
	for (size_t i = 4; i < count; i++) {
		if (steps[i - 1].action != PYROPROF_STEP_LOAD || rand_r(seed) % 4 == 0)
			continue;
		steps[i] = steps[i - 1];
		steps[i].slot = 2 + rand_r(seed) % 6;
		steps[i].size = 1 + rand_r(seed) % 8;
		steps[i].offset += rand_r(seed) % 600 - 300;
	}
	for (int spoilt = rand_r(seed) % 6 - 3; spoilt > 0; spoilt--)
		((uint8_t *)steps)[rand_r(seed) % (count * sizeof(*steps))] = rand_r(seed);
	return count;
}
