// SPDX-License-Identifier: Apache-2.0
/* Finds the module, the function and the line of an address in Erlang's JIT code. */
#include "base/hash.h"
#include "lang/beam/beam.h"

#define INDEX_COUNT 3
#define HEADER_FUNCTIONS_MIN 96 /* each release has added fields before the functions */
#define HEADER_FUNCTIONS_MAX 256
#define CHECKSUM_BEFORE_FUNCTIONS 16
#define LINE_BITS 24 /* the rest of an entry is a file's number */
#define ATOM_SIZE 1024
#define ATOM_TAG 0x0b
#define ATOM_TAG_BITS 6
#define SMALL_TAG_BITS 4
#define LIST_TAG 1
#define POINTER_MASK (~UINT64_C(7))
#define SHARED_CODE_BELOW (256 * KIB) /* the root, which is made right after it */
#define SHARED_CODE_ABOVE KIB
#define PURGER_BYTES 384 /* of its process; they hold its reductions in every release */
#define PURGE_REMEMBERED_NS (60 * NS_PER_SEC)
#define FIRST_MODULES_MAX 16384
#define DECODED_MAX (32 * KIB)
#define AFTER_CALL_SIZE (HAS_LINK_REGISTER ? 32 : 1024) /* arm64 often reloads nothing */

enum {
	MODULES,
	FUNCTIONS,
	PLACES,
};

struct beam_module {
	struct address_range code; /* begins with its header */
	uint64_t functions, function_count, checksum;
	struct validity validity;
	/* Other code may have run at its address between two reads that both found this code. */
	bool may_alternate;
};

struct function {
	uint64_t start;
	const struct beam_module *module;
	const struct method *method;
};

static uint64_t place_key(uint64_t pc, bool exact)
{
	return 2 * pc + exact;
}

static bool is_atom(uint64_t term)
{
	return term % (1 << ATOM_TAG_BITS) == ATOM_TAG;
}

/* From OTP 28 the text is a binary, which has either its bytes or their address. */
static const char *read_atom(struct jit *jit, const struct beam *beam, uint64_t term, char *text)
{
	uint64_t index = term >> ATOM_TAG_BITS;
	uint64_t segments = jit_word(jit, beam->at.atoms + beam_offsets->atoms_segments);
	uint64_t segment =
		jit_word(jit, segments + index / beam_offsets->atoms_in_segment * WORD_SIZE);
	uint64_t atom = jit_word(jit, segment + index % beam_offsets->atoms_in_segment * WORD_SIZE);
	uint64_t length = jit_short(jit, atom + beam_offsets->atom_length),
		 bytes = jit_word(jit, atom + beam_offsets->atom_text);

	if (beam->at.release >= 28) {
		uint64_t field = (bytes & POINTER_MASK) + WORD_SIZE, value = jit_word(jit, field);

		bytes = value == 8 * length ? field + WORD_SIZE : value & ~UINT64_C(3);
	}
	return jit_string(jit, bytes, text, MIN(length + 1, ATOM_SIZE));
}

bool beam_has_atoms(struct jit *jit, const struct beam *beam)
{
	char text[ATOM_SIZE];

	return !strcmp(read_atom(jit, beam, ATOM_TAG, text), "false");
}

static uint64_t active_ranges(struct jit *jit, const struct beam *beam)
{
	return beam->at.ranges + (uint32_t)jit_int(jit, beam->at.active_index) % INDEX_COUNT *
					 beam_offsets->ranges_size;
}

/* One process does every purge, and its count of reductions only grows. */
uint64_t beam_epoch(struct jit *jit)
{
	const struct beam *beam = jit->state;
	uint64_t purger = jit_word(jit, beam->at.purger), hash = 0;

	for (size_t i = 0; i < PURGER_BYTES; i += WORD_SIZE)
		hash = hash_mix(hash, jit_word(jit, purger + i));
	return hash;
}

/* Returns the last of @count ascending addresses that is not above @pc, or 0. */
static uint64_t search(struct jit *jit, uint64_t first, uint64_t count, size_t stride, uint64_t pc)
{
	uint64_t low = 0, high = (uint32_t)count;

	while (low < high) {
		uint64_t middle = low + (high - low) / 2;

		if (jit_word(jit, first + middle * stride) <= pc)
			low = middle + 1;
		else
			high = middle;
	}
	return low ? first + (low - 1) * stride : 0;
}

