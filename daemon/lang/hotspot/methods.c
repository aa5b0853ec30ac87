// SPDX-License-Identifier: Apache-2.0
/* A Java method's name, file and lines, and a class's name. */
#include "lang/hotspot/hotspot.h"

#include <stdio.h>

#include "pprof/profile.h"

#define HAS_LINES 1 /* among a method's flags */
#define LINES_MAX 8192
#define LONG_LINE_STEP 0xff
#define FIRST_WITHOUT_ZEROS 20 /* from this JDK on, compressed numbers have no zero bytes */
#define LAST_BYTE_BELOW 192
#define NUMBER_SIZE_MAX 5

uint32_t hotspot_number(struct jit *jit, uint64_t *at)
{
	uint32_t least = ((struct hotspot *)jit->state)->version >= FIRST_WITHOUT_ZEROS, value = 0;

	for (int i = 0; i < NUMBER_SIZE_MAX; i++) {
		uint32_t byte = jit_byte(jit, (*at)++);

		value += (byte - least) << (6 * i);
		if (byte < LAST_BYTE_BELOW)
			break;
	}
	return value;
}

static uint16_t signed_number(struct jit *jit, uint64_t *at)
{
	uint32_t value = hotspot_number(jit, at);

	return (value >> 1) ^ -(value & 1);
}

static size_t read_lines(struct jit *jit, uint64_t at, struct java_line *lines)
{
	struct java_line last = { 0 };
	size_t count = 0;

	for (uint8_t step; count < LINES_MAX && (step = jit_byte(jit, at++));) {
		last.index += step == LONG_LINE_STEP ? signed_number(jit, &at) : step >> 3;
		last.line += step == LONG_LINE_STEP ? signed_number(jit, &at) : step & 7;
		lines[count++] = last;
	}
	return count;
}

/* @text has room for TEXT_MAX bytes. It is left empty if there is no such symbol. */
static char *read_symbol(struct jit *jit, uint64_t symbol, char *text)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	size_t length = MIN(jit_short(jit, symbol + at->symbol_length), TEXT_MAX - 1);

	text[remote_read(&jit->remote, text, symbol + at->symbol_body, length) ? length : 0] = '\0';
	return text;
}

static char *read_constant(struct jit *jit, uint64_t pool, uint64_t index, char *text)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	bool exists = index && (int64_t)index < jit_int(jit, pool + at->pool_length);

	/* Until JDK 11, the lowest bit is a tag. */
	return read_symbol(
		jit, exists ? jit_word(jit, pool + at->pool_size + index * WORD_SIZE) & ~1ULL : 0,
		text);
}

/* Returns the end of @name. A hidden class's address is cut off, as it differs by process. */
static char *read_class_name(struct jit *jit, uint64_t class, char *name)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	char *end;

	read_symbol(jit, jit_word(jit, class + at->class_name), name);
	end = strstr(name, "+0x") ?: strchr(name, '\0');
	for (char *slash = name; (slash = memchr(slash, '/', end - slash));)
		*slash = '.';
	*end = '\0';
	return end;
}

/* @name has 2 * TEXT_MAX bytes. */
static bool read_names(struct jit *jit, uint64_t body, char *name, char *file)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	uint64_t pool = jit_word(jit, body + at->constants);
	uint64_t class = jit_word(jit, pool + at->pool_holder);
	char *end = read_class_name(jit, class, name);

	if (end == name)
		return false;
	*end = '.';
	read_constant(
		jit, pool,
		jit_short(jit, at->pool_file < 0 ? class + at->class_file : pool + at->pool_file),
		file);
	return *read_constant(jit, pool, jit_short(jit, body + at->name_index), end + 1);
}

