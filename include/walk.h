/* SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0 */
/*
 * Runs a walker program, as uapi/pyroprof.h defines it and walk_ops.h translates it. A step is an
 * instruction, a slot is a register, and an item is an output record.
 *
 * The module runs this code on the sample path, so it must not sleep, lock or allocate. The daemon
 * runs it on sleeping threads, whose memory the module cannot read.
 *
 * The file that includes this one provides bool, memcpy(), memset(), __always_inline, and the
 * functions that are only declared here.
 */
#ifndef PYROPROF_WALK_H
#define PYROPROF_WALK_H

#include "walk_ops.h"

#define PP_WALK_SEEN 4096
#define PP_WALK_LOWEST_ADDRESS 4096
#define PP_WALK_MAX_OPENED 512 /* bytes */

/* Fuel bounds the work of one sample. An op costs 1, and these are the other costs and limits. */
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
	int credit; /* fuel that has been taken from @fuel, to last until the clock is next read */
	__u32 body_items[PYROPROF_WALK_DEPTH + 1]; /* by depth: where the iteration's items begin */
};

/* Returns whether all bytes were read. */
static bool pp_walk_read(struct pp_walk *walk, void *to, __u64 from, __u32 size);
static bool pp_walk_is_late(struct pp_walk *walk);

/*
 * A faster way to read a small object. If pp_walk_open() accepts its bytes, any words among them
 * can be read until pp_walk_close(), and nothing else is called meanwhile. Both the opening and a
 * read may fail for any reason, since pp_walk_read() is tried next.
 */
static __always_inline bool pp_walk_open(struct pp_walk *walk, __u64 from, __u32 size);
static __always_inline bool pp_walk_read_word(__u64 *to, __u64 from);
static __always_inline void pp_walk_close(void);

/* With the mask, UBSAN adds no check, which could call a function while an object is open. */
static __always_inline __u64 *pp_walk_slot(struct pp_walk *walk, __u8 number)
{
	return &walk->slots[number % PYROPROF_WALK_SLOTS];
}