static struct address_range find_range(struct jit *jit, uint64_t pc)
{
	uint64_t ranges = active_ranges(jit, jit->state);
	uint64_t entry = search(jit, jit_word(jit, ranges),
				jit_word(jit, ranges + beam_offsets->ranges_count),
				beam_offsets->range_size, pc);

	return (struct address_range){ jit_word(jit, entry), jit_word(jit, entry + WORD_SIZE) };
}

static uint64_t read_checksum(struct jit *jit, uint64_t functions)
{
	return jit_word(jit, jit_word(jit, functions - CHECKSUM_BEFORE_FUNCTIONS));
}

static bool is_still_loaded(struct jit *jit, const struct unwind_request *request,
			    struct beam_module *module)
{
	struct address_range now;

	if (jit_is_fresh(jit, request, &module->validity))
		return true;
	now = find_range(jit, module->code.start);
	if (now.start != module->code.start || now.end != module->code.end ||
	    read_checksum(jit, module->functions) != module->checksum || jit_missed(jit))
		return false;
	module->validity.last = jit->now;
	return true;
}

static uint64_t find_functions(struct jit *jit, struct address_range code)
{
	for (size_t i = HEADER_FUNCTIONS_MIN; i < HEADER_FUNCTIONS_MAX; i += WORD_SIZE) {
		uint64_t first = jit_word(jit, code.start + i);

		if (address_range_has(code, first) &&
		    is_atom(jit_word(jit, first + beam_offsets->function_module)) &&
		    is_atom(jit_word(jit, first + beam_offsets->function_name)) &&
		    jit_word(jit, first + beam_offsets->function_arity) <= UINT8_MAX)
			return code.start + i;
	}
	return 0;
}

void beam_note_first_modules(struct jit *jit, struct beam *beam)
{
	uint64_t ranges = active_ranges(jit, beam), first = jit_word(jit, ranges);
	size_t count = MIN(jit_word(jit, ranges + beam_offsets->ranges_count), FIRST_MODULES_MAX);

	beam->first_modules = jit_alloc(jit, count * sizeof(*beam->first_modules));
	beam->first_module_count = count;
	for (size_t i = 0; i < count; i++)
		beam->first_modules[i] = jit_word(jit, first + i * beam_offsets->range_size);
}

static bool came_amid_purges(const struct jit *jit, uint64_t start)
{
	const struct beam *beam = jit->state;

	if (!jit->stable_since || jit->stable_since + PURGE_REMEMBERED_NS < jit->now)
		return false;
	for (size_t i = 0; i < beam->first_module_count; i++) {
		if (beam->first_modules[i] == start)
			return false;
	}
	return true;
}

static struct beam_module *find_module(struct jit *jit, const struct unwind_request *request,
				       struct address_range code)
{
	struct beam_module *known = jit_find(jit, MODULES, code.start), *module;
	uint64_t functions;

	if (known && known->code.end == code.end && is_still_loaded(jit, request, known))
		return known;
	functions = find_functions(jit, code);
	if (!functions)
		return NULL;
	module = jit_alloc(jit, sizeof(*module));
	*module = (struct beam_module){ code,
					functions,
					jit_word(jit, code.start),
					read_checksum(jit, functions),
					jit_validity_now(jit),
					known || came_amid_purges(jit, code.start) };
	/* The same code may come back to this address, after other code has run there. */
	if (known)
		known->code.end = known->validity.last = 0;
	jit_keep(jit, MODULES, module);
	return module;
}

/* Returns an entry of the table of lines, or 0. @function is the address of one in the header. */
static uint32_t find_line(struct jit *jit, const struct beam_module *module, uint64_t function,
			  uint64_t pc)
{
	uint64_t table = jit_word(jit, module->code.start + beam_offsets->header_lines);
	uint64_t ours = table + beam_offsets->lines_functions + (function - module->functions);
	uint64_t first = jit_word(jit, ours),
		 count = (jit_word(jit, ours + WORD_SIZE) - first) / WORD_SIZE;
	uint64_t found = search(jit, first, count, WORD_SIZE, pc) ?: first;
	uint64_t index = (found - jit_word(jit, table + beam_offsets->lines_functions)) / WORD_SIZE;
	size_t size = jit_int(jit, table + beam_offsets->lines_entry_size) == 2 ? 2 : 4;

	if (!table || !count)
		return 0;
	return remote_uint(&jit->remote,
			   jit_word(jit, table + beam_offsets->lines_entries) + index * size, size);
}

