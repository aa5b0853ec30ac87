/* SPDX-License-Identifier: Apache-2.0 */
/* What the files of lang/dotnet/ and sandbox/lang/dotnet.c share. Threads are as in jit.h. */
#pragma once

#include "lang/jit/jit.h"

/* The address of the runtime's map of code ranges, and then offsets and sizes. */
struct dotnet_offsets {
	int32_t version; /* 0 if the offsets came from the runtime's data descriptor */
	uint64_t ranges;
	int64_t fragment_start, fragment_end, fragment_range, fragment_next;
	int64_t range_start, range_flags, range_heap, range_module, heap_base, heap_map;
	int64_t header_method, header_count, header_functions;
	int64_t method_index, method_flags, method_row, dynamic_name;
	int64_t chunk_size, chunk_type, chunk_rows, type_flags, type_module;
	int64_t module_assembly, module_r2r, assembly_image, image_layout, layout_base;
	int64_t layout_flags, r2r_composite, r2r_count, r2r_functions, r2r_entries;
	int64_t function_size, map_buckets, bucket_size, bucket_values;
};

/* What the sandbox found in libcoreclr. An address is 0 if the variable is not exported. */
struct dotnet_file {
	uint64_t descriptor, debugger_globals;
	uint64_t version;
};

/* NULL if this build of the runtime is not known. */
struct dotnet_offsets *dotnet_offsets_read(struct jit *jit);

struct code_found dotnet_find(struct jit *jit, const struct dotnet_offsets *at,
			      const struct unwind_request *request, uint64_t pc);

/* The metadata tables of a loaded assembly. */
struct assembly {
	uint64_t strings;
	struct metadata_table {
		uint64_t address;
		uint32_t count, row_size;
	} types, methods, nestings;
	uint8_t string_size, type_size, method_size; /* of an index */
};

/* @is_mapped says that the sections are at their virtual addresses, not their file offsets. */
bool assembly_open(struct jit *jit, uint64_t base, bool is_mapped, struct assembly *assembly);

/*
 * Writes a name such as "Shop.Cart+Line.Price" to @name, which has TEXT_MAX bytes. @type and
 * @method are row numbers. Returns false if the method is not in that type.
 */
bool assembly_name(struct jit *jit, const struct assembly *assembly, uint32_t type, uint32_t method,
		   char *name);
