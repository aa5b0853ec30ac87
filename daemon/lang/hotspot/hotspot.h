/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of lang/hotspot/ and sandbox/lang/hotspot.c share. Threads are as in jit.h. */
#pragma once

#include "lang/jit/frame_rule.h"

#define HOTSPOT_HEAPS_MAX 4
#define HOTSPOT_COUNTERS_MAX 4

/* Offsets, addresses of statics and sizes, from the JVM's VMStructs. A missing one is negative. */
struct hotspot_offsets {
	int64_t major, security, call_stub_return, collected_heap, collections, counters;
	int64_t heap, heaps, array_length, array_data, heap_memory, heap_map, heap_shift;
	int64_t space_low, space_high, space_limit, block_size, block_used;
	int64_t blob_name, blob_size, frame_size, frame_complete, code_begin, code_offset;
	int64_t data_offset, mutable_data, relocation_size;
	int64_t method, compile_id, original_pc, metadata_offset, immutable_data;
	int64_t pcs_offset, pcs_end_offset, scopes_offset, scopes_begin;
	int64_t pc_size, pc_offset, pc_scope;
	int64_t const_method, const_size, constants, const_flags, code_size, name_index;
	int64_t pool_size, pool_length, pool_holder, pool_file, class_file, class_name;
	int64_t symbol_length, symbol_body;
};

struct code_heap {
	uint64_t address; /* of the JVM's own structure */
	struct address_range reserved;
	uint64_t map;
	uint8_t shift;
};

struct hotspot {
	struct hotspot_offsets at;
	int32_t version; /* the JDK's */
	uint64_t call_stub_return;
	struct code_heap heaps[HOTSPOT_HEAPS_MAX];
	uint64_t counters[HOTSPOT_COUNTERS_MAX];
	bool sweeps_fast; /* the sweeper may replace code within one epoch */
};

/* Where a libjvm's exported variables are. */
struct hotspot_file {
	uint64_t structs, struct_stride, struct_type, struct_field, struct_is_static, struct_offset;
	uint64_t struct_address, types, type_stride, type_name, type_size;
	uint64_t stubs; /* 0 if it has no symbol table */
};

void *hotspot_open(struct jit *jit);
uint64_t hotspot_epoch(struct jit *jit);

enum hotspot_table {
	HOTSPOT_METHODS,
	HOTSPOT_BLOBS,
	HOTSPOT_SITES,
	HOTSPOT_CLASSES,
};

struct java_method {
	uint64_t address;
	struct validity validity;
	const struct method *method;
	struct address_range bytecode;
	size_t line_count;
	struct java_line {
		uint16_t index, line;
	} lines[];
};

/* Returns NULL if there is no Method at @address. */
const struct java_method *hotspot_method(struct jit *jit, const struct unwind_request *request,
					 uint64_t address);

/* The frame at bytecode @index. It is unknown if @method is NULL or newer than the sample. */
struct jit_frame hotspot_frame(const struct jit *jit, const struct unwind_request *request,
			       const struct java_method *method, int64_t index);

/* A frame that stands for the class at @address. It is unknown if the class is newer than the
 * sample. */
struct jit_frame hotspot_class_frame(struct jit *jit, const struct unwind_request *request,
				     uint64_t address);

/* Reads one of the JVM's compressed numbers, and moves *@at past it. */
uint32_t hotspot_number(struct jit *jit, uint64_t *at);

enum blob_kind {
	BLOB_STUB,
	BLOB_SAFEPOINT,
	BLOB_INTERPRETER,
	BLOB_WRAPPER, /* of a native method */
	BLOB_NMETHOD,
	BLOB_GONE,
};

struct blob {
	uint64_t address;
	struct validity validity;
	uint64_t identity[3];
	enum blob_kind kind;
	uint64_t code, frame_size; /* in bytes */
	int32_t original_pc;
};

/* An address in the code cache. */
struct hotspot_site {
	uint64_t key;
	struct blob *blob;
	bool has_record; /* the nmethod has a PcDesc for exactly this address */
	bool follows_call;
	bool is_frameless; /* in a prologue or an epilogue */
	struct frame_rule rule; /* set where the frame's size may differ from the blob's */
	size_t depth;
	struct jit_frame jit_frames[];
};

/* Returns NULL unless the code at @pc already existed when the sample was taken. */
const struct hotspot_site *hotspot_site(struct jit *jit, const struct unwind_request *request,
					uint64_t pc, bool exact);