static struct java_method *add_method(struct jit *jit, uint64_t body, struct address_range bytecode,
				      const char *name, const char *file)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	struct java_line lines[LINES_MAX];
	size_t count = body && jit_byte(jit, body + at->const_flags) & HAS_LINES
			       ? read_lines(jit, bytecode.end, lines)
			       : 0;
	struct java_method *method = jit_alloc(jit, sizeof(*method) + count * sizeof(*lines));

	method->validity = jit_validity_now(jit);
	method->method = jit_method(jit, name, file, count ? lines[0].line : 0);
	method->bytecode = bytecode;
	method->line_count = count;
	memcpy(method->lines, lines, count * sizeof(*lines));
	return method;
}

const struct java_method *hotspot_method(struct jit *jit, const struct unwind_request *request,
					 uint64_t address)
{
	const struct hotspot_offsets *at = &((struct hotspot *)jit->state)->at;
	struct java_method *method = jit_find(jit, HOTSPOT_METHODS, address);
	char name[2 * TEXT_MAX], file[TEXT_MAX];
	struct address_range bytecode;
	uint64_t body;

	if (method && jit_is_fresh(jit, request, &method->validity))
		return method;
	body = jit_word(jit, address + at->const_method);
	if (address % WORD_SIZE || jit_is_over_budget(jit) || !read_names(jit, body, name, file))
		return NULL;
	bytecode.start = body + at->const_size;
	bytecode.end = bytecode.start + jit_short(jit, body + at->code_size);
	if (jit_missed(jit))
		return NULL;
	if (!method || memcmp(&method->bytecode, &bytecode, sizeof(bytecode)) != 0 ||
	    strcmp(method->method->text, name) != 0) {
		if (!jit_may_learn(jit))
			return NULL;
		method = add_method(jit, body, bytecode, name, file);
		method->address = address;
		jit_keep(jit, HOTSPOT_METHODS, method);
	}
	method->validity.last = jit->now;
	return method;
}

struct jit_frame hotspot_frame(const struct jit *jit, const struct unwind_request *request,
			       const struct java_method *method, int64_t index)
{
	struct java_line best = { 0 };

	if (!method || !jit_existed_at_sample(jit, request, &method->validity))
		return (struct jit_frame){ 0 };
	for (size_t i = 0; i < method->line_count; i++) {
		if (method->lines[i].index <= MAX(index, 0) && method->lines[i].index >= best.index)
			best = method->lines[i];
	}
	return (struct jit_frame){ method->method, best.line };
}

/* Spells an array's class as the language does: "[[I" is "int[][]". @name has 3 * TEXT_MAX bytes.
 */
static void spell_class(const char *internal, char *name)
{
	static const char letters[] = "BCDFIJSZ";
	static const char *const primitives[] = { "byte", "char", "double", "float",
						  "int",  "long", "short",  "boolean" };
	size_t dimensions = strspn(internal, "[");
	const char *element = internal + dimensions;
	const char *letter = dimensions && *element ? strchr(letters, *element) : NULL;

	element = letter ? primitives[letter - letters] : element + (dimensions && *element);
	name += sprintf(name, "%.*s", (int)strcspn(element, ";"), element);
	while (dimensions--)
		name = stpcpy(name, "[]");
}

struct jit_frame hotspot_class_frame(struct jit *jit, const struct unwind_request *request,
				     uint64_t address)
{
	struct java_method *class = jit_find(jit, HOTSPOT_CLASSES, address);
	char internal[TEXT_MAX], name[3 * TEXT_MAX];

	if (class && jit_is_fresh(jit, request, &class->validity))
		return hotspot_frame(jit, request, class, 0);
	if (read_class_name(jit, address, internal) == internal || jit_missed(jit))
		return (struct jit_frame){ 0 };
	spell_class(internal, name);
	if (!class || strcmp(class->method->text, name) != 0) {
		if (!jit_may_learn(jit))
			return (struct jit_frame){ 0 };
		class = add_method(jit, 0, (struct address_range){ 0 }, name, PROFILE_CLASS_SOURCE);
		class->address = address;
		jit_keep(jit, HOTSPOT_CLASSES, class);
	}
	class->validity.last = jit->now;
	return hotspot_frame(jit, request, class, 0);
}
