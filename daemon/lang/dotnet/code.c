// SPDX-License-Identifier: Apache-2.0
/* From an address in .NET's code to its method, and that method's name. */
#include "lang/dotnet/dotnet.h"

#define LIST_MAX 64

/* These constants are the same in every supported version. */
#define MAP_LEVELS 5
#define MAP_ADDRESS_BITS 57
#define RANGE_IS_COLLECTIBLE 1
#define RANGE_IS_HEAP 2
#define NIBBLE_SPAN 32
#define LAST_STUB_KIND 15
#define KIND_MASK 7
#define KIND_DYNAMIC 7
#define ROW_BITS 12
#define LAYOUT_IS_MAPPED 1
#define BUCKET_SLOTS 4
#define NIBBLES_PER_WORD 8
#define METHOD_SIZE_MAX (16 * MIB)

/* A MethodTable of .NET 8. */
#define OLD_TYPE_ROW_AT 10
#define OLD_TYPE_VIRTUALS_AT 12
#define OLD_TYPE_CANONICAL_AT 40
#define OLD_TYPE_SLOTS_AT 48
#define OLD_TYPE_FIXED_SLOTS 2
#define OLD_TYPE_HAS_MODULE_SLOT 0x10
#define VIRTUALS_PER_CHUNK 8

enum {
	CODES,
	ASSEMBLIES,
	STARTS, /* the first code that was met in each method */
};

struct dotnet_code {
	uint64_t pc;
	struct code_found found;
	uint64_t method;
	bool is_collectible; /* its memory can be freed */
	bool is_provisional; /* no method is there now, but one may be later */
	struct validity validity;
};

struct known_assembly {
	uint64_t base;
	bool is_collectible;
	struct assembly assembly;
};

/* The range map is a radix tree with lists as leaves. The lowest bit of each link is a flag. */
static uint64_t find_range(struct jit *jit, const struct dotnet_offsets *at, uint64_t pc)
{
	uint64_t node = at->ranges;

	for (int level = 1; level <= MAP_LEVELS; level++) {
		uint8_t index = pc >> (MAP_ADDRESS_BITS - 8 * level);

		node = jit_word(jit, node + (uint64_t)index * WORD_SIZE) & ~1ULL;
	}
	for (size_t i = 0; node && i < LIST_MAX; i++) {
		if (pc >= jit_word(jit, node + at->fragment_start) &&
		    pc < jit_word(jit, node + at->fragment_end))
			return jit_word(jit, node + at->fragment_range);
		node = jit_word(jit, node + at->fragment_next) & ~1ULL;
	}
	return 0;
}

/*
 * Returns the last start of a method up to @offset, or 0. Each nibble of @map locates a start in 32
 * bytes of code. From .NET 10 on, a word that one method covers has its offset instead.
 */
static uint64_t find_start(struct jit *jit, uint64_t map, uint64_t offset)
{
	uint64_t nibble = offset / NIBBLE_SPAN + 1;
	uint64_t lowest = nibble - MIN(nibble, METHOD_SIZE_MAX / NIBBLE_SPAN);

	while (nibble-- > lowest) {
		uint32_t word = jit_int(jit, map + nibble / NIBBLES_PER_WORD * sizeof(word));
		uint64_t value = word >> (28 - 4 * (nibble % NIBBLES_PER_WORD)) & 15;

		if (word % 16 > 8)
			return word - word % 16 + (uint64_t)(word % 16 - 9) * 4;
		if (value && nibble * NIBBLE_SPAN + (value - 1) * 4 <= offset)
			return nibble * NIBBLE_SPAN + (value - 1) * 4;
		if (!word)
			nibble -= nibble % NIBBLES_PER_WORD;
	}
	return 0;
}

/* Includes the method's funclets, which follow it. Only x86-64's table has their ends. */
static uint32_t code_size(struct jit *jit, const struct dotnet_offsets *at, uint64_t header)
{
	uint64_t first = header + at->header_functions;
	uint64_t last = first + (jit_int(jit, header + at->header_count) - 1L) * at->function_size;

	if (HAS_LINK_REGISTER)
		return METHOD_SIZE_MAX;
	return (uint32_t)jit_int(jit, last + 4) - (uint32_t)jit_int(jit, first);
}

/* Returns false if the code was freed: the map then leads to the method before it. */
static bool find_in_heap(struct jit *jit, const struct dotnet_offsets *at, uint64_t heap,
			 struct dotnet_code *code)
{
	uint64_t base = jit_word(jit, heap + at->heap_base);
	uint64_t offset = find_start(jit, jit_word(jit, heap + at->heap_map), code->pc - base);
	uint64_t header = offset ? jit_word(jit, base + offset - WORD_SIZE) : 0;

