/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The interface between the JIT unwinder and a runtime that generates code. A sample's stack copy
 * has the JIT frames, but their sizes and names are in the process. These steps name a frame:
 *
 * 1. unwind() reaches JIT code, and stops with END_JIT. On the drain thread, unwinder.c makes an
 *    unwind_request from the rest of the sample.
 * 2. code_map_of() picks the runtime from the process's mappings. If it finds none, the process's
 *    perf map or jitdump file is used.
 * 3. Just before each drain, the JIT worker takes a snapshot of each busy process: its epoch(), and
 *    the pages that its recent requests read (reader.c). If the snapshot is newer than the sample,
 *    the drain thread calls unwind_frames() itself, on the stack in the ring and the snapshot.
 * 4. If there is no such snapshot, if it lacks a page, or if the code is new, the sample is copied
 *    and deferred. The worker calls the runtime's open() unless it has state already, and then
 *    unwind_frames() for each request. If the epoch has changed by the end, it does so once more.
 * 5. unwind_frames() reads the stack with jit_stack_word(), and the process with jit_word() and the
 *    other readers. It makes each name with jit_method(), caches it with jit_keep(), adds frames
 *    with jit_add_frame(), and ends with jit_return_to_native().
 * 6. On the drain thread, functions_jit_frame() stores each name, and unwind() resumes at the
 *    native caller. The next run of JIT frames makes another request.
 *
 * The process is read later than it was sampled, and may have reused the code's memory since. A
 * struct validity guards against that: a frame gets no name rather than a wrong one. Nothing that
 * is read is trusted.
 *
 * A struct jit belongs to the worker while a read is under way, and otherwise to the drain thread.
 * Since unwind_frames() runs on both, it must ask jit_may_learn() before it reads new code or opens
 * a file, and jit_missed() before it changes a cache for any other reason.
 */
#pragma once

#include "base/arena.h"
#include "base/bytes.h"
#include "lang/remote_memory.h"
#include "lang/runtime.h"
#include "unwind/stack_memory.h"
#include "unwind/unwind.h"

#define JIT_TABLES 6
#define JIT_STEPS_PER_CLOCK 16
#define JIT_CACHES_MAX (12 * MIB) /* of all processes together */
#define JIT_PROMPT_NS (20 * NS_PER_MS) /* how soon a process that is not calm is read */
/* Within one epoch, no runtime frees and reuses code that was running this recently. */
#define JIT_FRESH_NS (270 * NS_PER_MS)

/* A frame: @at is a line in @method, or else a native address. With neither, it is unknown. */
struct jit_frame {
	const struct method *method;
	uint64_t at;
};

struct unwind_request {
	uint64_t time;
	struct sample sample; /* its arrays are allocated with the request */
	bool exact; /* the pc is an interrupted instruction, not a return address */
	uint64_t allocated_class; /* unless 0, the first of @jit_frames is to name this */

	/* The result. END_ONWARD sets @caller. END_JIT falls back to frame pointers. */
	VEC(struct jit_frame) jit_frames;
	struct registers caller;
	enum walk_end end;
	unsigned int steps;

	/* Only the drain thread uses the rest. */
	frame_list frames; /* a native frame has no version here, and its address as the offset */
	bool done, lost;
	unsigned int holders;
};

typedef VEC(struct unwind_request *) unwind_requests;

struct address_range {
	uint64_t start, end;
};

/* Where a process's JIT code and runtime are, according to its mappings. */
struct code_map {
	const struct runtime *runtime;
	uint64_t base; /* the load bias of the runtime's file */
	byte_vec offsets; /* that file's PART_OFFSETS */
	VEC(struct address_range) code; /* from the highest down */
	VEC(struct address_range) builtins; /* the ranges of @code that a file backs */
	char *dump; /* the path of its jitdump, or NULL */
};

struct jit {
	uint32_t pid;
	struct code_map code_map;
	struct remote remote; /* the snapshot */
	struct remote epoch_pages; /* borrows the descriptors of @remote */
	unwind_requests requests;
	struct error problem; /* logged once */

	/* The caches. They may be dropped between two reads, and then open() is called again. */
	void *state;
	struct table tables[JIT_TABLES];
	struct arena arena;
	size_t size;

	uint64_t now; /* when the snapshot was taken */
	uint64_t covers_until; /* the snapshot serves the samples up to this time */
	uint64_t lag; /* how long after its sample a snapshot may be planned for */
	uint64_t lagged_until; /* up to this time, @lag was above JIT_PROMPT_NS */
	uint64_t epoch, stable_since;
	uint64_t deadline; /* of this read, or of this request on the drain thread */
	uint32_t task; /* a thread that was sampled lately */
	bool observed; /* its epoch has been read once */
	bool is_deferred; /* its requests are left for a later read */
	bool was_over_budget;
};

