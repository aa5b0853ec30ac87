// SPDX-License-Identifier: Apache-2.0
/* The walker that the module and the daemon share, on this process's own memory. */
#include <setjmp.h>
#include <stdarg.h>
#include <stdbool.h>
#include <stddef.h>
#include <string.h>
#include <sys/param.h>

#include "../workloads/random_steps.h"
#include "walk.h"

#include <cmocka.h>

#define TAG PYROPROF_ITEM_FIRST_OWN
#define GUARD 64

struct rig {
	struct pp_walk walk;
	size_t reads, bytes, openings, words;
	__u64 opened, opened_size;
	unsigned int fault_every; /* one word in this many cannot be read, if not 0 */
	int late_below;
	bool describes_all;
	__u64 swapped; /* the address of a read that fails so */
	__u64 seen[PP_WALK_SEEN];
	__u64 items[(PYROPROF_MAX_ITEMS_SIZE + GUARD) / 8];
};

static struct rig rig;

static bool pp_walk_read(struct pp_walk *walk, void *to, __u64 from, __u32 size)
{
	uint64_t offset = from - (uintptr_t)maze;

	rig.reads++;
	if (from == rig.swapped) {
		walk->absent_page = from;
		walk->absent_in_swap = true;
		return false;
	}
	if (offset > sizeof(maze) || size > sizeof(maze) - offset)
		return false;
	rig.bytes += size;
	memcpy(to, (char *)maze + offset, size);
	return true;
}

static bool pp_walk_is_late(struct pp_walk *walk)
{
	return walk->fuel < rig.late_below;
}

static __always_inline bool pp_walk_open(struct pp_walk *walk, __u64 from, __u32 size)
{
	uint64_t offset = from - (uintptr_t)maze;

	(void)walk;
	assert_in_range(size, 8, PP_WALK_MAX_OPENED);
	assert_int_equal(rig.opened_size, 0);
	if (offset > sizeof(maze) || size > sizeof(maze) - offset || rig.swapped - from < size)
		return false;
	rig.openings++;
	rig.opened = from;
	rig.opened_size = size;
	return true;
}

static __always_inline bool pp_walk_read_word(__u64 *to, __u64 from)
{
	if (!rig.opened_size || from - rig.opened > rig.opened_size - 8)
		fail_msg("a word was read outside the object that is open");
	if (rig.fault_every && ++rig.words % rig.fault_every == 0)
		return false;
	memcpy(to, (char *)maze + (from - (uintptr_t)maze), sizeof(*to));
	return true;
}

static __always_inline void pp_walk_close(void)
{
	rig.opened_size = 0;
}

static void run(const struct pyroprof_step *steps, size_t count, uint64_t time)
{
	struct pp_op *ops;

	rig.reads = rig.bytes = rig.openings = 0;
	rig.walk = (struct pp_walk){ .time = time,
				     .seen = rig.describes_all ? NULL : rig.seen,
				     .items = (__u8 *)rig.items,
				     .size = PYROPROF_MAX_ITEMS_SIZE,
				     .fuel = PYROPROF_WALK_FUEL };
	assert_true(pp_walk_check(steps, count));
	ops = test_malloc(pp_walk_max_ops(steps, count) * sizeof(*ops));
	pp_walk_translate(steps, count, ops);
	pp_walk_run(&rig.walk, 7, ops);
	test_free(ops);
	assert_int_equal(rig.opened_size, 0);
}

static size_t count_items(uint16_t tag)
{
	const struct pyroprof_item *item;
	size_t count = 0, at = 0;

	for (; at < rig.walk.used; at += sizeof(*item) + ((item->size + 7U) & ~7U)) {
		item = (const void *)(rig.walk.items + at);
		count += item->tag == tag;
	}
	assert_int_equal(at, rig.walk.used);
	return count;
}

