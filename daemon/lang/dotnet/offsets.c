// SPDX-License-Identifier: Apache-2.0
/* The offsets of .NET's structures: fixed for 8 and 9, and from its data descriptor since 10. */
#include <jansson.h>

#include "lang/dotnet/dotnet.h"

#define DESCRIPTOR_MAGIC 0x0043414443434e44 /* "DNCCDAC" */
#define DESCRIPTOR_MAX (256 * KIB)

#define AT(member) offsetof(struct dotnet_offsets, member)

/* The field "!" is a type's size. */
static const struct {
	const char *type, *field;
	size_t member;
	int16_t in_8, in_9; /* the value in .NET 8 and 9, on x86-64 */
} rows[] = {
	{ "RangeSectionFragment", "RangeBegin", AT(fragment_start), 8, 8 },
	{ "RangeSectionFragment", "RangeEndOpen", AT(fragment_end), 16, 16 },
	{ "RangeSectionFragment", "RangeSection", AT(fragment_range), 24, 24 },
	{ "RangeSectionFragment", "Next", AT(fragment_next), 0, 0 },
	{ "RangeSection", "RangeBegin", AT(range_start), 0, 0 },
	{ "RangeSection", "Flags", AT(range_flags), 16, 16 },
	{ "RangeSection", "HeapList", AT(range_heap), 40, 40 },
	{ "RangeSection", "R2RModule", AT(range_module), 32, 32 },
	{ "CodeHeapListNode", "MapBase", AT(heap_base), 32, 32 },
	{ "CodeHeapListNode", "HeaderMap", AT(heap_map), 40, 40 },
	{ "RealCodeHeader", "MethodDesc", AT(header_method), 24, 24 },
	{ "RealCodeHeader", "NumUnwindInfos", AT(header_count), 32, 32 },
	{ "RealCodeHeader", "UnwindInfos", AT(header_functions), 36, 36 },
	{ "MethodDesc", "ChunkIndex", AT(method_index), 2, 2 },
	{ "MethodDesc", "Flags", AT(method_flags), 6, 6 },
	{ "MethodDesc", "Flags3AndTokenRemainder", AT(method_row), 0, 0 },
	{ "DynamicMethodDesc", "MethodName", AT(dynamic_name), 24, 32 },
	{ "MethodDescChunk", "!", AT(chunk_size), 24, 24 },
	{ "MethodDescChunk", "MethodTable", AT(chunk_type), 0, 0 },
	{ "MethodDescChunk", "FlagsAndTokenRange", AT(chunk_rows), 18, 18 },
	{ "MethodTable", "MTFlags2", AT(type_flags), 8, 8 },
	{ "MethodTable", "Module", AT(type_module), 24, 24 },
	{ "Module", "PEAssembly", AT(module_assembly), 272, 280 },
	{ "Module", "ReadyToRunInfo", AT(module_r2r), 1152, 984 },
	{ "PEAssembly", "PEImage", AT(assembly_image), 8, 8 },
	{ "PEImage", "LoadedImageLayout", AT(image_layout), 120, 120 },
	{ "PEImageLayout", "Base", AT(layout_base), 8, 8 },
	{ "PEImageLayout", "Flags", AT(layout_flags), 20, 20 },
	{ "ReadyToRunInfo", "CompositeInfo", AT(r2r_composite), 40, 40 },
	{ "ReadyToRunInfo", "NumRuntimeFunctions", AT(r2r_count), 88, 88 },
	{ "ReadyToRunInfo", "RuntimeFunctions", AT(r2r_functions), 80, 80 },
	{ "ReadyToRunInfo", "EntryPointToMethodDescMap", AT(r2r_entries), 432, 432 },
	{ "RuntimeFunction", "!", AT(function_size), 12, 12 },
	{ "HashMap", "Buckets", AT(map_buckets), 16, 16 },
	{ "Bucket", "!", AT(bucket_size), 64, 64 },
	{ "Bucket", "Values", AT(bucket_values), 32, 32 },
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

/* The first of the debugger's globals is the map of code ranges. */
static bool take_fixed(struct jit *jit, const struct dotnet_file *file,
		       struct dotnet_offsets *offsets)
{
	bool is_8 = file->version == 8;

	if (HAS_LINK_REGISTER || !file->debugger_globals || (!is_8 && file->version != 9))
		return false;
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++)
		*(int64_t *)((char *)offsets + rows[i].member) = is_8 ? rows[i].in_8 : rows[i].in_9;
	offsets->version = (int32_t)file->version;
	offsets->ranges = jit_word(jit, jit->code_map.base + file->debugger_globals);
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
