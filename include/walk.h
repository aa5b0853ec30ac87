/* SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0 */
/*
 * Validates and interprets a walker program, as uapi/pyroprof.h defines it. A step is an
 * instruction, a slot is a register, and an item is an output record.
 *
 * The module runs this code on the sample path, so it must not sleep, lock or allocate. The daemon
 * runs it on sleeping threads, whose memory the module cannot read.
 *
 * The file that includes this one provides bool, memcpy(), memset(), pp_walk_read() and
 * pp_walk_is_late().
 */
#ifndef PYROPROF_WALK_H
#define PYROPROF_WALK_H

#include <uapi/pyroprof.h>

#define PP_WALK_SEEN 4096
#define PP_WALK_LOWEST_ADDRESS 4096

/* Fuel bounds the work of one sample. A step costs 1, and these are the other costs and limits. */
#define PP_WALK_BYTES_PER_FUEL 64
#define PP_WALK_FAULT_FUEL 64
#define PP_WALK_FUEL_PER_CLOCK 128

struct pp_walk {
	void *context;
	const __u64 *registers;
	__u32 register_count;
	__u64 thread_pointer;
	__u64 seed; /* for hashing keys; secret, so that no process can forge another's key */
	__u64 time;
	__u64 *seen; /* a cache of PP_WALK_SEEN reported keys, or NULL to describe every key */
	__u64 era; /* changing this invalidates all of @seen */
	__u8 *items;
	__u32 size, used;
	int fuel; /* negative once the fuel, the time or the room for items has run out */

	/* A read that fails may set these, as in struct pyroprof_absence. */
	__u64 absent_page;
	bool absent_in_swap;

	/* Private. */
	__u64 slots[PYROPROF_WALK_SLOTS];
	__u64 *last_seen;
};

/* Returns whether all bytes were read. */
static bool pp_walk_read(struct pp_walk *walk, void *to, __u64 from, __u32 size);
static bool pp_walk_is_late(struct pp_walk *walk);

static inline bool pp_step_has_body(const struct pyroprof_step *step)
{
	return step->action >= PYROPROF_STEP_GROUP;
}

static inline bool pp_step_is_valid(const struct pyroprof_step *step)
{
	if ((step->slot | step->base | step->index) >= PYROPROF_WALK_SLOTS)
		return false;
	switch (step->action) {
	case PYROPROF_STEP_LOAD:
		return step->slot && step->size && step->size <= sizeof(__u64);
	case PYROPROF_STEP_SET:
	case PYROPROF_STEP_REGISTER:
	case PYROPROF_STEP_LIST:
	case PYROPROF_STEP_ARRAY:
		return step->slot;
	case PYROPROF_STEP_NOTE:
	case PYROPROF_STEP_COPY:
		return step->size >= PYROPROF_ITEM_FIRST_OWN &&
		       step->limit <= PYROPROF_MAX_COPY_SIZE;
	default:
		return step->action < __PYROPROF_STEP_COUNT;
	}
}

/* Returns whether @steps are safe to run. Each body must end within the body that encloses it. */
static inline bool pp_walk_check(const struct pyroprof_step *steps, __u32 count)
{
	__u32 ends[PYROPROF_WALK_DEPTH + 1] = { count }, depth = 0, i;

	for (i = 0; i < count; i++) {
		while (ends[depth] == i)
			depth--;
		if (!pp_step_is_valid(&steps[i]))
			return false;
		if (!pp_step_has_body(&steps[i]))
			continue;
		if (depth == PYROPROF_WALK_DEPTH || i + 1 + steps[i].size > ends[depth])
			return false;
		ends[++depth] = i + 1 + steps[i].size;
	}
	return count && count <= PYROPROF_MAX_STEPS;
}

static inline __u64 *pp_walk_slot(struct pp_walk *walk, __u8 number)
{
	return &walk->slots[number % PYROPROF_WALK_SLOTS];
}

static inline __u64 pp_walk_address(struct pp_walk *walk, const struct pyroprof_step *step)
{
	return *pp_walk_slot(walk, step->base) + *pp_walk_slot(walk, step->index) * step->scale +
	       step->offset;
}

static inline bool pp_walk_fetch(struct pp_walk *walk, void *to, __u64 from, __u32 size)
{
	if (from < PP_WALK_LOWEST_ADDRESS)
		return false;
	walk->fuel -= size / PP_WALK_BYTES_PER_FUEL;
	if (pp_walk_read(walk, to, from, size))
		return true;
	walk->fuel -= PP_WALK_FAULT_FUEL;
	return false;
}

