/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What the daemon knows of a language runtime.
 *
 * Support for a language has two halves. The half in sandbox/lang/ recognises the runtime's file,
 * and writes a walker for the module or finds the offsets of its structures. The half in lang/NAME/
 * runs in the daemon, and fills in a struct runtime. A row in RUNTIMES joins the two.
 */
#pragma once

#include "base/reader.h"
#include "model/walker_items.h"

/* A row NAME stands for NAME_runtime in lang/, and NAME_describe() in sandbox/lang/. */
#define RUNTIMES(row) \
	row(python) row(ruby) row(go) row(thread_labels) row(hotspot) row(v8) row(dotnet)

/* A function's table of source lines, as its walker copied it. */
struct line_table {
	uint32_t version;
	int32_t first_line;
	struct reader lines, index;
};

/* For frames that a runtime keeps in its own memory, and that its walker reports. */
struct interpreter_ops {
	/* The line of the instruction at @position, or 0 if the table does not say. Any thread. */
	int32_t (*line_at)(const struct line_table *table, int32_t position);

	bool stack_in_frame; /* each thread's VM stack lies in one huge native frame */
	bool jit_skips_position; /* JIT code stores a frame's position only before some calls */
	const char *coroutine_library; /* part of the path of one where coroutines' stacks begin */
};

/* A runtime may have interpreted frames, JIT frames, both, or only request labels. */
struct runtime {
	const char *name; /* for messages */
	const char *file; /* the pprof mapping of its frames; NULL if it has only labels */
	const char *frame_type; /* OTLP's profile.frame.type */
	const char *const *hints; /* a file whose name starts so is read before it is sampled */
	bool parks; /* its locks wait on condition variables, which the module must be told */
	const struct interpreter_ops *interpreter;
	const struct jit_ops *jit; /* for frames on the native stack; see lang/jit/jit.h */
};

/* A function of JIT code. Two with the same @size bytes are the same. */
struct method {
	const struct runtime *runtime;
	uint32_t size;
	int32_t first_line;
	char text[]; /* its name and then its file, each with a NUL */
};

#define DECLARE_RUNTIME(name) extern const struct runtime name##_runtime;
RUNTIMES(DECLARE_RUNTIME)

/* For JIT code that no row recognises. */
extern const struct runtime perf_map_runtime;

/* @language is a runtime_info's: its row, from 1. Returns NULL unless that runtime has frames. */
const struct runtime *runtime_of(uint32_t language);

/* The runtime whose frames have the pprof mapping @file, or NULL. */
const struct runtime *runtime_of_mapping(const char *file);

/* Whether the name of the file at @path suggests that it holds a runtime. */
bool runtime_is_hinted(const char *path);