struct code_found {
	struct jit_frame frame;
	uint64_t start; /* of the function, or 0 */
};

struct jit_ops {
	/* Returns the runtime's state, from jit_alloc(); or NULL if it cannot name frames yet. */
	void *(*open)(struct jit *jit);

	/* Optional. Returns a number that changes before any code's memory is reused. */
	uint64_t (*epoch)(struct jit *jit);

	/* Adds the frames, and ends in jit_return_to_native() if they lead to native code. */
	enum walk_end (*unwind_frames)(struct jit *jit, struct unwind_request *request);
	/* Names the code at @pc. Only frame_pointer_unwind() needs it. */
	struct code_found (*find_code)(struct jit *jit, const struct unwind_request *request,
				       uint64_t pc);

	/* Optional. Reads what a snapshot needs besides the process's memory. */
	void (*refresh)(struct jit *jit);
};

/* An unwind_frames() that follows frame pointers, except where a prologue has set none. */
enum walk_end frame_pointer_unwind(struct jit *jit, struct unwind_request *request);

/* When an object in the process was first read, and when it was last found unchanged. */
struct validity {
	uint64_t first, last;
};

struct validity jit_validity_now(const struct jit *jit);

/* Whether the cached object can serve @request without being read again. */
bool jit_is_fresh(const struct jit *jit, const struct unwind_request *request,
		  const struct validity *validity);

/* Whether a fresh object already existed when the sample was taken. */
bool jit_existed_at_sample(const struct jit *jit, const struct unwind_request *request,
			   const struct validity *validity);

/* Whether @request was not read promptly, since its process had been calm. */
static inline bool jit_has_lagged(const struct jit *jit, const struct unwind_request *request)
{
	return request->time <= jit->lagged_until && request->time + JIT_PROMPT_NS < jit->now;
}

/* Zeroed memory that lasts as long as the state. */
void *jit_alloc(struct jit *jit, size_t size) NEVER_NULL;

/* @entry is from jit_alloc(), and starts with its key, which is 64 bits. */
void jit_keep(struct jit *jit, unsigned int table, void *entry);
void *jit_find(const struct jit *jit, unsigned int table, uint64_t key);

const struct method *jit_method(struct jit *jit, const char *name, const char *file,
				int32_t first_line) NEVER_NULL;
void jit_forget(struct jit *jit);

/* Whether this read has used up its time or its memory. Every long loop must check. */
bool jit_is_over_budget(const struct jit *jit);

/* Whether a read gave zeros for a page that the snapshot lacks. The worker redoes the request. */
static inline bool jit_missed(const struct jit *jit)
{
	return jit->remote.missed;
}

/* True on the worker. On the drain thread it is false, and counts as a miss. */
static inline bool jit_may_learn(struct jit *jit)
{
	jit->remote.missed = jit->remote.is_frozen;
	jit->remote.is_one_time = true;
	return !jit->remote.is_frozen;
}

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

/* The registers of one frame. @exact is as in struct unwind_request. */
struct frame_state {
	uint64_t pc, sp, fp;
	bool exact;
};

struct frame_state jit_first_frame_state(const struct unwind_request *request);

/* Ends a request at the native frame @regs. Returns END_ONWARD. */
enum walk_end jit_return_to_native(struct unwind_request *request, struct frame_state regs);

/* A word of the copied stack, or 0. */
static inline uint64_t jit_stack_word(const struct unwind_request *request, uint64_t address)
{
	uint64_t value = 0;

	stack_read(&request->sample, address, &value);
	return value;
}

/* Moves @regs to the caller by the frame pointer. Returns false if there is no frame record. */
bool jit_step_by_frame_pointer(const struct unwind_request *request, struct frame_state *regs);

static inline void jit_add_frame(struct unwind_request *request, const struct method *method,
				 uint64_t at)
{
	vec_push(&request->jit_frames, { method, at });
}

static inline bool jit_request_is_full(const struct jit *jit, struct unwind_request *request)
{
	return request->jit_frames.len >= MAX_USER_FRAMES || jit_missed(jit) ||
	       (++request->steps % JIT_STEPS_PER_CLOCK == 0 && jit_is_over_budget(jit));
}

/* Returns a mapped file that may hold a runtime and is still being read, or NULL. Drain thread. */
struct binary *code_map_awaited(const struct space *space, uint32_t task);
/* If no mapped file holds a runtime with jit_ops, the runtime is perf_map_runtime. Drain thread. */
struct code_map code_map_of(const struct space *space);
void code_map_free(struct code_map *code_map);

/* For the drain thread, or for a hung worker that it has abandoned. Both accept NULL. */
void unwind_request_release(struct unwind_request *request);
void jit_free(struct jit *jit);
