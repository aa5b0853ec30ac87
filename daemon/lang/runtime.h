/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The interface between the daemon and a language runtime. A struct runtime is constant, so any
 * thread may read one. A runtime takes part in these steps, in this order:
 *
 * 1. A process maps a file. If the file's name matches one of the runtime's @hints, a helper reads
 *    the file at once, and otherwise when a stack first runs through it.
 * 2. In the sandbox, NAME_inspect() in sandbox/lang/ recognises the file. It may write a walker,
 *    which is a short program for the module, and may record the offsets of the runtime's
 *    structures. lang/walkers.c loads the walker into the module.
 * 3. The module runs the walker at each sample. Its output records, called items, carry interpreter
 *    frames, function names and request labels (model/walker_items.h).
 * 4. The daemon unwinds the native stack. In JIT code it calls the runtime's @jit, which unwinds
 *    and names those frames as lang/jit/jit.h explains.
 * 5. If the runtime has an @interpreter, lang/merge_frames.c puts the walker's frames in place of
 *    the native frames of its evaluator, and line_at() gives each its source line.
 * 6. Apart from any sample, @dump reads the profiles and the tasks that the runtime keeps in its
 *    own memory, as lang/dump.h explains.
 *
 * @interpreter and @jit are independent. With both, the walker's TAG_FRAME items are the
 * interpreter's frames, and @jit adds only the frames that the walker does not report.
 *
 * To add a language, write its two halves in sandbox/lang/ and lang/NAME/, and a row in RUNTIMES.
 */
#pragma once

#include "base/reader.h"
#include "model/walker_items.h"

/*
 * A row NAME stands for NAME_runtime in lang/, and NAME_inspect() in sandbox/lang/. From php on, a
 * row's steps are the last of their walker, so they may change any slot.
 */
#define RUNTIMES(row)                                                                     \
	row(python) row(ruby) row(go) row(thread_labels) row(hotspot) row(v8) row(dotnet) \
		row(beam) row(php) row(perl) row(luajit) row(lua)

/* A function's table of source lines, as its walker copied it. */
struct line_table {
	uint32_t version;
	int32_t first_line;
	struct reader lines, index;
};

/* The call that a frame is at, for a language in which that gives the callee its name. */
struct call_site {
	struct reader code; /* as much of the function's bytecode as the language needs */
	uint32_t position; /* in the function, in bytes */
	struct reader names; /* of the function's variables */
};

/* What a walker copied of a function. The strings are allocated, and are empty if it gave none. */
struct function_text {
	char *name, *file, *class;
	bool singleton;
	uint32_t kind; /* see TAG_KIND */
	struct line_table table;
	struct call_site call;
	char *callee; /* rename() may allocate this: the name of the frame that @call entered */
};

/* For frames that a runtime keeps in its own memory, and that its walker reports. */
struct interpreter_ops {
	/*
	 * The line of the instruction at @position, or 0 if the table does not say. NULL if the
	 * walker's positions are lines already. Any thread.
	 */
	int32_t (*line_at)(const struct line_table *table, int32_t position);

	/* Optional. Replaces the name and the file with those that the language's users know. */
	void (*rename)(struct function_text *text);

	bool has_shims; /* internal frames, with no line and with their name as their file */
	bool stack_in_frame; /* each thread's VM stack lies in one huge native frame */
	bool jit_skips_position; /* JIT code stores a frame's position only before some calls */
	const char *coroutine_library; /* part of a library's path; coroutines start in it */
	const char *task_group_file; /* the end of a path; a task waits for its group there */
};

struct runtime {
	const char *name; /* for messages */
	const char *file; /* the pprof mapping of its frames; NULL if it has only labels */
	const char *frame_type; /* OTLP's profile.frame.type */
	const char *const *hints; /* prefixes of its files' names, without any "lib" */
	const char *heap; /* the label of its own heap, if that can be profiled */
	const char
		*heap_advice; /* what a user can do about its own heap, which malloc does not see */
	bool parks; /* it implements locks with condition variables; for the module */
	const struct interpreter_ops *interpreter;
	const struct jit_ops *jit;
	const struct dump_ops *dump;
};

/* A function in JIT code. All @size bytes of the structure are its key. */
struct method {
	const struct runtime *runtime;
	uint32_t size;
	int32_t first_line;
	char text[]; /* its name and then its file, each with a NUL */
};

static inline size_t method_size(const char *name, const char *file)
{
	return sizeof(struct method) + strlen(name) + strlen(file) + 2;
}

/* @method has method_size() zeroed bytes. */
void method_init(struct method *method, const struct runtime *runtime, const char *name,
		 const char *file, int32_t first_line);

#define DECLARE_RUNTIME(name) extern const struct runtime name##_runtime;
RUNTIMES(DECLARE_RUNTIME)

/* For JIT code that no row recognises. */
extern const struct runtime perf_map_runtime;

/* @language counts the rows of RUNTIMES from 1. Returns NULL unless that runtime has frames. */
const struct runtime *runtime_of(uint32_t language);

/* Likewise, for a runtime with or without frames. */
const struct runtime *runtime_row(uint32_t language);

/* The runtime whose frames have the pprof mapping @file, or NULL. */
const struct runtime *runtime_of_mapping(const char *file);

/* Whether the name of the file at @path suggests that it holds a runtime. */
bool runtime_is_hinted(const char *path);

/* Returns up to TEXT_MAX bytes of a runtime's string, in an enum encoding, as a new one in UTF-8.
 */
char *runtime_decode(struct reader text, unsigned int encoding) NEVER_NULL;