	if (header <= LAST_STUB_KIND)
		return offset;
	code->found.start = base + offset;
	code->method = jit_word(jit, header + at->header_method);
	return code->pc - code->found.start < code_size(jit, at, header);
}

/* Searches a HashMap. Bucket 0 holds the count, and values are halved to free a flag bit. */
static uint64_t look_up(struct jit *jit, const struct dotnet_offsets *at, uint64_t map,
			uint64_t key)
{
	uint64_t buckets = jit_word(jit, map + at->map_buckets), count = jit_word(jit, buckets);
	uint32_t seed = key >> 2,
		 step = count > 1 ? 1 + (uint32_t)((key >> 5) + 1) % (count - 1) : 0;

	for (size_t i = 0; step && i < LIST_MAX; i++, seed += step) {
		uint64_t bucket = buckets + (1 + seed % count) * at->bucket_size;

		for (uint64_t slot = bucket; slot < bucket + BUCKET_SLOTS * (uint64_t)WORD_SIZE;
		     slot += WORD_SIZE) {
			if (jit_word(jit, slot) == key)
				return jit_word(jit, slot + at->bucket_values) << 1;
		}
		if (!(jit_word(jit, bucket + at->bucket_values) >> 63))
			break;
	}
	return 0;
}

/* In ReadyToRun code, funclets follow their method, so the search goes back to an entry point. */
static bool find_in_r2r(struct jit *jit, const struct dotnet_offsets *at, uint64_t range,
			struct dotnet_code *code)
{
	uint64_t base = jit_word(jit, range + at->range_start);
	uint64_t module = jit_word(jit, range + at->range_module);
	uint64_t info = jit_word(jit, module + at->module_r2r);
	uint64_t functions = jit_word(jit, info + at->r2r_functions);
	uint64_t entries = jit_word(jit, info + at->r2r_composite) + at->r2r_entries;
	uint32_t count = jit_int(jit, info + at->r2r_count);
	uint64_t offset = code->pc - base, size = at->function_size;
	size_t next = bisect(i, count, (uint32_t)jit_int(jit, functions + i * size) <= offset);

	/* ReadyToRunInfo starts with its module, unless a patch release has moved the field. */
	if (at->version && jit_word(jit, info) != module) {
		/* Read again, since a process that has just exited looks the same. */
		if (!jit->problem.text[0])
			remote_forget(&jit->remote);
		if (jit_word(jit, range + at->range_module) == module)
			fail(&jit->problem,
			     "some frames have no .NET names: this build of .NET %d is not known",
			     at->version);
		return false;
	}
	/* Thunks lie between functions. Only x86-64's table has the ends that show it. */
	if (!HAS_LINK_REGISTER && next &&
	    (uint32_t)jit_int(jit, functions + (next - 1) * size + 4) <= offset)
		return true;
	for (size_t i = 0; next-- && !code->method && i < LIST_MAX; i++) {
		uint64_t start = base + (uint32_t)jit_int(jit, functions + next * size);

		code->found.start = code->found.start ?: start;
		code->method = look_up(jit, at, entries, start);
	}
	return true;
}

/*
 * In .NET 8 the field has the module that loaded a type, which for List<Order> is that of Order.
 * The one that defines it is then in an optional slot. Two of those precede the virtual methods.
 */
static uint64_t module_of(struct jit *jit, const struct dotnet_offsets *at, uint64_t type)
{
	uint64_t canonical, slot;
	uint16_t flags;

	if (at->version != 8)
		return jit_word(jit, type + at->type_module);
	canonical = jit_word(jit, type + OLD_TYPE_CANONICAL_AT);
	if (canonical % WORD_SIZE)
		type = canonical - canonical % WORD_SIZE;
	flags = jit_short(jit, type + at->type_flags);
	if (!(flags & OLD_TYPE_HAS_MODULE_SLOT))
		return jit_word(jit, type + at->type_module);
	slot = __builtin_popcount(flags & (OLD_TYPE_HAS_MODULE_SLOT - 1));
	if (slot >= OLD_TYPE_FIXED_SLOTS)
		slot += (jit_short(jit, type + OLD_TYPE_VIRTUALS_AT) + VIRTUALS_PER_CHUNK - 1) /
			VIRTUALS_PER_CHUNK;
	return jit_word(jit, type + OLD_TYPE_SLOTS_AT + slot * WORD_SIZE);
}

static uint32_t type_row(struct jit *jit, const struct dotnet_offsets *at, uint64_t type)
{
	return at->version == 8 ? jit_short(jit, type + OLD_TYPE_ROW_AT)
				: (uint32_t)jit_int(jit, type + at->type_flags) >> 8;
}

