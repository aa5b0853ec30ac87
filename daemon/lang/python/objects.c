// SPDX-License-Identifier: Apache-2.0
#include "lang/python/objects.h"

#define ENTRIES_MAX (1 << 20) /* that are searched, of a dict or a set */
#define FUNCTIONS_MAX 4096
#define LINES_MAX (4 * KIB)

/* The fields of a dict's keys. */
#define KEYS_INDEX_BITS 9
#define KEYS_KIND 10
#define KEYS_COUNT 24
#define KEYS_INDEX 32

/* Indexes for python_field(). */
#define TYPE_NAME 1
#define DICT_KEYS 2
#define SET_USED 1
#define SET_MASK 2
#define SET_TABLE 3

struct python_function {
	uint64_t code;
	struct line_table table;
	struct method *method;
	uint8_t lines[];
};

static const struct {
	const char *name;
	enum python_type type;
} type_names[] = {
	{ "coroutine", PY_COROUTINE },
	{ "generator", PY_GENERATOR },
	{ "async_generator", PY_ASYNC_GENERATOR },
	{ "coroutine_wrapper", PY_AWAITABLE_WRAPPER },
	{ "async_generator_asend", PY_AWAITABLE_WRAPPER },
	{ "async_generator_athrow", PY_AWAITABLE_WRAPPER },
	{ "code", PY_CODE },
	{ "_contextvars.Context", PY_CONTEXT },
	{ "set", PY_SET },
	{ "function", PY_FUNCTION },
	{ "method", PY_METHOD },
	{ "functools.partial", PY_PARTIAL },
};

/* Whether the string at @address, with its NUL, is @text. */
static bool has_text(struct python *py, uint64_t address, const char *text)
{
	char copy[32];
	size_t size = strlen(text) + 1;

	return size <= sizeof(copy) && remote_read(&py->dump->remote, copy, address, size) &&
	       !memcmp(copy, text, size);
}

enum python_type python_type_of(struct python *py, uint64_t object)
{
	uint64_t type = object && object % WORD_SIZE == 0
				? dump_word(py->dump, object + py->file.at.object_type)
				: 0;
	uint32_t index = intern_fixed(&py->types, &type, sizeof(type));

	if (index < py->kinds.len)
		return py->kinds.at[index];
	vec_push(&py->kinds, PY_OTHER);
	for (size_t i = 0; type && i < ARRAY_SIZE(type_names); i++) {
		if (has_text(py, python_field(py, type, TYPE_NAME), type_names[i].name))
			py->kinds.at[index] = type_names[i].type;
	}
	return py->kinds.at[index];
}

/* An entry is a key and a value, after a hash unless every key is a string. */
uint64_t python_dict_get(struct python *py, uint64_t dict, const char *name)
{
	struct remote *remote = &py->dump->remote;
	uint64_t keys = python_field(py, dict, DICT_KEYS);
	uint64_t entry = keys + KEYS_INDEX +
			 (UINT64_C(1) << (remote_uint(remote, keys + KEYS_INDEX_BITS, 1) & 63));
	size_t hash_size = remote_uint(remote, keys + KEYS_KIND, 1) ? 0 : WORD_SIZE;

	for (size_t left = MIN(dump_word(py->dump, keys + KEYS_COUNT), ENTRIES_MAX);
	     left && !dump_is_late(py->dump); left--) {
		uint64_t key = dump_word(py->dump, entry + hash_size);

		entry += hash_size + 2 * (uint64_t)WORD_SIZE;
		if (python_field(py, key, 0) == strlen(name) &&
		    has_text(py, key + py->file.at.ascii_data, name))
			return dump_word(py->dump, entry - WORD_SIZE);
	}
	return 0;
}

/* From 3.13 the values follow the object. Before, a pointer ahead of it leads to them. */
uint64_t python_first_attribute(struct python *py, uint64_t object)
{
	if (py->file.version >= 313)
		return python_field(py, object, 1);
	return dump_word(py->dump,
			 py->file.version == 312
				 ? dump_word(py->dump, object - 3 * (uint64_t)WORD_SIZE) + 1
				 : dump_word(py->dump, object - 4 * (uint64_t)WORD_SIZE));
}