/* Appends an item, and returns where its @size bytes go, or NULL. Always leaves room for a CUT. */
static inline __u64 *pp_walk_item(struct pp_walk *walk, __u16 tag, __u32 value, __u16 size)
{
	struct pyroprof_item *item = (struct pyroprof_item *)(walk->items + walk->used);
	__u32 words = (size + 7) / 8;
	__u64 *bytes = (__u64 *)item + 1;

	if (walk->used + 8 * (1 + words + (tag != PYROPROF_ITEM_CUT)) > walk->size) {
		walk->fuel = -1;
		return NULL;
	}
	if (words)
		bytes[words - 1] = 0;
	*item = (struct pyroprof_item){ tag, size, value };
	walk->used += 8 * (1 + words);
	return bytes;
}

static inline bool pp_walk_copy(struct pp_walk *walk, const struct pyroprof_step *step)
{
	__u64 wanted = step->slot ? *pp_walk_slot(walk, step->slot) : step->limit;
	__u16 size = wanted < step->limit ? wanted : step->limit;
	__u32 before = walk->used;
	__u64 *to = pp_walk_item(walk, step->size, size < wanted, size);

	if (to && pp_walk_fetch(walk, to, pp_walk_address(walk, step), size))
		return true;
	walk->used = before;
	return false;
}

/*
 * Folds both halves of the product together, so that the effect of a change in @value cannot be
 * predicted without @seed.
 */
static inline __u64 pp_walk_mix(__u64 value, __u64 seed)
{
	unsigned __int128 product = (unsigned __int128)value * (seed ^ 0x9e3779b97f4a7c15ULL);

	return (__u64)product ^ (__u64)(product >> 64);
}

/*
 * Runs a ONCE step on the items since offset @from. Each key expires from the cache at a different
 * time, so that no single sample has to describe a whole stack again.
 */
static inline bool pp_walk_once(struct pp_walk *walk, __u32 from)
{
	__u64 key = walk->seed, mark, *seen, *to;
	__u32 at;

	walk->fuel -= (walk->used - from) / PP_WALK_BYTES_PER_FUEL;
	for (at = from; at < walk->used; at += 8)
		key = pp_walk_mix(key ^ *(__u64 *)(walk->items + at), walk->seed);
	mark = key ^ (walk->era << 32) ^
	       ((walk->time + (key >> (64 - PYROPROF_SEEN_NS_BITS))) >> PYROPROF_SEEN_NS_BITS);
	seen = walk->seen ? &walk->seen[key % PP_WALK_SEEN] : NULL;
	if (seen && *seen == mark)
		walk->used = from;
	to = pp_walk_item(walk, PYROPROF_ITEM_KEY, walk->used - from, sizeof(key));
	if (!to)
		return false;
	*to = key;
	if (!seen || *seen == mark)
		return !seen;
	*seen = mark;
	walk->last_seen = seen;
	return true;
}

/* Runs a step that has no body. The enclosing iteration's items begin at offset @body_items. */
static inline bool pp_walk_step(struct pp_walk *walk, const struct pyroprof_step *step,
				__u32 body_items)
{
	__u64 *slot = pp_walk_slot(walk, step->slot), address = pp_walk_address(walk, step);
	__u64 value = 0;

	switch (step->action) {
	case PYROPROF_STEP_SET:
		*slot = address;
		return true;
	case PYROPROF_STEP_LOAD:
		if (!pp_walk_fetch(walk, &value, address, step->size))
			return false;
		*slot = value & step->limit;
		return true;
	case PYROPROF_STEP_REGISTER:
		if (step->size >= walk->register_count)
			return false;
		*slot = walk->registers[step->size];
		return true;
	case PYROPROF_STEP_REQUIRE:
		return address <= step->limit;
	case PYROPROF_STEP_NOTE:
		return pp_walk_item(walk, step->size, (__u32)address, 0);
	case PYROPROF_STEP_COPY:
		return pp_walk_copy(walk, step);
	default:
		return pp_walk_once(walk, body_items);
	}
}

/* Returns whether the body of @step is to run: for the first time, or @again. */
static inline bool pp_walk_round(struct pp_walk *walk, const struct pyroprof_step *step, bool again)
{
	__u64 *slot = pp_walk_slot(walk, step->slot);

	if (step->action == PYROPROF_STEP_GROUP)
		return !again;
	if (step->action == PYROPROF_STEP_ARRAY) {
		*slot += again ? step->limit : 0;
		return *slot < pp_walk_address(walk, step);
	}
	if (again && *slot && !pp_walk_fetch(walk, slot, pp_walk_address(walk, step), 8)) {
		pp_walk_item(walk, PYROPROF_ITEM_CUT, 0, 0);
		return false;
	}
	return *slot;
}