/* A file's name is a list of characters. Returns a new string. */
static char *read_file(struct jit *jit, const struct beam_module *module, uint32_t number)
{
	uint64_t names =
		jit_word(jit, jit_word(jit, module->code.start + beam_offsets->header_lines));
	uint64_t list = names ? jit_word(jit, names + (uint64_t)number * WORD_SIZE) : 0;
	uint32_t letters[TEXT_MAX / sizeof(uint32_t)];
	size_t count = 0;

	for (; list % 4 == LIST_TAG && count < ARRAY_SIZE(letters); count++) {
		letters[count] = jit_word(jit, list & POINTER_MASK) >> SMALL_TAG_BITS;
		list = jit_word(jit, (list & POINTER_MASK) + WORD_SIZE);
	}
	return runtime_decode(reader_of(letters, count * sizeof(*letters)), ENCODING_UCS4);
}

static const struct method *find_method(struct jit *jit, const struct beam_module *module,
					uint64_t entry)
{
	uint64_t start = jit_word(jit, entry);
	struct function *function = jit_find(jit, FUNCTIONS, start);
	char module_name[ATOM_SIZE], own_name[ATOM_SIZE], *name, *file;
	uint32_t line;

	if (function && function->module == module)
		return function->method;
	line = find_line(jit, module, entry, start);
	name = xasprintf("%s:%s/%u",
			 read_atom(jit, jit->state,
				   jit_word(jit, start + beam_offsets->function_module),
				   module_name),
			 read_atom(jit, jit->state,
				   jit_word(jit, start + beam_offsets->function_name), own_name),
			 jit_byte(jit, start + beam_offsets->function_arity));
	file = read_file(jit, module, line >> LINE_BITS);
	function = jit_alloc(jit, sizeof(*function));
	*function = (struct function){
		start, module, jit_method(jit, name, file, (int32_t)(line % (1 << LINE_BITS)))
	};
	jit_keep(jit, FUNCTIONS, function);
	free(name);
	free(file);
	return function->method;
}

/* @next is the first instruction that has not run. */
static void decode_place(struct jit *jit, struct beam_place *place, uint64_t start, uint64_t next)
{
	uint8_t code[DECODED_MAX];

	if (start && next - start <= sizeof(code) &&
	    remote_read(&jit->remote, code, start, next - start))
		place->frame_size = beam_frame_size(reader_of(code, next - start));
	if (remote_read(&jit->remote, code, next, AFTER_CALL_SIZE))
		place->stack_source = beam_stack_source(reader_of(code, AFTER_CALL_SIZE), start);
}

static struct beam_place *learn_place(struct jit *jit, const struct unwind_request *request,
				      uint64_t pc, bool exact)
{
	const struct beam *beam = jit->state;
	struct address_range code = find_range(jit, pc - !exact);
	struct beam_place place = { .key = place_key(pc, exact) }, *kept;
	uint64_t entry = 0;

	if (address_range_has(code, pc - !exact)) {
		place.module = find_module(jit, request, code);
		if (place.module)
			entry = search(jit, place.module->functions, place.module->function_count,
				       WORD_SIZE, pc - !exact);
		if (!entry)
			return NULL;
		place.method = find_method(jit, place.module, entry);
		place.line = find_line(jit, place.module, entry, pc - !exact) % (1 << LINE_BITS);
	} else if (pc - (beam->root - SHARED_CODE_BELOW) > SHARED_CODE_BELOW + SHARED_CODE_ABOVE) {
		return NULL;
	}
	decode_place(jit, &place, entry ? jit_word(jit, entry) + beam_offsets->function_code : 0,
		     pc);
	kept = memcpy(jit_alloc(jit, sizeof(place)), &place, sizeof(place));
	jit_keep(jit, PLACES, kept);
	return kept;
}

const struct beam_place *beam_find_place(struct jit *jit, const struct unwind_request *request,
					 uint64_t pc, bool exact)
{
	struct beam_place *place = jit_find(jit, PLACES, place_key(pc, exact));
	const struct beam_module *module;

	if (!place || (place->module && !is_still_loaded(jit, request, place->module)))
		place = jit_may_learn(jit) ? learn_place(jit, request, pc, exact) : NULL;
	module = place ? place->module : NULL;
	if (module &&
	    (module->may_alternate ? jit->stable_since > request->time
				   : !jit_existed_at_sample(jit, request, &module->validity)))
		return NULL;
	return place;
}
