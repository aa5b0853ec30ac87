/* SPDX-License-Identifier: Apache-2.0 */
/* Turns a sample's registers and stack copy into frames. Drain thread. */
#pragma once

#include "binary/binaries.h"
#include "unwind/rules.h"

#define MAX_USER_FRAMES 4096

struct frame {
	const struct file_version *version;
	uint64_t offset; /* in the file, within the instruction that ran or called */
};

typedef VEC(struct frame) frame_list;

/* How a walk ended. Every end from END_COPY on leaves the stack without its root. */
enum walk_end {
	END_ROOT,
	END_NO_STACK, /* a kernel thread, or inside exec or exit */
	END_WAITING, /* not final: the walk needs its @awaited or its @request */
	END_JIT, /* not final: the walk's @rest starts in JIT code */
	END_ONWARD, /* not final: the step succeeded */
	END_UNNAMED, /* it has its root, but not all of its language's frames */
	END_COPY,
	END_DEPTH,
	END_NO_FILE,
	END_NO_TABLE,
	END_UNMAPPED,
	END_STUCK,
	END_WITHHELD,
	END_INTERPRETER,
	END_RUNTIME,
	END_SWAPPED,
	END_LATE,
	END_STACK_SWITCH,
	END_MOVED_ON,
	END_MEMORY, /* the walk was whole, but its interval had no room for it */
	END_COUNT,
};

/* What a walk has learnt from Go's frames so far. */
struct go_progress {
	const struct file_version *runtime; /* the Go runtime that the next two belong to */
	uint64_t goroutine_sp; /* where the goroutine's frames go on above a callback, or 0 */
	uint64_t system_sp; /* likewise on the system stack, for the next callback */
	unsigned int switches;
	bool dropped_goroutine, in_callback;
	bool skipped_frames; /* an [unknown] frame stands for some frames */
};

struct walk {
	struct rules *rules;
	struct space *space;
	const struct sample *sample;
	uint64_t time; /* of the sample */
	uint32_t task;
	bool may_wait;
	bool resumed_at_return; /* the sample's pc is a return address */
	bool sp_is_low; /* the sample's stack pointer is only a lower bound */
	struct go_progress go;
	bool skips_jit; /* unwind JIT code by frame pointers, and leave it unnamed */
	bool unnamed; /* a JIT frame could not be named reliably */
	uint64_t cut_frame_size; /* after END_COPY: the last frame's size, if its table gave it */
	uint64_t allocated_class; /* for the JIT reader to name as the leaf; or 0 */
	frame_list *frames; /* appended to, the leaf first; it starts with the kernel's */

	/* After END_WAITING. With @rest as its sample, the same walk goes on where it stopped. */
	struct binary *awaited;
	struct unwind_request *request;
	unsigned int request_count;
	struct sample rest;
};

enum walk_end unwind(struct walk *walk);

/* Makes the walk go on from a return address further up its stack. */
void unwind_from(struct walk *walk, const struct registers *caller);

struct frame frame_at(const struct mapping *mapping, uint64_t address);

/* The size of the arrays, stack included, that a partly unwound sample still needs. */
static inline size_t walk_size(const struct sample *sample)
{
	return sample->chain_depth * WORD_SIZE + sample->items_size + sample->stack_size +
	       sample->far_count * sizeof(*sample->far_stack);
}

/*
 * Makes @sample independent of the ring, except for its stack: copies the arrays that unwinding
 * needs to @buffer, and drops the others. Returns the end of the copies.
 */
uint8_t *sample_copy_arrays(struct sample *sample, void *buffer);

static inline struct reader sample_items(const struct sample *sample)
{
	return reader_of(sample->items, sample->items_size);
}

/* For each end of a cut stack: words to follow a count in a message, and a name for metrics. */
extern const char *const walk_end_causes[END_COUNT], *const walk_end_names[END_COUNT];
