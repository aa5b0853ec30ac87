// SPDX-License-Identifier: Apache-2.0
/* Reads a JVM's VMStructs, which describe its own structures, and its performance counters. */
#include <fnmatch.h>

#include "lang/hotspot/hotspot.h"

#define OLDEST_JDK 8
#define NEWEST_JDK 25
#define FIRST_WITHOUT_SWEEPER 20
#define ENTRIES_MAX 4096
#define SMALL_CACHE (16 * MIB)

/* The format of the counters is fixed, since jstat reads it across versions. */
#define COUNTERS_FIRST_AT 24
#define COUNTERS_COUNT_AT 28
#define COUNTER_NAME_AT 4
#define COUNTER_VALUE_AT 16

#define AT(member) offsetof(struct hotspot_offsets, member)

/* A row with no field is the type's size. A member that has moved has a row for each home. */
static const struct {
	const char *type, *field;
	size_t member;
} rows[] = {
	{ "Abstract_VM_Version", "_vm_major_version", AT(major) },
	{ "Abstract_VM_Version", "_vm_security_version", AT(security) },
	{ "StubRoutines", "_call_stub_return_address", AT(call_stub_return) },
	{ "Universe", "_collectedHeap", AT(collected_heap) },
	{ "CollectedHeap", "_total_collections", AT(collections) },
	{ "PerfMemory", "_prologue", AT(counters) },
	{ "CodeCache", "_heap", AT(heap) },
	{ "CodeCache", "_heaps", AT(heaps) },
	{ "GenericGrowableArray", "_len", AT(array_length) },
	{ "GrowableArrayBase", "_len", AT(array_length) },
	{ "GrowableArray<int>", "_data", AT(array_data) },
	{ "CodeHeap", "_memory", AT(heap_memory) },
	{ "CodeHeap", "_segmap", AT(heap_map) },
	{ "CodeHeap", "_log2_segment_size", AT(heap_shift) },
	{ "VirtualSpace", "_low", AT(space_low) },
	{ "VirtualSpace", "_high", AT(space_high) },
	{ "VirtualSpace", "_high_boundary", AT(space_limit) },
	{ "HeapBlock", "", AT(block_size) },
	{ "HeapBlock::Header", "_used", AT(block_used) },
	{ "CodeBlob", "_name", AT(blob_name) },
	{ "CodeBlob", "_size", AT(blob_size) },
	{ "CodeBlob", "_frame_size", AT(frame_size) },
	{ "CodeBlob", "_frame_complete_offset", AT(frame_complete) },
	{ "CodeBlob", "_code_begin", AT(code_begin) },
	{ "CodeBlob", "_code_offset", AT(code_offset) },
	{ "CodeBlob", "_data_offset", AT(data_offset) },
	{ "CodeBlob", "_mutable_data", AT(mutable_data) },
	{ "CodeBlob", "_relocation_size", AT(relocation_size) },
	{ "CompiledMethod", "_method", AT(method) },
	{ "CompiledMethod", "_scopes_data_begin", AT(scopes_begin) },
	{ "nmethod", "_method", AT(method) },
	{ "nmethod", "_compile_id", AT(compile_id) },
	{ "nmethod", "_orig_pc_offset", AT(original_pc) },
	{ "nmethod", "_metadata_offset", AT(metadata_offset) },
	{ "nmethod", "_immutable_data", AT(immutable_data) },
	{ "nmethod", "_scopes_pcs_offset", AT(pcs_offset) },
	{ "nmethod", "_dependencies_offset", AT(pcs_end_offset) },
	{ "nmethod", "_scopes_data_offset", AT(scopes_offset) },
	{ "PcDesc", "", AT(pc_size) },
	{ "PcDesc", "_pc_offset", AT(pc_offset) },
	{ "PcDesc", "_scope_decode_offset", AT(pc_scope) },
	{ "Method", "_constMethod", AT(const_method) },
	{ "ConstMethod", "", AT(const_size) },
	{ "ConstMethod", "_constants", AT(constants) },
	{ "ConstMethod", "_flags", AT(const_flags) },
	{ "ConstMethod", "_flags._flags", AT(const_flags) },
	{ "ConstMethod", "_code_size", AT(code_size) },
	{ "ConstMethod", "_name_index", AT(name_index) },
	{ "ConstantPool", "", AT(pool_size) },
	{ "ConstantPool", "_length", AT(pool_length) },
	{ "ConstantPool", "_pool_holder", AT(pool_holder) },
	{ "ConstantPool", "_source_file_name_index", AT(pool_file) },
	{ "InstanceKlass", "_source_file_name_index", AT(class_file) },
	{ "Klass", "_name", AT(class_name) },
	{ "Symbol", "_length", AT(symbol_length) },
	{ "Symbol", "_body", AT(symbol_body) },
};

static void take_entry(struct hotspot_offsets *offsets, const char *type, const char *field,
		       uint64_t value)
{
	for (size_t i = 0; i < ARRAY_SIZE(rows); i++) {
		if (!strcmp(rows[i].type, type) && !strcmp(rows[i].field, field))
			memcpy((char *)offsets + rows[i].member, &value, sizeof(value));
	}
}

static void read_tables(struct jit *jit, const struct hotspot_file *file,
			struct hotspot_offsets *offsets)
{
	char type[32], field[32];

