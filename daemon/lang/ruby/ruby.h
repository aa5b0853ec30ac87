/* SPDX-License-Identifier: Apache-2.0 */
/* The offsets of CRuby's structures in each version. For the sandbox and for any thread. */
#pragma once

#include "lang/runtime.h"

struct ruby_offsets {
	uint16_t version;
	uint16_t vm_threads, thread_id, thread_context;
	uint16_t context_stack, context_stack_size, context_frame, context_thread;
	uint16_t frame_size, frame_pc, frame_iseq, frame_env, iseq_body;
	uint16_t body_size, body_code, body_path, body_label, body_first_line;
	uint16_t body_lines, body_line_count, body_line_index, line_size;
	uint16_t method_owner, method_flags, svar_flags, singleton_flag;
	uint16_t class_path, class_attached, class_extension, extension_variables, table_entries;
	uint16_t string_length, string_pointer, string_embedded, not_embedded_flag, array_embedded;
};

/* Returns NULL for a version that is not known. */
const struct ruby_offsets *ruby_offsets_of(uint32_t version);

/* A line index stores the ranks of the first positions, then blocks with a bit a position. */
#define DIRECT_POSITIONS 54
#define DIRECT_SIZE 48
#define BLOCK_POSITIONS 512
#define BLOCK_SIZE 80