static const struct assembly *assembly_of(struct jit *jit, const struct dotnet_offsets *at,
					  uint64_t type, bool is_collectible)
{
	uint64_t module = module_of(jit, at, type);
	uint64_t image =
		jit_word(jit, jit_word(jit, module + at->module_assembly) + at->assembly_image);
	uint64_t layout = jit_word(jit, image + at->image_layout);
	struct known_assembly fresh = { .base = jit_word(jit, layout + at->layout_base),
					.is_collectible = is_collectible };
	struct known_assembly *known = jit_find(jit, ASSEMBLIES, fresh.base);

	if (known && !known->is_collectible && !is_collectible)
		return &known->assembly;
	if (!assembly_open(jit, fresh.base,
			   jit_int(jit, layout + at->layout_flags) & LAYOUT_IS_MAPPED,
			   &fresh.assembly))
		return NULL;
	known = memcpy(known ?: jit_alloc(jit, sizeof(fresh)), &fresh, sizeof(fresh));
	jit_keep(jit, ASSEMBLIES, known);
	return &known->assembly;
}

static bool read_name(struct jit *jit, const struct dotnet_offsets *at, struct dotnet_code *code,
		      char *name)
{
	const uint32_t mask = (1 << ROW_BITS) - 1;
	uint64_t method = code->method;
	uint64_t chunk = method - (uint64_t)jit_byte(jit, method + at->method_index) * WORD_SIZE -
			 at->chunk_size;
	uint64_t type = jit_word(jit, chunk + at->chunk_type);
	const struct assembly *assembly;

	if ((jit_short(jit, method + at->method_flags) & KIND_MASK) == KIND_DYNAMIC) {
		jit_string(jit, jit_word(jit, method + at->dynamic_name), name, TEXT_MAX);
		code->is_collectible |= !starts_with(name, "IL_STUB_");
		return *name;
	}
	assembly = assembly_of(jit, at, type, code->is_collectible);
	return assembly &&
	       assembly_name(jit, assembly, type_row(jit, at, type),
			     (jit_short(jit, chunk + at->chunk_rows) & mask) << ROW_BITS |
				     (jit_short(jit, method + at->method_row) & mask),
			     name);
}

static struct dotnet_code *read_code(struct jit *jit, const struct dotnet_offsets *at, uint64_t pc,
				     struct dotnet_code *known)
{
	uint64_t range = find_range(jit, at, pc);
	int32_t flags = jit_int(jit, range + at->range_flags);
	struct dotnet_code code = { .pc = pc, .is_collectible = flags & RANGE_IS_COLLECTIBLE };
	char name[TEXT_MAX] = "(stub)";
	struct dotnet_code *first;

	if (flags & RANGE_IS_HEAP
		    ? !find_in_heap(jit, at, jit_word(jit, range + at->range_heap), &code)
		    : jit_word(jit, range + at->range_module) &&
			      !find_in_r2r(jit, at, range, &code))
		return NULL;
	/* Code with no method is a stub, unless it is collectible or has been unmapped. */
	if (code.method ? !read_name(jit, at, &code, name)
			: code.is_collectible || !remote_read(&jit->remote, &flags, pc, 1))
		return NULL;
	code.is_provisional = !code.method;
	first = jit_find(jit, STARTS, code.found.start);
	if (!first || first->method != code.method ||
	    strcmp(first->found.frame.method->text, name) != 0) {
		code.found.frame.method = jit_method(jit, name, "", 0);
		code.validity = jit_validity_now(jit);
		first = memcpy(jit_alloc(jit, sizeof(code)), &code, sizeof(code));
		first->pc = code.found.start;
		jit_keep(jit, STARTS, first);
	}
	known = memcpy(known ?: jit_alloc(jit, sizeof(code)), first, sizeof(code));
	known->pc = pc;
	known->validity.last = jit->now;
	jit_keep(jit, CODES, known);
	return known;
}

/* Collectible code is named only if it was seen both before the sample and after it. */
struct code_found dotnet_find(struct jit *jit, const struct dotnet_offsets *at,
			      const struct unwind_request *request, uint64_t pc)
{
	struct dotnet_code *code = jit_find(jit, CODES, pc);

	if (!code ||
	    ((code->is_collectible || code->is_provisional) && code->validity.last != jit->now))
		code = jit_may_learn(jit) ? read_code(jit, at, pc, code) : NULL;
	if (!code || (code->is_collectible && code->validity.first > request->time))
		return (struct code_found){ 0 };
	return code->found;
}
