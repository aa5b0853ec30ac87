// SPDX-License-Identifier: Apache-2.0
/* From an address in V8's heap to its code, its script position, and the calls inlined there. */
#include "lang/v8/v8.h"

#define CODE_ALIGNMENT 16
#define SCAN_SIZE 1024
#define CODE_MAX MIB
#define NO_CODE_NS NS_PER_SEC /* how long a failed search is cached */
#define TABLE_MAX MIB
#define INLINED_MAX 64
#define KIND_MASK 15
#define USER_ADDRESS_BITS 48
#define INLINING_SIZE 16 /* a position, and then the index of a literal */
#define DATA_AT 16 /* of an array */
#define WEAK_TAG 2
#define FIRST_WITH_TWO_FLAGS 1400 /* flag bits in each step of a position table */
#define LAST_PREFIX 1 /* of the bytecodes that widen the next one's operands */

const struct v8_site v8_no_site;

struct v8_code {
	uint64_t holder, object, start;
};

struct table_cursor {
	uint64_t at, end;
};

static struct table_cursor cursor_of(struct jit *jit, uint64_t array)
{
	uint32_t size = v8_type(jit, array) > v8_at(jit)->first_nonstring + 3
				? v8_small(v8_field(jit, array, WORD_SIZE))
				: 0;

	return (struct table_cursor){ array - 1 + DATA_AT,
				      array - 1 + DATA_AT + (size <= TABLE_MAX ? size : 0) };
}

static uint64_t next_unsigned(struct jit *jit, struct table_cursor *cursor)
{
	uint64_t value = 0, byte = 0x80;

	for (int shift = 0; byte & 0x80 && shift < 64; shift += 7) {
		byte = jit_byte(jit, cursor->at++);
		value |= (byte & 0x7f) << shift;
	}
	return value;
}

static int64_t next_signed(struct jit *jit, struct table_cursor *cursor)
{
	uint64_t value = next_unsigned(jit, cursor);

	return (int64_t)((value >> 1) ^ -(value & 1));
}

/* The last position up to @offset, or 0. It packs a script offset and an inlining id, each + 1. */
static uint64_t find_position(struct jit *jit, uint64_t table, int64_t offset)
{
	struct table_cursor cursor = cursor_of(jit, table);
	int flags = v8_at(jit)->version >= FIRST_WITH_TWO_FLAGS ? 2 : 1;
	uint64_t position = 0;

	for (int64_t reached = -1; cursor.at < cursor.end;) {
		reached += (uint32_t)next_unsigned(jit, &cursor) >> flags;
		if (reached > offset)
			break;
		position += next_signed(jit, &cursor);
	}
	return position;
}

static int64_t offset_of(uint64_t position)
{
	return position & 1 ? -1 : (int64_t)(position >> 1 & 0x3fffffff) - 1;
}

static int64_t inlining_of(uint64_t position)
{
	return (int64_t)(position >> 31 & 0xffff) - 1;
}

int64_t v8_position(struct jit *jit, uint64_t bytecode, int64_t offset)
{
	return offset_of(find_position(jit, v8_field(jit, bytecode, v8_at(jit)->bytecode_positions),
				       offset));
}

/* The table has the length of the prologue's instructions, and then of each bytecode's. */
static int64_t baseline_position(struct jit *jit, const struct v8_code *code, uint64_t bytecode,
				 uint64_t offset)
{
	const struct v8_offsets *at = v8_at(jit);
	struct table_cursor cursor =
		cursor_of(jit, v8_field(jit, code->object, at->code_positions));
	uint64_t reached = next_unsigned(jit, &cursor), data = bytecode - 1 + at->bytecode_data;
	uint64_t sizes = jit->code_map.base + at->bytecode_sizes;
	int64_t bytecode_offset = 0;

	if (!at->bytecode_sizes || offset < reached)
		return -1;
	while (cursor.at < cursor.end && (reached += next_unsigned(jit, &cursor)) <= offset) {
		uint64_t first = jit_byte(jit, data + bytecode_offset), scale = 0;

		if (first <= LAST_PREFIX) {
			scale = first + 1;
			first = jit_byte(jit, data + ++bytecode_offset);
		}
		bytecode_offset += jit_byte(jit, sizes + scale * at->bytecode_count + first);
	}
	return v8_position(jit, bytecode, bytecode_offset);
}

static bool is_holder_map(struct jit *jit, uint64_t map, uint64_t holder)
{
	struct v8 *v8 = jit->state;

	if (!v8->holder_map && map % WORD_SIZE == 1 && !(map >> USER_ADDRESS_BITS) &&
	    v8_type(jit, holder + 1) == (v8->at.type_stream ?: v8->at.type_code) &&
	    v8_type(jit, map) == v8_type(jit, v8_field(jit, map, 0)))
		v8->holder_map = map;
	return map && map == v8->holder_map;
}

/* From V8 11 on, an InstructionStream holds the instructions, and points to its Code object. */
static bool read_code(struct jit *jit, uint64_t holder, uint64_t pc, struct v8_code *code)
{
	const struct v8_offsets *at = v8_at(jit);

	code->holder = holder;
	code->object = at->type_stream ? jit_word(jit, holder + WORD_SIZE) : holder + 1;
	if (v8_type(jit, code->object) != at->type_code)
		return false;
	code->start = at->type_stream ? v8_field(jit, code->object, at->code_start)
				      : holder + at->code_start;
	return code->start > holder &&
	       pc - code->start < (uint32_t)jit_int(jit, code->object - 1 + at->code_size);
}

