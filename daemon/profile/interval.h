/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The samples of one span of time, added up by stack and not yet named. The drain thread fills
 * one. Once sealed it refers to nothing of that thread's, and any one thread may have it.
 */
#pragma once

#include "base/pairs.h"
#include "source/source.h"
#include "unwind/unwind.h"

/* One edition of a binary. */
struct origin {
	const struct edition *edition; /* the key; NULL once sealed */
	uint32_t index;
	enum binary_kind kind;
	const char *path;
	struct image *image; /* held, or NULL */
	struct whereabouts where;
	struct stamp stamp;
};

struct place {
	struct frame frame; /* the key; only its offset holds once sealed */
	struct origin *origin;
	uint32_t index;
};

/* Whose sample it was. */
struct owner {
	uint32_t pid;
	char process[COMM_SIZE], thread[COMM_SIZE]; /* padded with NULs */
	uint32_t kernel_thread;
};

struct stack {
	uint64_t count, ns;
	struct stack_key {
		struct owner owner;
		uint32_t labels; /* an index */
		uint16_t depth, kernel_depth;
		uint16_t kernel_cut, user_cut;
	} key;
	uint32_t places[]; /* indexes, the leaf first; part of the key */
};

struct label_set {
	packed_pairs packed; /* in the interval's arena */
	uint32_t index;
};

struct tally {
	uint64_t samples;
	uint64_t folded; /* of them, past the cap on series */
	uint64_t ends[END_COUNT];
	struct losses losses;
};

struct interval {
	const char *source;
	uint64_t period_ns;
	uint64_t start_ns, duration_ns; /* the start is by the wall clock */
	struct tally tally;
	VEC(struct origin *) origins;
	VEC(struct place *) places;
	VEC(struct stack *) stacks; /* empty once they are set aside */
	VEC(struct label_set *) label_sets;
	uint32_t lost_labels; /* an index, once sealed */

	/* Private. */
	struct arena arena, stack_arena;
	void *aside; /* a mapped scratch file of stacks, or NULL */
	size_t aside_size;
	struct table label_index, origin_index, place_index, stack_index;
	VEC(uint32_t) key;
};

/* Takes a walk that ended in @end, and counts it as @ns. */
void interval_add(struct interval *interval, const struct owner *owner, const packed_pairs *labels,
		  const struct walk *walk, enum walk_end end, uint64_t ns);

/* Keeps binaries_sweep() from what an open interval refers to. */
void interval_touch(const struct interval *interval, uint64_t now);

/* Takes each origin's image, and warns of those that could not be read. */
void interval_seal(struct interval *interval, const packed_pairs *lost_labels);

/* Moves a sealed interval's stacks to a scratch file, if it can, to leave the memory to naming. */
void interval_set_aside(struct interval *interval);

/* Wherever they are. */
void interval_each_stack(const struct interval *interval,
			 void (*visit)(void *context, const struct stack *stack), void *context);

void interval_free(struct interval *interval);

/* The names of enum loss_cause, as `status` and the metrics spell them. */
extern const char *const loss_names[LOSS_CAUSES];

void tally_add(struct tally *sum, const struct tally *tally);

/* One line for people: samples, the share of whole stacks, and losses. The caller frees it. */
char *tally_describe(const struct tally *tally);