/* A list of three nodes of two words, with the values 5, 6 and 5. */
static const struct pyroprof_step *describe_list(size_t *count)
{
	static struct pyroprof_step steps[] = {
		{ .action = PYROPROF_STEP_SET, .slot = 2 },
		{ .action = PYROPROF_STEP_LIST, .slot = 2, .base = 2, .size = 3 },
		{ .action = PYROPROF_STEP_COPY, .base = 2, .size = TAG, .offset = 8, .limit = 8 },
		{ .action = PYROPROF_STEP_ONCE },
		{ .action = PYROPROF_STEP_NOTE, .size = TAG + 1 },
	};
	const uint64_t nodes[] = { (uintptr_t)&maze[2], 5, (uintptr_t)&maze[4], 6, 0, 5 };

	memcpy(maze, nodes, sizeof(nodes));
	memset(rig.seen, 0, sizeof(rig.seen));
	steps[0].offset = (uintptr_t)maze;
	*count = sizeof(steps) / sizeof(*steps);
	return steps;
}

static void test_a_thing_is_described_until_seen_and_again_later(void **state)
{
	size_t count;
	const struct pyroprof_step *steps = describe_list(&count);

	(void)state;
	run(steps, count, 0);
	assert_int_equal(count_items(PYROPROF_ITEM_KEY), 3);
	assert_int_equal(count_items(TAG), 2);
	assert_int_equal(count_items(TAG + 1), 2);
	maze[3] = 8;
	run(steps, count, 0);
	assert_int_equal(count_items(TAG), 1);
	run(steps, count, 1ULL << PYROPROF_SEEN_NS_BITS);
	assert_int_equal(count_items(TAG), 2);
	assert_int_equal(count_items(PYROPROF_ITEM_CUT), 0);
}

static void test_a_read_of_a_swapped_page_says_where_to_go_on(void **state)
{
	const struct pyroprof_step steps[] = {
		{ .action = PYROPROF_STEP_SET, .slot = 2, .offset = (uintptr_t)maze },
		{ .action = PYROPROF_STEP_GROUP, .size = 4, .limit = PYROPROF_GROUP_REPEATABLE },
		{ .action = PYROPROF_STEP_NOTE, .size = TAG },
		{ .action = PYROPROF_STEP_GROUP, .size = 1 },
		{ .action = PYROPROF_STEP_LOAD, .slot = 3, .base = 2, .size = 8, .offset = 8 },
		{ .action = PYROPROF_STEP_NOTE, .size = TAG },
		{ .action = PYROPROF_STEP_NOTE, .size = TAG + 1 },
	};
	const struct pyroprof_item *item = (const void *)&rig.items[2];
	const struct pyroprof_absence *absence = (const void *)(item + 1);

	(void)state;
	rig.swapped = (uintptr_t)&maze[1];
	run(steps, sizeof(steps) / sizeof(*steps), 0);
	rig.swapped = 0;
	assert_int_equal(count_items(PYROPROF_ITEM_ABSENT), 1);
	assert_int_equal(item->tag, PYROPROF_ITEM_ABSENT);
	assert_int_equal(item->value, 1);
	assert_true(absence->swapped && absence->repeatable);
	assert_int_equal(absence->slots[2], (uintptr_t)maze);
	assert_int_equal(count_items(TAG), 0);
	assert_int_equal(count_items(TAG + 1), 1);
}

static void test_a_cycle_and_a_wild_link_end_in_a_cut(void **state)
{
	size_t count;
	const struct pyroprof_step *steps = describe_list(&count);

	(void)state;
	maze[4] = (uintptr_t)maze;
	run(steps, count, 0);
	assert_int_equal(count_items(PYROPROF_ITEM_CUT), 1);
	maze[4] = UINT64_MAX - 8;
	run(steps, count, 0);
	assert_int_equal(count_items(PYROPROF_ITEM_KEY), 3);
	assert_int_equal(count_items(PYROPROF_ITEM_CUT), 1);
}

static void test_a_loop_that_reads_nothing_ends_when_it_is_late(void **state)
{
	const struct pyroprof_step forever = { .action = PYROPROF_STEP_ARRAY,
					       .slot = 2,
					       .offset = 1 };
	const struct pyroprof_step note = { .action = PYROPROF_STEP_NOTE, .size = TAG };
	struct pyroprof_step steps[] = { forever, note };

	(void)state;
	steps[0].size = 1;
	rig.late_below = PYROPROF_WALK_FUEL - 1000;
	run(steps, 2, 0);
	rig.late_below = 0;
	assert_in_range(count_items(TAG), 450, 600);
	assert_int_equal(count_items(PYROPROF_ITEM_CUT), 1);
}

