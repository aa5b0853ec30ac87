/* SPDX-License-Identifier: GPL-2.0-only OR Apache-2.0 */
/*
 * Validates a walker's steps, and translates them into the ops that walk.h runs. Ops are flat: each
 * knows where to jump if it fails, so a plain group costs nothing at run time. Adjacent loads from
 * one object are marked, so that the object is read once.
 *
 * This runs when a walker is added, and not on the sample path. The includer provides bool.
 */
#ifndef PYROPROF_WALK_OPS_H
#define PYROPROF_WALK_OPS_H

#include <uapi/pyroprof.h>

#define PP_WALK_MAX_OPS (2 * PYROPROF_MAX_STEPS + 1)
#define PP_WALK_MAX_LOADS 8 /* that are read together, for the fuel of one op */
#define PP_WALK_MAX_REACH 255 /* between the addresses of two loads that are read together */

/* An op's action is a step's, or one of these. The first two end the body of a loop. */
enum {
	PP_OP_LIST_NEXT = __PYROPROF_STEP_COUNT,
	PP_OP_ARRAY_NEXT,
	PP_OP_END,
};

struct pp_op {
	__u8 action, slot, base, index;
	__s16 scale;
	/* As in the step. But in a GROUP it is the step's index, and in a NEXT the body's ops. */
	__u16 size;
	__u64 offset, limit;
	__u16 on_failure; /* how many ops further to go on */
	__u16 repeatable; /* how many ops back the innermost repeatable GROUP is, or 0 */
	__u8 depth; /* of the body that the op is in, or that it begins */
	/* In a LOAD: how many to read together from here, and how far their addresses spread. */
	__u8 loads, below, above;
};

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

/* The room that pp_walk_translate() needs, in ops. */
static inline __u32 pp_walk_max_ops(const struct pyroprof_step *steps, __u32 count)
{
	__u32 total = count + 1, i;

	for (i = 0; i < count; i++)
		total += steps[i].action > PYROPROF_STEP_GROUP;
	return total;
}

/* Only a repeatable group and a ONCE need to know where a group's items begin. */
static inline bool pp_group_needs_op(const struct pyroprof_step *group)
{
	__u32 i;

	for (i = 1; i <= group->size; i++) {
		if (group[i].action == PYROPROF_STEP_ONCE)
			return true;
	}
	return group->limit == PYROPROF_GROUP_REPEATABLE;
}

/* A loop or group that is being translated. The outermost body is the whole program. */
struct pp_body {
	__u32 end; /* the index of the step after its last */
	bool is_loop;
	struct pp_op *first; /* the op of its own step, if that has one */
	struct pp_op *repeatable; /* of the innermost repeatable group, this included; or NULL */
};

/* Makes the ops of @body, which end before @op, fail to that point. Returns the next free op. */
static inline struct pp_op *pp_body_close(const struct pp_body *body, struct pp_op *op)
{
	struct pp_op *first = body->first, *inner;

	for (inner = first; inner < op; inner++)
		inner->on_failure = inner->on_failure ?: op - inner;
	if (!body->is_loop)
		return op;
	*op = *first;
	op->action = first->action == PYROPROF_STEP_LIST ? PP_OP_LIST_NEXT : PP_OP_ARRAY_NEXT;
	op->size = op - first - 1;
	op->repeatable = body->repeatable ? op - body->repeatable : 0;
	op->on_failure = 1;
	first->on_failure++;
	return op + 1;
}

/* Prepares a LOAD, and joins it to the op after it, if that loads from the same object. */
static inline void pp_load_prepare(struct pp_op *op)
{
	const struct pp_op *next = op + 1;
	__u64 apart = next->offset - op->offset;
	int below, above;

	op->limit &= ~0ULL >> ((8U - op->size) % 8 * 8);
	op->loads = 1;
	if (next->action != PYROPROF_STEP_LOAD || next->base != op->base || op->slot == op->base ||
	    op->index || next->index || next->loads == PP_WALK_MAX_LOADS ||
	    apart + PP_WALK_MAX_REACH > 2ULL * PP_WALK_MAX_REACH)
		return;
	below = next->below > (int)apart ? next->below - (int)apart : 0;
	above = next->above > -(int)apart ? next->above + (int)apart : 0;
	if (below + above > PP_WALK_MAX_REACH)
		return;
	op->loads += next->loads;
	op->below = below;
	op->above = above;
}

/* @steps must have passed pp_walk_check(), or be a whole body among steps that have. */
static inline void pp_walk_translate(const struct pyroprof_step *steps, __u32 count,
				     struct pp_op *ops)
{
	struct pp_body bodies[PYROPROF_WALK_DEPTH + 1] = { { count, false, ops, NULL } };
	struct pp_op *op = ops;
	__u32 depth = 0, i;

	for (i = 0; i < count; i++) {
		const struct pyroprof_step *step = &steps[i];
		bool is_group = step->action == PYROPROF_STEP_GROUP;
		struct pp_op *repeatable = bodies[depth].repeatable;

		if (pp_step_has_body(step)) {
			bool repeats = is_group && step->limit == PYROPROF_GROUP_REPEATABLE;

			bodies[++depth] = (struct pp_body){ i + 1 + step->size, !is_group, op,
							    repeats ? op : repeatable };
		}
		if (!is_group || pp_group_needs_op(step)) {
			*op = (struct pp_op){ .action = step->action,
					      .slot = step->slot,
					      .base = step->base,
					      .index = step->index,
					      .scale = step->scale,
					      .size = is_group ? i : step->size,
					      .offset = step->offset,
					      .limit = step->limit,
					      .repeatable = repeatable ? op - repeatable : 0,
					      .depth = depth };
			op++;
		}
		while (depth && bodies[depth].end == i + 1)
			op = pp_body_close(&bodies[depth--], op);
	}
	op = pp_body_close(bodies, op);
	*op = (struct pp_op){ .action = PP_OP_END };
	while (op != ops) {
		if ((--op)->action == PYROPROF_STEP_LOAD)
			pp_load_prepare(op);
	}
}

#endif