/* An entry is a key and its hash. That of a removed one is -1. */
size_t python_set_items(struct python *py, uint64_t set, object_list *items, size_t most)
{
	uint64_t entry = python_field(py, set, SET_TABLE);

	for (size_t left = MIN(python_field(py, set, SET_MASK), ENTRIES_MAX) + 1;
	     left && most && !dump_is_late(py->dump); left--) {
		if (dump_word(py->dump, entry) &&
		    dump_word(py->dump, entry + WORD_SIZE) != UINT64_MAX) {
			vec_push(items, dump_word(py->dump, entry));
			most--;
		}
		entry += 2 * (uint64_t)WORD_SIZE;
	}
	return MIN(python_field(py, set, SET_USED), ENTRIES_MAX);
}

void python_tuple_items(struct python *py, uint64_t tuple, object_list *items, size_t most)
{
	for (size_t i = 0, count = MIN(python_field(py, tuple, 0), most); i < count; i++)
		vec_push(items,
			 dump_word(py->dump, tuple + py->file.at.tuple_items + i * WORD_SIZE));
}

/* A name is always a compact string. */
static char *read_text(struct python *py, uint64_t text)
{
	const struct python_offsets *at = &py->file.at;
	uint32_t state = remote_uint(&py->dump->remote, text + at->text_state, sizeof(state));
	size_t width = state / MAX(at->kind_bit, 1) & 7;
	size_t size = MIN(MIN(python_field(py, text, 0), TEXT_MAX) * width, TEXT_MAX);
	uint8_t bytes[TEXT_MAX];

	if (!(state & at->compact_bit) ||
	    !remote_read(&py->dump->remote, bytes,
			 text + (state & at->ascii_bit ? at->ascii_data : at->wide_data), size))
		size = 0;
	return runtime_decode(reader_of(bytes, size), ENCODING_LATIN1 + width / 2);
}

static struct method *read_method(struct python *py, uint64_t code)
{
	const struct python_offsets *at = &py->file.at;
	char *name = read_text(py, dump_word(py->dump, code + at->code_name));
	char *file = read_text(py, dump_word(py->dump, code + at->code_file));
	struct method *method = *name ? xzalloc(method_size(name, file)) : NULL;

	if (method)
		method_init(method, &python_runtime, name, file,
			    (int32_t)remote_uint(&py->dump->remote, code + at->code_first_line,
						 sizeof(int32_t)));
	free(name);
	free(file);
	return method;
}

static const struct python_function *function_of(struct python *py, uint64_t code)
{
	struct python_function *function = table_get(&py->functions, &code, sizeof(code));
	uint64_t lines, size;

	if (function || py->functions.count == FUNCTIONS_MAX || python_type_of(py, code) != PY_CODE)
		return function;
	lines = dump_word(py->dump, code + py->file.at.code_lines);
	size = python_field(py, lines, 0);
	size = size <= LINES_MAX ? size : 0;
	function = xzalloc(sizeof(*function) + size);
	function->code = code;
	function->method = read_method(py, code);
	if (function->method &&
	    remote_read(&py->dump->remote, function->lines, lines + py->file.at.bytes_data, size))
		function->table =
			(struct line_table){ py->file.version, function->method->first_line,
					     .lines = reader_of(function->lines, size) };
	table_put(&py->functions, &function->code, sizeof(code), function);
	return function;
}

/* Without the GIL a thread may run its own copy of the bytecode, which gives no line here. */
struct dump_frame python_frame(struct python *py, uint64_t frame)
{
	const struct python_offsets *at = &py->file.at;
	uint64_t code = dump_word(py->dump, frame + at->frame_code) & ~(uint64_t)REFERENCE_TAGS;
	uint64_t position = dump_word(py->dump, frame + at->frame_instr) - code - at->code_bytecode;
	const struct python_function *function = function_of(py, code);
	bool has_line =
		function && function->table.lines.left && position < 2 * python_field(py, code, 0);

	if (!function || !function->method)
		return (struct dump_frame){ 0 };
	return (struct dump_frame){
		function->method,
		has_line ? MAX(python_line_at(&function->table, (int32_t)position), 0) : 0
	};
}

void python_forget(struct python *py)
{
	struct python_function *function;

	table_for_each(function, &py->functions)
		free(function->method);
	table_free_values(&py->functions);
	interner_free(&py->types);
	vec_free(&py->kinds);
}