static void test_bodies_that_overlap_or_nest_too_deep_are_refused(void **state)
{
	struct pyroprof_step steps[PYROPROF_WALK_DEPTH + 1] = { { 0 } };

	(void)state;
	for (size_t i = 0; i <= PYROPROF_WALK_DEPTH; i++)
		steps[i] = (struct pyroprof_step){ .action = PYROPROF_STEP_GROUP,
						   .size = PYROPROF_WALK_DEPTH - i };
	assert_true(pp_walk_check(steps + 1, PYROPROF_WALK_DEPTH));
	assert_false(pp_walk_check(steps, PYROPROF_WALK_DEPTH + 1));
	assert_false(pp_walk_check(steps + 1, PYROPROF_WALK_DEPTH - 1));
	steps[1].size = 1;
	assert_false(pp_walk_check(steps + 1, PYROPROF_WALK_DEPTH));
}

static void test_random_walkers_keep_to_their_fuel_and_their_room(void **state)
{
	static const char untouched[GUARD];
	struct pyroprof_step steps[PYROPROF_MAX_STEPS] = { { 0 } };
	unsigned int seed = 1, cut = 0;

	(void)state;
	fill_maze(&seed);
	for (int i = 0; i < 20000; i++) {
		size_t count = random_steps(&seed, steps);

		if (!pp_walk_check(steps, count))
			continue;
		run(steps, count, 0);
		cut += count_items(PYROPROF_ITEM_CUT) > 0;
		assert_true(MAX(rig.reads, rig.openings) <= PYROPROF_WALK_FUEL);
		assert_true(rig.bytes <= 65 * (size_t)PYROPROF_WALK_FUEL);
		assert_memory_equal(rig.walk.items + PYROPROF_MAX_ITEMS_SIZE, untouched, GUARD);
	}
	assert_true(cut > 1000);
}

static void test_loads_from_one_object_read_it_once(void **state)
{
	const __u8 load = PYROPROF_STEP_LOAD;
	const struct pyroprof_step steps[] = {
		{ .action = PYROPROF_STEP_SET, .slot = 2, .offset = (uintptr_t)maze },
		{ .action = load, .slot = 3, .base = 2, .size = 8, .offset = 16, .limit = ~0ULL },
		{ .action = load, .slot = 4, .base = 2, .size = 1, .offset = 1, .limit = ~0ULL },
		{ .action = load, .slot = 2, .base = 2, .size = 8, .offset = 24, .limit = ~0ULL },
		{ .action = load, .slot = 5, .base = 2, .size = 8, .limit = 0xf0 },
	};
	const uint64_t words[] = { 0x332211, 0, 7, (uintptr_t)&maze[4], 0xabc };

	(void)state;
	memcpy(maze, words, sizeof(words));
	run(steps, sizeof(steps) / sizeof(*steps), 0);
	assert_int_equal(rig.walk.slots[3], 7);
	assert_int_equal(rig.walk.slots[4], 0x22);
	assert_int_equal(rig.walk.slots[5], 0xb0);
	assert_int_equal(rig.openings, 2);
	assert_int_equal(rig.reads, 0);
}

/* A plain reading of uapi/pyroprof.h, which runs steps as they are. It has no limit but @turns. */
static struct {
	struct pp_walk walk;
	int turns;
	__u64 items[PYROPROF_MAX_ITEMS_SIZE / 8];
} model;

static __u64 model_address(const struct pyroprof_step *step)
{
	const __u64 *slots = model.walk.slots;

	return slots[step->base] + slots[step->index] * step->scale + step->offset;
}