/* A loop or group that is running. The outermost body is the whole program, and has no step. */
struct pp_body {
	__u32 start, end; /* indexes of its own step, and of the step after its last */
	__u32 items; /* the offset at which the items of its current iteration begin */
};

/* Returns the innermost repeatable group, from @body outwards; or @outermost, if there is none. */
static inline struct pp_body *pp_walk_repeatable(const struct pyroprof_step *steps,
						 struct pp_body *body, struct pp_body *outermost)
{
	while (body != outermost && (steps[body->start].action != PYROPROF_STEP_GROUP ||
				     steps[body->start].limit != PYROPROF_GROUP_REPEATABLE))
		body--;
	return body;
}

/*
 * Handles a read in @body that found its page missing. Returns the body that must end: either
 * @body, or an enclosing repeatable group, whose items are then replaced by an ABSENT.
 */
static inline struct pp_body *pp_walk_note_absence(struct pp_walk *walk,
						   const struct pyroprof_step *steps,
						   struct pp_body *body, struct pp_body *outermost)
{
	struct pp_body *group = pp_walk_repeatable(steps, body, outermost);
	bool repeatable = group != outermost;
	struct pyroprof_absence *absence = NULL;

	if (repeatable) {
		walk->used = group->items;
		/* The last key's description may have been discarded, so forget that key. */
		if (walk->last_seen)
			*walk->last_seen = 0;
	}
	if (repeatable || walk->absent_in_swap)
		absence = (struct pyroprof_absence *)pp_walk_item(walk, PYROPROF_ITEM_ABSENT,
								  repeatable ? group->start : 0,
								  sizeof(*absence));
	if (absence) {
		absence->page = walk->absent_page;
		absence->swapped = walk->absent_in_swap;
		absence->repeatable = repeatable;
		memcpy(absence->slots, walk->slots, sizeof(absence->slots));
	}
	walk->absent_page = 0;
	return repeatable ? group : body;
}

/* @steps must have passed pp_walk_check(). Each turn of the loop costs fuel, which bounds it. */
static inline void pp_walk_steps(struct pp_walk *walk, const struct pyroprof_step *steps,
				 __u32 count)
{
	struct pp_body bodies[PYROPROF_WALK_DEPTH + 1] = { { 0, count, walk->used } },
						    *body = bodies;
	int clocked_at = walk->fuel;
	__u32 at = 0;

	while (--walk->fuel >= 0) {
		bool again = at == body->end;

		if (clocked_at - walk->fuel > PP_WALK_FUEL_PER_CLOCK) {
			clocked_at = walk->fuel;
			if (pp_walk_is_late(walk))
				walk->fuel = -1;
			continue;
		}
		if (again && body == bodies)
			return;
		if (!again && !pp_step_has_body(&steps[at])) {
			bool worked = pp_walk_step(walk, &steps[at], body->items);

			if (!worked && walk->absent_page)
				body = pp_walk_note_absence(walk, steps, body, bodies);
			at = worked ? at + 1 : body->end;
			continue;
		}
		if (!again) {
			body++;
			body->start = at;
			body->end = at + 1 + steps[at].size;
		}
		body->items = walk->used;
		at = body->start + 1;
		if (pp_walk_round(walk, &steps[body->start], again))
			continue;
		if (walk->absent_page)
			body = pp_walk_note_absence(walk, steps, body, bodies);
		at = (body--)->end;
	}
}

static inline void pp_walk_run(struct pp_walk *walk, __u64 id, const struct pyroprof_step *steps,
			       __u32 count)
{
	__u64 *to = walk->fuel < 0 ? NULL : pp_walk_item(walk, PYROPROF_ITEM_WALKER, 0, sizeof(id));

	if (!to)
		return;
	*to = id;
	memset(walk->slots, 0, sizeof(walk->slots));
	walk->slots[PYROPROF_SLOT_THREAD_POINTER] = walk->thread_pointer;
	walk->last_seen = NULL;
	pp_walk_steps(walk, steps, count);
	if (walk->fuel >= 0)
		return;
	/* The last key's description may be incomplete, so forget that key. */
	if (walk->last_seen)
		*walk->last_seen = 0;
	pp_walk_item(walk, PYROPROF_ITEM_CUT, 0, 0);
}

#endif
