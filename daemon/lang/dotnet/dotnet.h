/* SPDX-License-Identifier: Apache-2.0 */
/* What the dotnet*.c files share. The JIT worker thread, but for dotnet_describe(). */
#pragma once

#include "lang/jit/jit.h"

/* The address of the runtime's map of code ranges, and then offsets and sizes. */
struct dotnet_offsets {
	int32_t version; /* 0 if the runtime described itself */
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

/* What a libcoreclr says of itself. The addresses are 0 if it does not export the variable. */
struct dotnet_file {
	uint64_t descriptor, debugger_globals;
	uint64_t version;
};

/* NULL if this build of the runtime is not known. */
struct dotnet_offsets *dotnet_offsets_read(struct jit *jit);

struct code_found dotnet_find(struct jit *jit, const struct dotnet_offsets *at,
			      const struct unwind_request *request, uint64_t pc);

/* Where its tables of metadata are. */
struct assembly {
	uint64_t strings;
	struct metadata_table {
		uint64_t address;
		uint32_t count, row_size;
	} types, methods, nestings;
	uint8_t string_size, type_size, method_size; /* of an index */
};

/* @is_mapped: its sections lie where they ask to, and not as in the file. */
bool assembly_open(struct jit *jit, uint64_t base, bool is_mapped, struct assembly *assembly);

/*
 * Gives "Shop.Cart+Line.Price" for two row numbers, in TEXT_MAX bytes. Returns false if the
 * method is not that type's.
 */
bool assembly_name(struct jit *jit, const struct assembly *assembly, uint32_t type, uint32_t method,
		   char *name);