static bool model_step(const struct pyroprof_step *step, __u32 first_item)
{
	struct pp_walk *walk = &model.walk;
	__u64 *slot = &walk->slots[step->slot], address = model_address(step), value = 0, *to;
	__u64 wanted = step->slot ? *slot : step->limit, size = MIN(wanted, step->limit);
	__u32 before = walk->used;

	switch (step->action) {
	case PYROPROF_STEP_SET:
		*slot = address;
		return true;
	case PYROPROF_STEP_LOAD:
		if (!pp_walk_read(walk, &value, address, step->size))
			return false;
		*slot = value & step->limit;
		return true;
	case PYROPROF_STEP_REQUIRE:
		return address <= step->limit;
	case PYROPROF_STEP_NOTE:
		return pp_walk_item(walk, step->size, address, 0);
	case PYROPROF_STEP_COPY:
		model.turns -= (int)(size / 1024);
		to = pp_walk_item(walk, step->size, size < wanted, size);
		if (to && pp_walk_read(walk, to, address, size))
			return true;
		walk->used = before;
		return false;
	default:
		return step->action == PYROPROF_STEP_ONCE && pp_walk_once(walk, first_item);
	}
}

/* Runs one iteration of a body. */
/* NOLINTNEXTLINE(misc-no-recursion): to PYROPROF_WALK_DEPTH */
static void model_body(const struct pyroprof_step *step, size_t count)
{
	const struct pyroprof_step *end = step + count;
	__u32 first_item = model.walk.used;

	model.turns--;
	for (; step < end; step += 1 + (pp_step_has_body(step) ? step->size : 0)) {
		__u64 *slot = &model.walk.slots[step->slot];

		if (!pp_step_has_body(step) && !model_step(step, first_item))
			return;
		if (step->action == PYROPROF_STEP_GROUP)
			model_body(step + 1, step->size);
		while (step->action == PYROPROF_STEP_LIST && *slot && model.turns > 0) {
			model_body(step + 1, step->size);
			if (*slot && !pp_walk_read(&model.walk, slot, model_address(step), 8)) {
				pp_walk_item(&model.walk, PYROPROF_ITEM_CUT, 0, 0);
				break;
			}
		}
		for (; step->action == PYROPROF_STEP_ARRAY && *slot < model_address(step) &&
		       model.turns > 0;
		     *slot += step->limit)
			model_body(step + 1, step->size);
	}
}

static void test_random_walkers_do_what_their_steps_say(void **state)
{
	struct pyroprof_step steps[PYROPROF_MAX_STEPS] = { { 0 } };
	unsigned int seed = 2, compared = 0;

	(void)state;
	fill_maze(&seed);
	for (int i = 0; i < 40000; i++) {
		size_t count = random_steps(&seed, steps);

		if (!pp_walk_check(steps, count))
			continue;
		model.turns = 200;
		model.walk = (struct pp_walk){ .items = (__u8 *)model.items,
					       .size = sizeof(model.items) - 16 };
		model_body(steps, count);
		if (model.turns <= 0 || model.walk.fuel < 0 || model.walk.credit < -1000)
			continue;
		rig.describes_all = true;
		rig.fault_every = i % 2 * 5;
		run(steps, count, 0);
		rig.describes_all = false;
		rig.fault_every = 0;
		assert_int_equal(rig.walk.used, 16 + model.walk.used);
		assert_memory_equal(&rig.items[2], model.items, model.walk.used);
		assert_memory_equal(rig.walk.slots, model.walk.slots, sizeof(model.walk.slots));
		compared += model.walk.used && rig.openings;
	}
	assert_true(compared > 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_a_thing_is_described_until_seen_and_again_later),
		cmocka_unit_test(test_a_read_of_a_swapped_page_says_where_to_go_on),
		cmocka_unit_test(test_a_cycle_and_a_wild_link_end_in_a_cut),
		cmocka_unit_test(test_a_loop_that_reads_nothing_ends_when_it_is_late),
		cmocka_unit_test(test_bodies_that_overlap_or_nest_too_deep_are_refused),
		cmocka_unit_test(test_random_walkers_keep_to_their_fuel_and_their_room),
		cmocka_unit_test(test_loads_from_one_object_read_it_once),
		cmocka_unit_test(test_random_walkers_do_what_their_steps_say),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
