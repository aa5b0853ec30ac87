// SPDX-License-Identifier: Apache-2.0
/* A JavaScript function's name, and its script's name and lines. */
#include <unistr.h>

#include "lang/v8/v8.h"

#define SOURCE_MAX (64 * MIB) /* characters */
#define LINES_MAX (512 * KIB)
#define CHUNK 2048
#define STRING_PARTS_MAX 64
#define INLINED_LOCALS_MAX 75 /* from there on, a scope keeps their names in one table */
#define FIXED_POSITIONS_FROM 5 /* with this many fixed fields, a scope's start is one of them */
#define DISTRUST_NS (5 * NS_PER_SEC)

/* A string's type, and its fields, which no version has moved. */
enum {
	SHAPE_MASK = 7,
	SHAPE_FLAT = 0,
	SHAPE_PAIR = 1,
	SHAPE_EXTERNAL = 2,
	SHAPE_SLICE = 3,
	IS_NARROW = 8,
	IS_UNCACHED = 16,
	LENGTH_AT = 12,
	FIRST_AT = 16,
	SECOND_AT = 24,
};

struct v8_script {
	uint64_t address;
	uint32_t id;
	const char *name;
	int32_t first_line;
	uint64_t seen_at;
	size_t line_count; /* 0 if they are not known */
	uint32_t line_ends[];
};

int32_t v8_type(struct jit *jit, uint64_t object)
{
	uint64_t map = object % WORD_SIZE == 1 ? v8_field(jit, object, 0) : 0;

	return map % WORD_SIZE == 1 ? jit_short(jit, map - 1 + v8_at(jit)->map_type) : -1;
}

static uint32_t length_of(struct jit *jit, uint64_t string)
{
	bool is_string = (uint32_t)v8_type(jit, string) < (uint32_t)v8_at(jit)->first_nonstring;

	return is_string ? jit_int(jit, string - 1 + LENGTH_AT) : 0;
}

/* Reads up to @count units, at most CHUNK, as far as one part of the string has them. */
static size_t read_part(struct jit *jit, uint64_t string, size_t from, size_t count, uint16_t *to)
{
	for (size_t i = 0; i < STRING_PARTS_MAX && from < length_of(jit, string); i++) {
		int32_t type = v8_type(jit, string), shape = type & SHAPE_MASK;
		uint64_t first = v8_field(jit, string, FIRST_AT);
		uint64_t second = v8_field(jit, string, SECOND_AT);
		uint64_t data = shape == SHAPE_FLAT ? string - 1 + FIRST_AT : second;
		uint8_t narrow[CHUNK];

		count = MIN(count, length_of(jit, string) - from);
		string = first;
		if (shape == SHAPE_SLICE) {
			from += v8_small(second);
		} else if (shape == SHAPE_PAIR && from >= length_of(jit, first)) {
			from -= length_of(jit, first);
			string = second;
		}
		if (shape != SHAPE_FLAT && (shape != SHAPE_EXTERNAL || type & IS_UNCACHED))
			continue;
		if (!(type & IS_NARROW))
			return remote_read(&jit->remote, to, data + 2 * from, 2 * count) ? count
											 : 0;
		if (!remote_read(&jit->remote, narrow, data + from, count))
			return 0;
		for (size_t unit = 0; unit < count; unit++)
			to[unit] = narrow[unit];
		return count;
	}
	return 0;
}

/* @text has room for TEXT_MAX bytes. Returns false if it is a string that could not be read. */
static bool read_text(struct jit *jit, uint64_t string, char *text)
{
	uint16_t units[TEXT_MAX / 3];
	size_t length = MIN(length_of(jit, string), ARRAY_SIZE(units)), size = 0;

	for (size_t done = 0, part; done < length; done += part) {
		part = read_part(jit, string, done, length - done, units + done);
		if (!part)
			return false;
	}
	for (size_t done = 0; done < length;) {
		ucs4_t letter;

		done += u16_mbtouc(&letter, units + done, length - done);
		size += u8_uctomb((uint8_t *)text + size, letter, 4);
	}
	text[size] = '\0';
	return string % 2 == 0 || v8_type(jit, string) >= 0;
}

typedef VEC(uint32_t) position_list;

/* V8 computes line ends only when it first needs a line, so they are found from the source. */
static position_list find_line_ends(struct jit *jit, uint64_t source)
{
	size_t length = length_of(jit, source), done = 0;
	position_list ends = { 0 };
	uint16_t units[CHUNK], last = 0;

	for (size_t part = length <= SOURCE_MAX; part && ends.len < LINES_MAX; done += part) {
		part = read_part(jit, source, done, CHUNK, units);
		for (size_t i = 0; i < part; last = units[i++]) {
			if (units[i] == '\n' && last == '\r')
				ends.at[ends.len - 1]++;
			else if (units[i] == '\n' || units[i] == '\r' || (units[i] | 1) == 0x2029)
				vec_push(&ends, done + i);
		}
	}
	vec_push(&ends, length);
	ends.len *= length && done == length;
	return ends;
}

