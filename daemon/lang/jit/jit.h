/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What a runtime that compiles code implements, and what it may use. Its frames are in the copied
 * stack already, but their sizes and names are in the process, so a sample makes a trip to the
 * scout's thread for each run of them. All of this is for that thread. Nothing read is trusted.
 */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "lang/remote_memory.h"
#include "lang/runtime.h"
#include "unwind/stack_memory.h"
#include "unwind/unwind.h"

#define JIT_TABLES 6
#define JIT_CACHES_MAX (12 * MIB) /* of all processes together */

/* A frame: @at is a line in @method, or else a native address. With neither, it is unknown. */
struct jit_frame {
	const struct method *method;
	uint64_t at;
};

struct unwind_request {
	uint64_t time;
	uint32_t task;
	struct sample sample; /* it owns the stack and the items, and has no other pointer */
	bool exact; /* the pc is no return address */

	/* The result. With END_ONWARD, @caller is in native code; END_JIT declines. */
	VEC(struct jit_frame) jit_frames;
	struct registers caller;
	enum walk_end end;

	/* The drain thread's. */
	frame_list frames; /* a native one has no edition, and its address for an offset */
	bool done, lost;
	unsigned int holders;
};

typedef VEC(struct unwind_request *) unwind_requests;

struct address_range {
	uint64_t start, end;
};

/* What the drain thread saw in a process's mappings. */
struct code_map {
	const struct runtime *runtime;
	uint64_t base; /* what the process adds to the addresses of the runtime's file */
	byte_vec offsets; /* that file's PART_OFFSETS */
	VEC(struct address_range) code; /* from the highest down */
	VEC(struct address_range) builtins; /* those parts of it that are in the file */
	char *dump; /* the path of its jitdump, or NULL */
};

struct jit {
	uint32_t pid;
	struct code_map code_map;
	struct remote remote;
	unwind_requests requests;
	struct error problem; /* for the user, who is told once */

	/* Any of this may be dropped between two visits, and then the runtime is opened again. */
	void *state;
	struct table tables[JIT_TABLES];
	struct arena arena;
	size_t size;

	uint64_t now; /* before the reads of this visit */
	uint64_t epoch, stable_since;
	uint64_t deadline; /* of this visit */
	bool observed, is_deferred; /* the latter: its trips are for a visit in a while */
	bool was_over_budget;
};

struct code_found {
	struct jit_frame frame;
	uint64_t start; /* of the function, or 0 */
};

struct jit_ops {
	/* Returns its state, or NULL if it has no names to give for now. */
	void *(*open)(struct jit *jit);

	/*
	 * Optional. A number that changes between any moment at which code runs, and one at which
	 * its memory holds something else.
	 */
	uint64_t (*epoch)(struct jit *jit);

	/* Adds the frames, and ends in jit_return_to_native() if they lead to native code. */
	enum walk_end (*unwind_frames)(struct jit *jit, struct unwind_request *request);
	/* Names the code at @pc. Only frame_pointer_unwind() needs it. */
	struct code_found (*find_code)(struct jit *jit, const struct unwind_request *request,
				       uint64_t pc);
};

/* An unwind_frames() that follows frame pointers, except where a prologue has set none. */
enum walk_end frame_pointer_unwind(struct jit *jit, struct unwind_request *request);

/* When something in the process was first found, and last found to be the same. */
struct validity {
	uint64_t first, last;
};

struct validity jit_validity_now(const struct jit *jit);

/* Whether it need not be read again. */
bool jit_is_fresh(const struct jit *jit, const struct unwind_request *request,
		  const struct validity *validity);

/* Whether a thing that is fresh was also there when the sample was taken. */
bool jit_existed_at_sample(const struct jit *jit, const struct unwind_request *request,
			   const struct validity *validity);

/* Zeroed memory that lasts as long as the state. */
void *jit_alloc(struct jit *jit, size_t size) NEVER_NULL;

/* @entry is from jit_alloc(), and starts with its key, which is 64 bits. */
void jit_keep(struct jit *jit, unsigned int table, void *entry);
void *jit_find(const struct jit *jit, unsigned int table, uint64_t key);

const struct method *jit_method(struct jit *jit, const char *name, const char *file,
				int32_t first_line) NEVER_NULL;
void jit_forget(struct jit *jit);

/* Whether this visit has had its time or its memory. Each long loop asks. */
bool jit_is_over_budget(const struct jit *jit);

bool jit_has_code(const struct jit *jit, uint64_t pc);

static inline bool address_range_has(struct address_range range, uint64_t address)
{
	return address >= range.start && address < range.end;
}

static inline uint64_t jit_word(struct jit *jit, uint64_t address)
{
	return remote_uint(&jit->remote, address, WORD_SIZE);
}

static inline int32_t jit_int(struct jit *jit, uint64_t address)
{
	return (int32_t)remote_uint(&jit->remote, address, sizeof(int32_t));
}

static inline uint16_t jit_short(struct jit *jit, uint64_t address)
{
	return (uint16_t)remote_uint(&jit->remote, address, sizeof(uint16_t));
}

static inline uint8_t jit_byte(struct jit *jit, uint64_t address)
{
	return (uint8_t)remote_uint(&jit->remote, address, 1);
}

/* Copies a string that ends in NUL, cut to fit. Returns @text. */
char *jit_string(struct jit *jit, uint64_t address, char *text, size_t size);

/* Where a walk stands. */
struct frame_state {
	uint64_t pc, sp, fp;
	bool exact;
};

struct frame_state jit_first_frame_state(const struct unwind_request *request);

/* Ends a trip whose next frame is native. */
enum walk_end jit_return_to_native(struct unwind_request *request, struct frame_state regs);

/* A word of the copied stack, or 0. */
uint64_t jit_stack_word(const struct unwind_request *request, uint64_t address);

/* Moves to the caller that the frame pointer's record names. Returns false if there is none. */
bool jit_step_by_frame_pointer(const struct unwind_request *request, struct frame_state *regs);

static inline void jit_add_frame(struct unwind_request *request, const struct method *method,
				 uint64_t at)
{
	vec_push(&request->jit_frames, { method, at });
}

static inline bool jit_request_is_full(const struct jit *jit, const struct unwind_request *request)
{
	return request->jit_frames.len >= MAX_USER_FRAMES || jit_is_over_budget(jit);
}

/* Returns a mapped file that may hold a runtime and is still being read, or NULL. Drain thread. */
struct binary *code_map_awaited(const struct space *space, uint32_t task);
/* If no mapped file holds a runtime with jit_ops, the runtime is perf_map_runtime. Drain thread. */
struct code_map code_map_of(const struct space *space);
void code_map_free(struct code_map *code_map);

/* For the drain thread, or for a hung worker that it has abandoned. Both accept NULL. */
void unwind_request_release(struct unwind_request *request);
void jit_free(struct jit *jit);
