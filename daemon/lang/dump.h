/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A dump reads what a runtime keeps in its own memory: its profiles, and the stacks of goroutines
 * or tasks that have no thread. The process runs on meanwhile, and nothing that is read is trusted.
 *
 * 1. In the sandbox, NAME_inspect() records in PART_DUMP where those records are.
 * 2. collect/dumps.c makes a struct dump for each process that maps such a file, and decides when
 *    it is read.
 * 3. A worker calls the runtime's read(), which puts each stack in @frames and calls dump_add().
 * 4. The drain thread adds the stacks to the open intervals.
 *
 * A struct dump belongs to the worker during step 3, and otherwise to the drain thread.
 */
#pragma once

#include "base/interner.h"
#include "base/pairs.h"
#include "binary/file_tables.h"
#include "lang/remote_memory.h"
#include "lang/runtime.h"
#include "model/event.h"

#define DUMP_FILES_MAX 2
#define DUMP_DEPTH_MAX 1024
#define DUMP_STATE_SIZE 32

/* @at is a line in @method, or else a native address. With neither, the frame is unknown. */
struct dump_frame {
	const struct method *method; /* valid until the next read */
	uint64_t at;
};

struct dump_stack {
	uint8_t type; /* an enum profile_type */
	uint8_t hints;
	bool is_gauge; /* it holds at the time of the read, and is no sum since the last one */
	bool is_cut;
	bool is_torn; /* it changed while it was read, so it has no frames */
	uint8_t padding;
	uint16_t depth;
	char state[DUMP_STATE_SIZE]; /* of a goroutine, padded with NULs */
	struct dump_frame frames[]; /* the leaf first; the program's packed labels follow them */
};

struct dump_value {
	double count, weight; /* for TYPE_WALL, both are numbers of tasks */
};

/* Distinct stacks and their sums. A zeroed one is empty. */
struct dump_stacks {
	struct interner keys;
	VEC(struct dump_value) values;
};

struct dump_file {
	struct file_tables *tables; /* held */
	uint64_t base; /* its load bias */
};

struct dump {
	/* The drain thread sets these. */
	const struct dump_ops *ops;
	struct dump_file files[DUMP_FILES_MAX];
	size_t file_count;
	type_set wanted;
	bool is_from_start; /* at the first read, the runtime's totals are all news */

	struct remote remote; /* its cache is empty at each read */
	uint64_t deadline;
	void *state; /* the runtime's, kept from one read to the next */

	/* The stack that is being read. */
	VEC(struct dump_frame) frames;
	packed_pairs labels;

	/* The results. */
	struct dump_stacks sums, gauges;
	bool has_ended; /* the process had exited by the end, so only the sums are of use */
	type_set found; /* the wanted types of which the runtime has records */
	struct error notes[TYPE_FIRST_EVENT]; /* each to follow the process's name */
};

struct dump_ops {
	type_set types;
	size_t file_count; /* the most that it reads, from the lowest in memory; a plugin is higher
			    */
	void (*read)(struct dump *dump);
	void (*free)(void *state);
};

/* Empties the results, and has the runtime read @dump->remote, which the caller has opened. */
void dump_read(struct dump *dump);

/* Makes the next read a first one, with no totals to compare with. */
void dump_forget(struct dump *dump);
void dump_free(struct dump *dump);

static inline bool dump_is_late(const struct dump *dump)
{
	return now_ns() > dump->deadline;
}

static inline uint64_t dump_word(struct dump *dump, uint64_t address)
{
	return remote_uint(&dump->remote, address, WORD_SIZE);
}

/* Reads past the cache, to see whether something has changed. */
static inline bool dump_read_fresh(struct dump *dump, void *to, uint64_t from, size_t size)
{
	return process_memory_read(&dump->remote.memory, to, from, size, NULL) == size;
}

/* Adds @value to the stack that has @header, and the dump's @frames and @labels. */
void dump_add(struct dump *dump, const struct dump_stack *header, struct dump_value value);

/* Multiplies the values of @type, when only a sample of its stacks has been read. */
void dump_scale(struct dump *dump, enum profile_type type, double factor);

/* Sets *@labels to those of the stack. */
const struct dump_stack *dump_stack_at(const struct dump_stacks *stacks, size_t index,
				       struct reader *labels);
void dump_stacks_free(struct dump_stacks *stacks);
