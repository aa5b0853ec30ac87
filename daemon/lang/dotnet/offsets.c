// SPDX-License-Identifier: Apache-2.0
/*
 * Where .NET keeps what. From version 10 on, the runtime says so in the data descriptor that it
 * publishes for debuggers. For 8 and 9 there is a table here.
 */
#include <jansson.h>

#include "lang/dotnet/dotnet.h"

#define DESCRIPTOR_MAGIC 0x0043414443434e44 /* "DNCCDAC" */
#define DESCRIPTOR_MAX (256 * KIB)

#define AT(member) offsetof(struct dotnet_offsets, member)

/* The field "!" is a type's size. */
static const struct {
	const char *type, *field;
	size_t member;
} rows[] = {
	{ "RangeSectionFragment", "RangeBegin", AT(fragment_start) },
	{ "RangeSectionFragment", "RangeEndOpen", AT(fragment_end) },
	{ "RangeSectionFragment", "RangeSection", AT(fragment_range) },
	{ "RangeSectionFragment", "Next", AT(fragment_next) },
	{ "RangeSection", "RangeBegin", AT(range_start) },
	{ "RangeSection", "Flags", AT(range_flags) },
	{ "RangeSection", "HeapList", AT(range_heap) },
	{ "RangeSection", "R2RModule", AT(range_module) },
	{ "CodeHeapListNode", "MapBase", AT(heap_base) },
	{ "CodeHeapListNode", "HeaderMap", AT(heap_map) },
	{ "RealCodeHeader", "MethodDesc", AT(header_method) },
	{ "RealCodeHeader", "NumUnwindInfos", AT(header_count) },
	{ "RealCodeHeader", "UnwindInfos", AT(header_functions) },
	{ "MethodDesc", "ChunkIndex", AT(method_index) },
	{ "MethodDesc", "Flags", AT(method_flags) },
	{ "MethodDesc", "Flags3AndTokenRemainder", AT(method_row) },
	{ "DynamicMethodDesc", "MethodName", AT(dynamic_name) },
	{ "MethodDescChunk", "!", AT(chunk_size) },
	{ "MethodDescChunk", "MethodTable", AT(chunk_type) },
	{ "MethodDescChunk", "FlagsAndTokenRange", AT(chunk_rows) },
	{ "MethodTable", "MTFlags2", AT(type_flags) },
	{ "MethodTable", "Module", AT(type_module) },
	{ "Module", "PEAssembly", AT(module_assembly) },
	{ "Module", "ReadyToRunInfo", AT(module_compiled) },
	{ "PEAssembly", "PEImage", AT(assembly_image) },
	{ "PEImage", "LoadedImageLayout", AT(image_layout) },
	{ "PEImageLayout", "Base", AT(layout_base) },
	{ "PEImageLayout", "Flags", AT(layout_flags) },
	{ "ReadyToRunInfo", "CompositeInfo", AT(compiled_whole) },
	{ "ReadyToRunInfo", "NumRuntimeFunctions", AT(compiled_count) },
	{ "ReadyToRunInfo", "RuntimeFunctions", AT(compiled_functions) },
	{ "ReadyToRunInfo", "EntryPointToMethodDescMap", AT(compiled_entries) },
	{ "RuntimeFunction", "!", AT(function_size) },
	{ "HashMap", "Buckets", AT(map_buckets) },
	{ "Bucket", "!", AT(bucket_size) },
	{ "Bucket", "Values", AT(bucket_values) },
};

struct descriptor {
	uint64_t magic;
	uint32_t flags, size;
	uint64_t text;
	uint32_t pointer_count, padding;
	uint64_t pointers;
};

static bool take_offsets(struct dotnet_offsets *offsets, json_t *types)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		json_t *value =
			json_object_get(json_object_get(types, rows[i].type), rows[i].field);

		value = json_array_get(value, 0) ?: value;
		if (!json_is_integer(value))
			return false;
		*(int64_t *)((char *)offsets + rows[i].member) = json_integer_value(value);
	}
	return true;
}

static bool read_descriptor(struct jit *jit, uint64_t address, struct dotnet_offsets *offsets)
{
	struct descriptor descriptor = { 0 };
	int ranges, code_version, type_version;
	json_t *root = NULL, *types;
	bool is_known;
	char *text;

	remote_read(&jit->remote, &descriptor, address, sizeof(descriptor));
	if (descriptor.magic != DESCRIPTOR_MAGIC || descriptor.size > DESCRIPTOR_MAX)
		return false;
	text = xzalloc(descriptor.size + 1);
	if (remote_read(&jit->remote, text, descriptor.text, descriptor.size))
		root = json_loads(text, 0, NULL);
	is_known = !json_unpack(root, "{s:o s:{s:[[i]]} s:{s:i s:i}}", "types", &types, "globals",
				"ExecutionManagerCodeRangeMapAddress", &ranges, "contracts",
				"ExecutionManager", &code_version, "RuntimeTypeSystem",
				&type_version) &&
		   code_version == 2 && type_version == 1 && take_offsets(offsets, types);
	if (is_known)
		offsets->ranges = jit_word(jit, descriptor.pointers + (uint64_t)ranges * WORD_SIZE);
	json_decref(root);
	free(text);
	return is_known;
}

/* These are x86-64's. The first of the debugger's globals is the map of code ranges. */
static bool take_fixed(struct jit *jit, const struct dotnet_file *file,
		       struct dotnet_offsets *offsets)
{
	bool is_8 = file->version == 8;

	if (HAS_LINK_REGISTER || !file->debugger_globals || (!is_8 && file->version != 9))
		return false;
	*offsets = (struct dotnet_offsets){
		.version = (int32_t)file->version,
		.ranges = jit_word(jit, jit->code_map.base + file->debugger_globals),
		.fragment_next = 0,
		.fragment_start = 8,
		.fragment_end = 16,
		.fragment_range = 24,
		.range_start = 0,
		.range_flags = 16,
		.range_module = 32,
		.range_heap = 40,
		.heap_base = 32,
		.heap_map = 40,
		.header_method = 24,
		.header_count = 32,
		.header_functions = 36,
		.method_row = 0,
		.method_index = 2,
		.method_flags = 6,
		.dynamic_name = is_8 ? 24 : 32,
		.chunk_type = 0,
		.chunk_rows = 18,
		.chunk_size = 24,
		.type_flags = 8,
		.type_module = 24,
		.module_assembly = is_8 ? 272 : 280,
		.module_compiled = is_8 ? 1152 : 984,
		.assembly_image = 8,
		.image_layout = 120,
		.layout_base = 8,
		.layout_flags = 20,
		.compiled_whole = 40,
		.compiled_functions = 80,
		.compiled_count = 88,
		.compiled_entries = 432,
		.function_size = 12,
		.map_buckets = 16,
		.bucket_values = 32,
		.bucket_size = 64,
	};
	return offsets->ranges;
}

struct dotnet_offsets *dotnet_offsets_read(struct jit *jit)
{
	struct dotnet_offsets offsets = { 0 };
	struct dotnet_file file;

	if (jit->code_map.offsets.len != sizeof(file))
		return NULL;
	memcpy(&file, jit->code_map.offsets.at, sizeof(file));
	if (!take_fixed(jit, &file, &offsets) &&
	    !read_descriptor(jit, jit->code_map.base + file.descriptor, &offsets))
		return NULL;
	return memcpy(jit_alloc(jit, sizeof(offsets)), &offsets, sizeof(offsets));
}
