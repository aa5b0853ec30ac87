// SPDX-License-Identifier: Apache-2.0
#include "lang/remote_walk.h"

#include <sys/auxv.h>

#include "binary/walker_output.h"
#include "walk.h"

#define WALK_MAX_NS (500 * NS_PER_MS)

void remote_walk_prepare(byte_vec *walkers, const struct space *space)
{
	struct walker walker;

	for (size_t i = 0; space && i < space->mappings.len; i++) {
		for (size_t number = 0; number < walker_count(&space->mappings.at[i]); number++) {
			walker_of(&space->mappings.at[i], number, &walker);
			if (pp_walk_check(walker.steps, walker.count) &&
			    walkers->len < PYROPROF_LAYOUT_WALKERS * sizeof(walker))
				vec_append(walkers, &walker, sizeof(walker));
		}
	}
}

static bool pp_walk_read(struct pp_walk *walk, void *to, __u64 from, __u32 size)
{
	return remote_read(walk->context, to, from, size);
}

static bool pp_walk_is_late(struct pp_walk *walk)
{
	return now_ns() > walk->time + WALK_MAX_NS;
}

/* Another process's memory has no faster way in. */
static __always_inline bool pp_walk_open(struct pp_walk *walk, __u64 from, __u32 size)
{
	(void)walk, (void)from, (void)size;
	return false;
}

/* NOLINTNEXTLINE(readability-non-const-parameter): walk.h declares it */
static __always_inline bool pp_walk_read_word(__u64 *to, __u64 from)
{
	(void)to, (void)from;
	return false;
}

static __always_inline void pp_walk_close(void)
{
}

static struct pp_walk begin_walk(struct remote *remote)
{
	struct pp_walk walk = {
		.context = remote,
		.time = now_ns(),
		.items = xreallocarray(NULL, PYROPROF_MAX_ITEMS_SIZE, 1),
		.size = PYROPROF_MAX_ITEMS_SIZE,
		.fuel = PYROPROF_WALK_FUEL,
	};

	/* NOLINTNEXTLINE(performance-no-int-to-ptr): the kernel gives every process random bytes */
	memcpy(&walk.seed, (void *)getauxval(AT_RANDOM), sizeof(walk.seed));
	return walk;
}

static void end_walk(struct pp_walk *walk, byte_vec *items)
{
	vec_append(items, walk->items, walk->used);
	free(walk->items);
	free(walk->seen);
}

byte_vec remote_walk(const byte_vec *walkers, struct remote *remote, const struct sample *sample)
{
	const struct walker *all = (const void *)walkers->at;
	struct pp_op ops[PP_WALK_MAX_OPS];
	byte_vec items = { 0 };
	struct pp_walk walk;

	if (!walkers->len)
		return items;
	walk = begin_walk(remote);
	walk.registers = (const __u64 *)sample->registers.value;
	walk.register_count = REGISTER_COUNT;
	walk.thread_pointer = sample->thread_pointer;
	/* With this table, a recursive function's names are copied only once. */
	walk.seen = xzalloc(PP_WALK_SEEN * sizeof(*walk.seen));
	for (size_t i = 0; i < walkers->len / sizeof(*all); i++) {
		pp_walk_translate(all[i].steps, all[i].count, ops);
		pp_walk_run(&walk, all[i].id, ops);
	}
	end_walk(&walk, &items);
	return items;
}

void remote_walk_repeat(const byte_vec *walkers, struct remote *remote, uint64_t id, size_t step,
			const __u64 *slots, byte_vec *items)
{
	const struct walker *all = (const void *)walkers->at;
	struct pp_walk walk = begin_walk(remote);
	struct pp_op ops[PP_WALK_MAX_OPS];

	memcpy(walk.slots, slots, sizeof(walk.slots));
	for (size_t i = 0; i < walkers->len / sizeof(*all); i++) {
		if (all[i].id != id || step >= all[i].count ||
		    all[i].steps[step].action != PYROPROF_STEP_GROUP)
			continue;
		pp_walk_translate(&all[i].steps[step + 1], all[i].steps[step].size, ops);
		pp_walk_ops(&walk, ops);
	}
	end_walk(&walk, items);
}