/* Scans down to the nearest object header. Dead code may have left intact ones further down. */
static bool find_code(struct jit *jit, uint64_t pc, struct v8_code *code)
{
	uint64_t words[SCAN_SIZE / WORD_SIZE], chunk = pc - pc % SCAN_SIZE;
	size_t size = pc - chunk + 1;

	for (; pc - chunk < CODE_MAX && jit_has_code(jit, chunk) &&
	       remote_read(&jit->remote, words, chunk, sizeof(words));
	     chunk -= SCAN_SIZE, size = SCAN_SIZE) {
		for (size_t at = roundup(size, CODE_ALIGNMENT); at;) {
			at -= CODE_ALIGNMENT;
			if (is_holder_map(jit, words[at / WORD_SIZE], chunk + at))
				return read_code(jit, chunk + at, pc, code);
		}
	}
	return false;
}

static const struct v8_function *function_at(struct jit *jit, uint64_t shared)
{
	return v8_function(jit, v8_identify(jit, shared & ~(uint64_t)WEAK_TAG));
}

static const struct v8_function *owner_of(struct jit *jit, uint64_t data)
{
	const struct v8_offsets *at = v8_at(jit);
	uint64_t shared = v8_element(jit, data, at->data_shared);

	return function_at(jit,
			   at->data_wrapped_shared ? v8_field(jit, shared, WORD_SIZE) : shared);
}

static void read_optimized_frames(struct jit *jit, const struct v8_code *code, struct v8_site *site,
				  int64_t offset)
{
	const struct v8_offsets *at = v8_at(jit);
	uint64_t position =
		find_position(jit, v8_field(jit, code->object, at->code_positions), offset);
	struct table_cursor inlinings =
		cursor_of(jit, v8_element(jit, site->data, at->data_inlined));
	uint64_t literals = v8_element(jit, site->data, at->data_literals);

	site->function = owner_of(jit, site->data);
	while (inlining_of(position) >= 0 && site->depth < INLINED_MAX - 1) {
		uint64_t entry = inlinings.at + inlining_of(position) * INLINING_SIZE;
		int32_t literal = jit_int(jit, entry + WORD_SIZE);
		const struct v8_function *function =
			literal < 0 ? site->function
				    : function_at(jit, v8_element(jit, literals, literal));

		site->jit_frames[site->depth++] =
			v8_frame(entry < inlinings.end ? function : NULL, offset_of(position));
		position = entry < inlinings.end ? jit_word(jit, entry) : 0;
	}
	site->jit_frames[site->depth++] = v8_frame(site->function, offset_of(position));
}

static void read_site(struct jit *jit, struct v8_site *site, uint64_t pc)
{
	const struct v8_offsets *at = v8_at(jit);
	struct v8_code code;
	int32_t kind;

	if (!find_code(jit, pc, &code))
		return;
	kind = jit_int(jit, code.object - 1 + at->code_flags) & KIND_MASK;
	site->holder = code.holder;
	site->data = v8_field(jit, code.object, at->code_data);
	site->tier = kind == at->kind_regexp	 ? V8_REGEXP
		     : kind < at->kind_baseline	 ? V8_STUB
		     : kind == at->kind_baseline ? V8_BASELINE
						 : V8_OPTIMIZED;
	if (site->tier == V8_BASELINE)
		site->position = baseline_position(jit, &code, site->data, pc - code.start);
	if (site->tier == V8_OPTIMIZED)
		read_optimized_frames(jit, &code, site, (int64_t)(pc - code.start));
}

static bool is_unchanged(struct jit *jit, const struct v8_site *site, uint64_t pc)
{
	struct v8_code code;

	for (size_t i = 0; i < site->depth; i++) {
		if (!site->jit_frames[i].method)
			return false;
	}
	return site->tier && find_code(jit, pc, &code) && code.holder == site->holder &&
	       v8_field(jit, code.object, v8_at(jit)->code_data) == site->data &&
	       (!site->function || owner_of(jit, site->data) == site->function);
}

const struct v8_site *v8_site(struct jit *jit, uint64_t pc, bool exact)
{
	union {
		struct v8_site site;
		char room[sizeof(struct v8_site) + INLINED_MAX * sizeof(struct jit_frame)];
	} builder;
	struct v8_site *site = jit_find(jit, V8_SITES, pc - !exact);
	size_t size;

	pc -= !exact;
	if (site && (site->validity.last == jit->now ||
		     (is_unchanged(jit, site, pc) && !jit_missed(jit)))) {
		site->validity.last = jit->now;
		return site;
	}
	if (site && !site->tier && site->validity.last + NO_CODE_NS > jit->now)
		return site;
	if (!jit_may_learn(jit))
		return &v8_no_site;
	builder.site = (struct v8_site){ .key = pc };
	read_site(jit, &builder.site, pc);
	builder.site.validity = jit_validity_now(jit);
	size = sizeof(*site) + builder.site.depth * sizeof(*site->jit_frames);
	site = memcpy(jit_alloc(jit, size), &builder, size);
	jit_keep(jit, V8_SITES, site);
	return site;
}
