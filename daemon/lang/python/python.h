/* SPDX-License-Identifier: Apache-2.0 */
/* What lang/python/ and sandbox/lang/python*.c share. Threads are as in lang/dump.h. */
#pragma once

#include "lang/dump.h"

#define PYTHON_FIRST_DUMPED 311
#define FUTURE_CALLBACK 1 /* the index of its first callback, among the fields of a future */
#define REFERENCE_TAGS 3 /* from 3.14, a frame's references have flags in their low bits */

/* A field that a version lacks has the offset 0. */
struct python_offsets {
	uint16_t interpreters, interpreter_next, interpreter_threads;
	uint16_t thread_next, thread_id, thread_frame, thread_context;
	uint16_t thread_cframe, cframe_frame, thread_chunk, chunk_previous, chunk_data;
	uint16_t frame_previous, frame_code, frame_instr, frame_owner, entry_owner, frame_copy;
	uint16_t code_name, code_file, code_first_line, code_lines, code_bytecode;
	uint16_t code_copies, copies_array; /* a thread's own bytecode, without the GIL */
	uint16_t object_type, object_size, type_flags, type_item_size, bytes_data;
	uint16_t text_state, ascii_data, wide_data, kind_bit, compact_bit, ascii_bit;
	uint16_t context_vars, vars_root;
	uint16_t interpreter_modules, coroutine_state, coroutine_frame, created_state,
		executing_state;
	uint16_t thread_loop; /* its running event loop; before 3.13, the dict that has that */
	uint16_t frame_top, frame_locals, function_closure, tuple_items;
	uint16_t future_awaiter, future_is_task, future_has_awaiters, task_coroutine;
};

/* PART_DUMP. The interpreter's file has the first half, and _asyncio's the second. */
struct python_file {
	uint64_t interpreters; /* the variable that points to the first */
	uint16_t version, free_threaded;
	struct python_offsets at;

	/* From 3.14, the offsets of the lists of tasks, and of a thread's loop. */
	struct {
		uint64_t in_task, in_interpreter, in_thread, thread_loop;
	} list;
};

/* As interpreter_ops.line_at(). */
int32_t python_line_at(const struct line_table *table, int32_t position);

/* The runtime's dump_ops, for the tasks of asyncio. */
void asyncio_read(struct dump *dump);
void asyncio_free(void *state);