	memset(offsets, 0xff, sizeof(*offsets));
	for (size_t i = 0; i < ENTRIES_MAX; i++) {
		uint64_t entry = file->structs + i * file->struct_stride;
		bool is_static = jit_int(jit, entry + file->struct_is_static);

		if (!*jit_string(jit, jit_word(jit, entry + file->struct_type), type, sizeof(type)))
			break;
		jit_string(jit, jit_word(jit, entry + file->struct_field), field, sizeof(field));
		take_entry(offsets, type, field,
			   jit_word(jit, entry + (is_static ? file->struct_address
							    : file->struct_offset)));
	}
	for (size_t i = 0; i < ENTRIES_MAX; i++) {
		uint64_t entry = file->types + i * file->type_stride;

		if (!*jit_string(jit, jit_word(jit, entry + file->type_name), type, sizeof(type)))
			break;
		take_entry(offsets, type, "", jit_word(jit, entry + file->type_size));
	}
}

static void find_heaps(struct jit *jit, struct hotspot *vm)
{
	const struct hotspot_offsets *at = &vm->at;
	uint64_t array = at->heaps < 0 ? 0 : jit_word(jit, at->heaps);
	uint64_t all = array ? jit_word(jit, array + at->array_data) : (uint64_t)at->heap;
	int32_t count = array ? jit_int(jit, array + at->array_length) : 1;

	for (int64_t i = 0; i < MIN(count, HOTSPOT_HEAPS_MAX); i++) {
		uint64_t heap = jit_word(jit, all + i * WORD_SIZE), memory = heap + at->heap_memory;

		vm->heaps[i] = (struct code_heap){
			heap,
			{ jit_word(jit, memory + at->space_low),
			  jit_word(jit, memory + at->space_limit) },
			jit_word(jit, heap + at->heap_map + at->space_low),
			jit_byte(jit, heap + at->heap_shift) % 32,
		};
	}
}

/* Finds the epoch's counters. Collector 0, the young generation's, frees no class and no code. */
static void find_counters(struct jit *jit, struct hotspot *vm)
{
	uint64_t start = jit_word(jit, vm->at.counters);
	uint64_t entry = start + jit_int(jit, start + COUNTERS_FIRST_AT);
	int32_t count = start ? jit_int(jit, start + COUNTERS_COUNT_AT) : 0;
	size_t found = 0;
	char name[40];

	for (int i = 0; i < MIN(count, ENTRIES_MAX) && found < HOTSPOT_COUNTERS_MAX; i++) {
		jit_string(jit, entry + jit_int(jit, entry + COUNTER_NAME_AT), name, sizeof(name));
		if (!strcmp(name, "java.cls.unloadedClasses") ||
		    !fnmatch("sun.gc.collector.[1-9].invocations", name, 0))
			vm->counters[found++] = entry + jit_int(jit, entry + COUNTER_VALUE_AT);
		entry += jit_int(jit, entry);
	}
}

void *hotspot_open(struct jit *jit)
{
	uint64_t words[sizeof(struct hotspot_file) / WORD_SIZE];
	struct hotspot vm = { 0 };
	struct hotspot_file file;

	if (jit->code_map.offsets.len != sizeof(words))
		return NULL;
	memcpy(words, jit->code_map.offsets.at, sizeof(words));
	for (size_t i = 0; i < ARRAY_SIZE(words); i++)
		words[i] = jit_word(jit, jit->code_map.base + words[i]);
	memcpy(&file, words, sizeof(file));
	read_tables(jit, &file, &vm.at);
	vm.call_stub_return = jit_word(jit, vm.at.call_stub_return);
	if (!vm.call_stub_return)
		return NULL;

	/* Up to JDK 8, the field has HotSpot's own version, which was 25 in JDK 8. */
	vm.version = jit_int(jit, vm.at.major);
	if (vm.at.security < 0)
		vm.version = vm.version == 25 ? 8 : 7;
	if (vm.version < OLDEST_JDK || vm.version > NEWEST_JDK) {
		fail(&jit->problem,
		     "its frames have no Java names: JDK %d is not known (%d to %d are)",
		     vm.version, OLDEST_JDK, NEWEST_JDK);
		return NULL;
	}
	find_heaps(jit, &vm);
	find_counters(jit, &vm);
	return memcpy(jit_alloc(jit, sizeof(vm)), &vm, sizeof(vm));
}

/* The sweeper takes three passes to free code. They are quick only if the code cache is tight. */
static bool sweeps_fast(struct jit *jit, const struct hotspot *vm)
{
	uint64_t total = 0;
	bool nearly_full = false;

	for (size_t i = 0; i < HOTSPOT_HEAPS_MAX && vm->heaps[i].address; i++) {
		const struct code_heap *heap = &vm->heaps[i];
		uint64_t size = heap->reserved.end - heap->reserved.start;
		uint64_t top =
			jit_word(jit, heap->address + vm->at.heap_memory + vm->at.space_high);

		nearly_full |= heap->reserved.end - top < size / 8;
		total += size;
	}
	return nearly_full || total < SMALL_CACHE;
}

uint64_t hotspot_epoch(struct jit *jit)
{
	struct hotspot *vm = jit->state;
	uint64_t epoch = 0;

	vm->sweeps_fast = vm->version < FIRST_WITHOUT_SWEEPER && sweeps_fast(jit, vm);
	for (size_t i = 0; i < HOTSPOT_COUNTERS_MAX && vm->counters[i]; i++)
		epoch += jit_word(jit, vm->counters[i]);
	if (!vm->counters[0])
		epoch = jit_int(jit, jit_word(jit, vm->at.collected_heap) + vm->at.collections);
	return epoch;
}