static inline bool pp_walk_fetch(struct pp_walk *walk, void *to, __u64 from, __u32 size)
{
	if (from < PP_WALK_LOWEST_ADDRESS)
		return false;
	walk->credit -= size / PP_WALK_BYTES_PER_FUEL;
	if (pp_walk_read(walk, to, from, size))
		return true;
	walk->credit -= PP_WALK_FAULT_FUEL;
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

static __always_inline bool pp_walk_read_words(struct pp_walk *walk, __u64 *to, __u64 from,
					       __u32 words)
{
	const __u64 *end = to + words;

	if (!pp_walk_open(walk, from, 8 * words))
		return false;
	for (; to < end && pp_walk_read_word(to, from); to++)
		from += 8;
	pp_walk_close();
	return to == end;
}

/* Runs the LOAD at @op and those that are joined to it. Returns the op after them, or NULL. */
static __always_inline const struct pp_op *
pp_walk_load_object(struct pp_walk *walk, const struct pp_op *op, __u64 address)
{
	const struct pp_op *end = op + op->loads;
	__u64 object = address - op->offset, word;

	if (!pp_walk_open(walk, address - op->below, op->below + op->above + 8))
		return NULL;
	do {
		if (!pp_walk_read_word(&word, object + op->offset)) {
			pp_walk_close();
			return NULL;
		}
		*pp_walk_slot(walk, op->slot) = word & op->limit;
	} while (++op != end);
	pp_walk_close();
	return end;
}

static inline bool pp_walk_load(struct pp_walk *walk, const struct pp_op *op, __u64 address)
{
	__u64 value = 0;

	if (!pp_walk_fetch(walk, &value, address, op->size))
		return false;
	*pp_walk_slot(walk, op->slot) = value & op->limit;
	return true;
}

static __always_inline bool pp_walk_copy(struct pp_walk *walk, const struct pp_op *op,
					 __u64 address)
{
	__u64 wanted = op->slot ? *pp_walk_slot(walk, op->slot) : op->limit;
	__u32 size = wanted < op->limit ? wanted : op->limit, words = (size + 7) / 8;
	__u32 before = walk->used;
	__u64 *to = pp_walk_item(walk, op->size, size < wanted, size);

	if (!to)
		return false;
	if (size && size <= PP_WALK_MAX_OPENED && pp_walk_read_words(walk, to, address, words)) {
		to[words - 1] &= ~0ULL >> (-size % 8 * 8);
		walk->credit -= size / PP_WALK_BYTES_PER_FUEL;
		return true;
	}
	if (pp_walk_fetch(walk, to, address, size))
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
	const __u64 *word = (__u64 *)(walk->items + from),
		    *end = (__u64 *)(walk->items + walk->used);
	__u64 key = walk->seed, mark, *seen, *to;

	walk->credit -= (walk->used - from) / PP_WALK_BYTES_PER_FUEL;
	for (; word < end; word++)
		key = pp_walk_mix(key ^ *word, walk->seed);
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

/* Moves to a list's next node. Returns false if the link cannot be read. */
static __always_inline bool pp_walk_follow(struct pp_walk *walk, __u64 *slot, __u64 address)
{
	if (pp_walk_read_words(walk, slot, address, 1) || pp_walk_fetch(walk, slot, address, 8))
		return true;
	pp_walk_item(walk, PYROPROF_ITEM_CUT, 0, 0);
	return false;
}

/*
 * Handles a read by @op that found its page missing. Returns the op whose failure that is: either
 * @op, or an enclosing repeatable group, whose items are then replaced by an ABSENT.
 */
static inline const struct pp_op *pp_walk_note_absence(struct pp_walk *walk, const struct pp_op *op)
{
	const struct pp_op *group = op - op->repeatable;
	bool repeatable = op->repeatable;
	struct pyroprof_absence *absence = NULL;

	if (repeatable) {
		walk->used = walk->body_items[group->depth];
		/* The last key's description may have been discarded, so forget that key. */
		if (walk->last_seen)
			*walk->last_seen = 0;
	}
	if (repeatable || walk->absent_in_swap)
		absence = (struct pyroprof_absence *)pp_walk_item(
			walk, PYROPROF_ITEM_ABSENT, repeatable ? group->size : 0, sizeof(*absence));
	if (absence) {
		absence->page = walk->absent_page;
		absence->swapped = walk->absent_in_swap;
		absence->repeatable = repeatable;
		memcpy(absence->slots, walk->slots, sizeof(absence->slots));
	}
	walk->absent_page = 0;
	return group;
}

/* Settles the credit with the fuel, and takes more. Returns false if there is no fuel. */
static inline bool pp_walk_refuel(struct pp_walk *walk)
{
	walk->fuel += walk->credit;
	if (walk->fuel < 0)
		return false;
	walk->credit = walk->fuel < PP_WALK_FUEL_PER_CLOCK ? walk->fuel : PP_WALK_FUEL_PER_CLOCK;
	walk->fuel -= walk->credit;
	return true;
}

static __always_inline __u64 pp_walk_address(struct pp_walk *walk, const struct pp_op *op)
{
	return *pp_walk_slot(walk, op->base) + *pp_walk_slot(walk, op->index) * op->scale +
	       op->offset;
}

/* Runs any op but a LOAD, a NEXT or the END. A loop's own op fails if its body is not to run. */
static __always_inline bool pp_walk_op(struct pp_walk *walk, const struct pp_op *op, __u64 address)
{
	switch (op->action) {
	case PYROPROF_STEP_SET:
		*pp_walk_slot(walk, op->slot) = address;
		return true;
	case PYROPROF_STEP_REGISTER:
		if (op->size >= walk->register_count)
			return false;
		*pp_walk_slot(walk, op->slot) = walk->registers[op->size];
		return true;
	case PYROPROF_STEP_NOTE:
		return pp_walk_item(walk, op->size, (__u32)address, 0);
	case PYROPROF_STEP_COPY:
		return pp_walk_copy(walk, op, address);
	case PYROPROF_STEP_ONCE:
		return pp_walk_once(walk, walk->body_items[op->depth]);
	default:
		walk->body_items[op->depth] = walk->used;
		if (op->action == PYROPROF_STEP_ARRAY)
			return *pp_walk_slot(walk, op->slot) < address;
		return op->action == PYROPROF_STEP_GROUP || *pp_walk_slot(walk, op->slot);
	}
}

/* Returns the op that follows the NEXT at @op: the first of its loop's body, if that runs @again.
 */
static __always_inline const struct pp_op *pp_walk_loop(struct pp_walk *walk,
							const struct pp_op *op, bool again)
{
	walk->body_items[op->depth] = walk->used;
	return again ? op - op->size : op + 1;
}

/* Each turn of the loop costs fuel, which bounds it. The commonest ops are tested for first. */
static inline void pp_walk_ops(struct pp_walk *walk, const struct pp_op *op)
{
	walk->body_items[0] = walk->used;
	walk->credit = 0;
	if (!pp_walk_refuel(walk))
		return;
	for (;;) {
		__u64 address;

		if (--walk->credit < 0 && (!pp_walk_refuel(walk) || pp_walk_is_late(walk))) {
			walk->fuel = -1;
			return;
		}
		address = pp_walk_address(walk, op);
		if (op->action == PYROPROF_STEP_REQUIRE) {
			op += address <= op->limit ? 1 : op->on_failure;
			continue;
		}
		if (op->action == PYROPROF_STEP_LOAD) {
			const struct pp_op *after = pp_walk_load_object(walk, op, address);

			if (after || pp_walk_load(walk, op, address)) {
				op = after ?: op + 1;
				continue;
			}
		} else if (op->action < __PYROPROF_STEP_COUNT) {
			if (pp_walk_op(walk, op, address)) {
				op++;
				continue;
			}
		} else if (op->action == PP_OP_LIST_NEXT) {
			__u64 *node = pp_walk_slot(walk, op->slot);

			if (!*node || pp_walk_follow(walk, node, address)) {
				op = pp_walk_loop(walk, op, *node);
				continue;
			}
		} else if (op->action == PP_OP_ARRAY_NEXT) {
			*pp_walk_slot(walk, op->slot) += op->limit;
			op = pp_walk_loop(walk, op,
					  *pp_walk_slot(walk, op->slot) <
						  pp_walk_address(walk, op));
			continue;
		} else {
			walk->fuel += walk->credit;
			return;
		}
		if (walk->absent_page)
			op = pp_walk_note_absence(walk, op);
		/* Whatever ends the walk for lack of room or time also fails its op. */
		if (walk->fuel < 0)
			return;
		op += op->on_failure;
	}
}

static inline void pp_walk_run(struct pp_walk *walk, __u64 id, const struct pp_op *ops)
{
	__u64 *to = walk->fuel < 0 ? NULL : pp_walk_item(walk, PYROPROF_ITEM_WALKER, 0, sizeof(id));

	if (!to)
		return;
	*to = id;
	memset(walk->slots, 0, sizeof(walk->slots));
	walk->slots[PYROPROF_SLOT_THREAD_POINTER] = walk->thread_pointer;
	walk->last_seen = NULL;
	pp_walk_ops(walk, ops);
	if (walk->fuel >= 0)
		return;
	/* The last key's description may be incomplete, so forget that key. */
	if (walk->last_seen)
		*walk->last_seen = 0;
	pp_walk_item(walk, PYROPROF_ITEM_CUT, 0, 0);
}

#endif