static const struct v8_script *script_at(struct jit *jit, uint64_t address)
{
	const struct v8_offsets *at = v8_at(jit);
	uint32_t id = v8_small(v8_field(jit, address, at->script_line_ends + WORD_SIZE));
	struct v8_script *script = jit_find(jit, V8_SCRIPTS, address);
	char name[TEXT_MAX];
	position_list ends;

	if (script && script->id == id)
		return script;
	if (jit_is_over_budget(jit) ||
	    !read_text(jit, v8_field(jit, address, at->script_name), name))
		return NULL;
	ends = find_line_ends(jit, v8_field(jit, address, at->script_source));
	script = jit_alloc(jit, sizeof(*script) + ends.len * sizeof(*ends.at));
	*script = (struct v8_script){
		address,
		id,
		memcpy(jit_alloc(jit, strlen(name) + 1), name, strlen(name) + 1),
		v8_small(v8_field(jit, address, at->script_name + WORD_SIZE)) + 1,
		now_ns(),
		ends.len
	};
	memcpy(script->line_ends, ends.at, ends.len * sizeof(*ends.at));
	vec_free(&ends);
	jit_keep(jit, V8_SCRIPTS, script);
	return script;
}

static int32_t line_of(const struct v8_script *script, int64_t position)
{
	size_t count = script ? script->line_count : 0;
	size_t line = bisect(i, count, script->line_ends[i] < position);

	if (position < 0 || line == count)
		return 0;
	return (int32_t)MAX((int64_t)line + script->first_line, 0);
}

/* After a scope's locals come its name, a number, its inferred name, and maybe its start. */
static bool read_scope(struct jit *jit, uint64_t scope, char *name, int64_t *start)
{
	const struct v8_offsets *at = v8_at(jit);
	int64_t locals = v8_small(v8_element(jit, scope, 1));
	int64_t index =
		at->scope_first_local - 1 + locals + (locals < INLINED_LOCALS_MAX ? locals : 1);
	uint64_t inferred = v8_element(jit, scope, index + 2);

	*start = v8_small(v8_element(jit, scope,
				     at->scope_first_local >= FIXED_POSITIONS_FROM
					     ? 2
					     : index + 2 + (int64_t)(inferred % 2)));
	return read_text(jit, v8_element(jit, scope, index), name) &&
	       (*name || read_text(jit, inferred, name));
}

struct v8_identity v8_identify(struct jit *jit, uint64_t shared)
{
	const struct v8_offsets *at = v8_at(jit);
	uint64_t script;

	if (v8_type(jit, shared) != at->type_shared)
		return (struct v8_identity){ 0 };
	script = v8_field(jit, shared, at->shared_script);
	return (struct v8_identity){ shared, v8_small(v8_field(jit, shared, at->shared_flags)),
				     v8_small(v8_field(jit, script,
						       at->script_line_ends + WORD_SIZE)) };
}

static struct v8_function *add_function(struct jit *jit, struct v8_identity identity)
{
	const struct v8_offsets *at = v8_at(jit);
	uint64_t named = v8_field(jit, identity.shared, at->shared_name);
	uint64_t script = v8_field(jit, identity.shared, at->shared_script);
	struct v8_function function = { .identity = identity, .validity = jit_validity_now(jit) };
	char name[TEXT_MAX] = "";
	int64_t start = 0;

	if (v8_type(jit, script) == at->type_debug_info)
		script = v8_element(jit, script, 1);
	if (v8_type(jit, script) == at->type_script)
		function.script = script_at(jit, script);
	if (!function.script &&
	    (v8_type(jit, script) < 0 || v8_type(jit, script) == at->type_script))
		return NULL;
	/* The first literal is the script itself. */
	if (v8_type(jit, named) != at->type_scope
		    ? !read_text(jit, named, name)
		    : identity.literal && !read_scope(jit, named, name, &start))
		return NULL;
	function.script_seen_at = function.script ? function.script->seen_at : 0;
	function.method = jit_method(jit, *name ? name : "(anonymous)",
				     function.script ? function.script->name : "",
				     line_of(function.script, start));
	return memcpy(jit_alloc(jit, sizeof(function)), &function, sizeof(function));
}

const struct v8_function *v8_function(struct jit *jit, struct v8_identity identity)
{
	struct v8_function *function = jit_find(jit, V8_FUNCTIONS, identity.shared);
	struct v8_identity present;

	if (function && !memcmp(&function->identity, &identity, sizeof(identity)))
		return function;
	present = v8_identify(jit, identity.shared);
	if (jit_missed(jit))
		return NULL;
	/* The process is reusing functions' addresses, so distrust late reads for a while. */
	if (function || (present.shared && memcmp(&present, &identity, sizeof(identity)) != 0))
		jit->stable_since = jit->now + DISTRUST_NS;
	if (!present.shared || memcmp(&present, &identity, sizeof(identity)) != 0 ||
	    !jit_may_learn(jit))
		return NULL;
	function = add_function(jit, identity);
	if (function)
		jit_keep(jit, V8_FUNCTIONS, function);
	return function;
}

struct jit_frame v8_frame(const struct v8_function *function, int64_t position)
{
	if (!function)
		return (struct jit_frame){ 0 };
	return (struct jit_frame){ function->method, line_of(function->script, position)
							     ?: function->method->first_line };
}
