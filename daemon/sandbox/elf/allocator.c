// SPDX-License-Identifier: Apache-2.0
/*
 * Finds where to probe an allocator. The module learns a block's size at a function's entry, and
 * its address at a return with the same stack pointer. So every return that an entry can reach, by
 * any tail calls, needs a probe. An allocator with a path that cannot be followed gets no probes.
 */
#include "sandbox/elf/readers.h"

#include <stdarg.h>
#include <stdio.h>

#include "base/arena.h"
#include "base/table.h"
#include "binary/allocator_names.h"
#include "binary/instruction.h"
#include "sandbox/elf/stubs.h"

#define INSTRUCTIONS_MAX 200000
#define SWITCH_LENGTH 12 /* the most instructions from a case address's add to the jump */
#define CALL_DEPTH 3
#define RESOLVER_MAX 1024
#define CALLS_MAX 300
#define TEXTS_MAX (8 * MIB)

struct probe_search {
	Elf *elf;
	struct tables_builder *builder;
	VEC(struct pyroprof_probe) probes;
	VEC(uint64_t) pending;
	struct table seen;
	struct arena arena;
	uint64_t start, end; /* of the function last looked up; 0 if that is not known */
	bool families[FAMILY_COUNT]; /* those that the file defines */
	bool has_idle_hooks;
	GElf_Sym memset_resolver; /* or zeros */
	size_t calls_followed;
};

/* Records why the allocator cannot be probed, unless a reason is there already. Returns false. */
static PRINTF_LIKE(2) bool refuse(struct probe_search *search, const char *format, ...)
{
	struct allocator_info *info = &search->builder->info.allocator;
	va_list arguments;

	va_start(arguments, format);
	if (!info->problem[0])
		vsnprintf(info->problem, sizeof(info->problem), format, arguments);
	va_end(arguments);
	return false;
}

/* The role of a function that the file defines. */
static enum pyroprof_role role_of(const struct probe_search *search, const char *name)
{
	enum family family;
	enum pyroprof_role role = allocator_role(name, &family);

	return search->families[family] ? role : NO_ROLE;
}

/*
 * A family counts if it has a function to allocate and one to free; a linker may drop the rest.
 * CPython's mimalloc does not count: it is inlined, so probes would see only some of the calls.
 */
static bool find_families(struct probe_search *search)
{
	bool allocates[FAMILY_COUNT] = { 0 }, frees[FAMILY_COUNT] = { 0 }, any = false;
	enum family family;

	vec_for_each(symbol, &search->builder->symbols) {
		enum pyroprof_role role = allocator_role(symbol->name, &family);

		allocates[family] |= role == PYROPROF_ROLE_MALLOC;
		frees[family] |= role == PYROPROF_ROLE_FREE;
	}
	frees[FAMILY_STANDARD] = builder_function(search->builder, "malloc");
	frees[FAMILY_OPERATORS] = frees[FAMILY_STANDARD];
	frees[FAMILY_MIMALLOC] &=
		frees[FAMILY_STANDARD] || !builder_function(search->builder, "PyObject_Malloc");
	for (family = 0; family < FAMILY_COUNT; family++)
		any |= search->families[family] = allocates[family] && frees[family];
	return any;
}

static void add_probe(struct probe_search *search, uint64_t address, enum pyroprof_role role)
{
	const struct segment *segment = builder_segment(search->builder, address);
	struct pyroprof_probe probe = { .role = role };

	if (!segment)
		return;
	probe.offset = address - segment->address + segment->offset;
	vec_for_each(other, &search->probes) {
		if (other->offset == probe.offset)
			return;
	}
	vec_push(&search->probes, probe);
}

static struct instruction decode_at(const struct probe_search *search, uint64_t address)
{
	return flow_decode(elf_file_at(search->elf, address));
}

/* Skips landing pads such as endbr64, which the uprobes of old kernels cannot single-step. */
static void add_entry(struct probe_search *search, uint64_t address, enum pyroprof_role role)
{
	struct instruction first;

	while ((first = decode_at(search, address)).flow == FLOW_LANDING)
		address += first.size;
	add_probe(search, address, role);
	if (role != PYROPROF_ROLE_FREE)
		vec_push(&search->pending, address);
}

static bool visit(struct probe_search *search, uint64_t address)
{
	uint64_t *key;

	if (table_get(&search->seen, &address, sizeof(address)))
		return false;
	key = arena_copy(&search->arena, &address, sizeof(address));
	table_put(&search->seen, key, sizeof(*key), key);
	return true;
}

/* Where the jump or call at @address leads, through any PLT and GOT. */
static struct binding jump_binding(const struct probe_search *search, uint64_t address,
				   struct instruction instruction)
{
	uint64_t target = address + instruction.target;
	uint64_t slot =
		instruction.operand == OPERAND_SLOT ? target : stubs_slot(search->elf, target);

	return slot ? stubs_binding(search->elf, slot) : (struct binding){ NULL, target, false };
}

typedef bool name_test(const char *name);

/* Whether any of the names of @function passes @test. */
static bool is_named(const struct probe_search *search, struct binding function, name_test *test)
{
	if (function.name)
		return test(function.name);
	vec_for_each(symbol, &search->builder->symbols) {
		if (symbol->start == function.address && test(symbol->name))
			return true;
	}
	return false;
}

/* The C library's variants have names such as __memset_generic. */
static bool returns_its_argument(const char *name)
{
	static const char *const names[] = { "memset", "memcpy", "memmove" };

	for (size_t i = 0; i < ARRAY_SIZE(names); i++) {
		if (!strcmp(name, names[i]) ||
		    (starts_with(name, "__") && starts_with(name + 2, names[i])))
			return true;
	}
	return false;
}

/* A stripped C library may jump straight to a variant that only memset's resolver refers to. */
static bool is_memset_variant(const struct probe_search *search, uint64_t address)
{
	const GElf_Sym *resolver = &search->memset_resolver;
	struct reader code = elf_file_at(search->elf, resolver->st_value);

	code.left = MIN(code.left, MIN(resolver->st_size, RESOLVER_MAX));
	return address && stubs_may_pick(code, resolver->st_value, address);
}

static bool allocates(const char *name)
{
	enum family family;

	return allocator_role(name, &family) > PYROPROF_ROLE_FREE;
}

/* Another file's malloc has probes of its own, but its operator new may have none. */
static bool has_probes_anywhere(const char *name)
{
	enum family family;

	return allocator_role(name, &family) > PYROPROF_ROLE_FREE && family != FAMILY_OPERATORS;
}

/* calloc may end by jumping to memset, which is called too often to probe. The jump is probed. */
static bool follow_jump(struct probe_search *search, uint64_t address, struct instruction jump)
{
	struct binding to = { NULL, address + jump.target, false };

	if (jump.operand == OPERAND_SLOT || to.address < search->start ||
	    to.address >= search->end) {
		to = jump_binding(search, address, jump);
		if (jump.flow != FLOW_BRANCH && (is_named(search, to, returns_its_argument) ||
						 is_memset_variant(search, to.address))) {
			add_probe(search, address, PYROPROF_ROLE_HAND_OVER);
			return true;
		}
	}
	if (to.is_resolver)
		return refuse(search, "it ends in a function that is picked at load time");
	if (to.address)
		vec_push(&search->pending, to.address);
	else if (to.name && !has_probes_anywhere(to.name))
		return refuse(search, "it ends in another file's %.50s()", to.name);
	else if (!to.name && !(search->has_idle_hooks && jump.operand == OPERAND_SLOT))
		return refuse(search, "it passes calls on through a pointer");
	return true;
}

/* @sums has the registers that were recently added to, which a function pointer never is. */
static bool is_switch(const struct probe_search *search, struct instruction jump,
		      const uint32_t *sums)
{
	struct reader table = elf_file_at(search->elf, jump.target);
	uint32_t summed = 0;

	if (jump.operand == OPERAND_TABLE)
		return reader_u64(&table) - search->start < search->end - search->start;
	for (size_t i = 0; i < SWITCH_LENGTH; i++)
		summed |= sums[i];
	return search->end && summed & jump.jumps_by;
}

/*
 * Follows one run of instructions, and queues those that it jumps to, tail calls included. The
 * cases of a switch may be anywhere in their function, so the run then covers all of that.
 */
static bool follow(struct probe_search *search, uint64_t address)
{
	uint32_t sums[SWITCH_LENGTH] = { 0 };
	bool to_end = false;

	if (address < search->start || address >= search->end)
		builder_extent(search->builder, address, &search->start, &search->end);
	for (size_t i = 0; address != search->end; i++) {
		struct instruction instruction = decode_at(search, address);
		enum flow flow = instruction.flow;

		if (!visit(search, address) && !to_end)
			break;
		if (flow == FLOW_UNKNOWN || !builder_segment(search->builder, address) ||
		    (search->end && address + instruction.size > search->end))
			return refuse(search, "its code cannot be followed to each return");
		sums[i % SWITCH_LENGTH] = instruction.adds_to;
		if (flow == FLOW_RETURN) {
			add_probe(search, address, PYROPROF_ROLE_RETURN);
		} else if (flow == FLOW_JUMP || flow == FLOW_BRANCH ||
			   (flow == FLOW_INDIRECT_JUMP && instruction.operand == OPERAND_SLOT)) {
			if (!follow_jump(search, address, instruction))
				return false;
		} else if (flow == FLOW_INDIRECT_JUMP && !is_switch(search, instruction, sums)) {
			if (!search->has_idle_hooks)
				return refuse(search, "it passes calls on through a pointer");
		} else if (flow == FLOW_INDIRECT_JUMP && !to_end) {
			to_end = true;
			address = search->start;
			continue;
		}
		if (flow >= FLOW_JUMP && !to_end)
			break;
		address += instruction.size;
	}
	return true;
}

static bool refuse_resolver(void *context, const char *name, const GElf_Sym *symbol)
{
	return GELF_ST_TYPE(symbol->st_info) == STT_GNU_IFUNC &&
	       role_of(context, name) != NO_ROLE &&
	       !refuse(context, "its %.40s() is picked at load time", name);
}

/* A block must not be sampled before its free can be seen, so allocating entries are added last. */
static int compare_probes(const void *a, const void *b)
{
	return compare_u64(((const struct pyroprof_probe *)a)->role,
			   ((const struct pyroprof_probe *)b)->role);
}

/*
 * Two allocators' jumps through pointers are harmless. glibc's hooks are unset unless a debugging
 * tool sets them, and then call malloc in turn. tcmalloc's lead to its out-of-memory handlers.
 */
static bool find_probes(struct probe_search *search)
{
	bool clear = !elf_file_each_symbol(search->elf, refuse_resolver, search);
	GElf_Sym found;

	if (elf_file_symbol(search->elf, "memset", &found) &&
	    GELF_ST_TYPE(found.st_info) == STT_GNU_IFUNC)
		search->memset_resolver = found;
	search->has_idle_hooks = elf_file_symbol(search->elf, "__malloc_hook", NULL) ||
				 search->families[FAMILY_TCMALLOC];
	vec_for_each(symbol, &search->builder->symbols) {
		enum pyroprof_role role = role_of(search, symbol->name);

		if (role != NO_ROLE && search->probes.len <= PYROPROF_MAX_PROBES)
			add_entry(search, symbol->start, role);
	}
	while (clear && search->pending.len) {
		clear = follow(search, search->pending.at[--search->pending.len]);
		if (search->seen.count > INSTRUCTIONS_MAX ||
		    search->probes.len > PYROPROF_MAX_PROBES)
			clear = refuse(search, "it has too many entries and returns");
	}
	vec_sort(&search->probes, compare_probes);
	return clear;
}

/* Whether the function at @address calls one that allocates, by at most @depth calls. */
/* NOLINTNEXTLINE(misc-no-recursion): to CALL_DEPTH */
static bool reaches_entry(struct probe_search *search, uint64_t address, unsigned int depth)
{
	struct instruction one;
	uint64_t start, end;

	builder_extent(search->builder, address, &start, &end);
	for (; depth && address < end; address += one.size) {
		struct binding to;

		one = decode_at(search, address);
		if (one.flow == FLOW_UNKNOWN)
			break;
		if ((!one.calls && one.flow != FLOW_JUMP && one.operand != OPERAND_SLOT) ||
		    address + one.target - start < end - start)
			continue;
		if (++search->calls_followed > CALLS_MAX)
			break;
		to = jump_binding(search, address, one);
		if (is_named(search, to, allocates) ||
		    (to.address && reaches_entry(search, to.address, depth - 1)))
			return true;
	}
	return false;
}

static uint32_t bit_of_callee(uint64_t address, struct instruction one, const struct table *unseen)
{
	uint64_t target = address + one.target;
	const char *callee = one.calls || one.flow == FLOW_JUMP
				     ? table_get(unseen, &target, sizeof(target))
				     : NULL;

	return callee ? allocator_roleless_bit(callee) : 0;
}

/* Returns the bits of the functions that @caller calls, of those in @unseen (names by address). */
static uint32_t find_calls(const struct probe_search *search, const struct builder_symbol *caller,
			   const struct table *unseen)
{
	struct reader code = elf_file_at(search->elf, caller->start);
	struct instruction one;
	uint32_t likely = 0, bits = 0;

	/* Decoding all of a large program is slow, so scan for a likely call first. */
	code.left = MIN(code.left, caller->size);
	for (size_t at = 0; (at = flow_next_transfer(code, at)) < code.left; at++)
		likely |= bit_of_callee(caller->start + at, flow_decode(reader_from(code, at)),
					unseen);
	for (size_t at = 0; likely && at < code.left; at += one.size) {
		one = flow_decode(reader_from(code, at));
		if (one.flow == FLOW_UNKNOWN)
			break;
		bits |= bit_of_callee(caller->start + at, one, unseen);
	}
	return bits;
}

/* Finds the functions with no role that no probe sees, and the file's own calls of them. */
static void find_unseen(struct probe_search *search)
{
	struct tables_builder *builder = search->builder;
	struct table unseen = { 0 };

	vec_for_each(entry, &builder->symbols) {
		const char *name = entry->name;
		uint32_t bit = allocator_roleless_bit(name);
		const uint64_t *start = &entry->start;

		if (!bit || (bit & STANDARD_ROLELESS && reaches_entry(search, *start, CALL_DEPTH)))
			continue;
		builder->info.allocator.unseen |= bit;
		table_put(&unseen, start, sizeof(*start), (char *)name);
	}
	vec_for_each(entry, &builder->symbols) {
		const char *name = entry->name;

		if (unseen.count && entry->rank <= RANK_LOCAL && !(entry->size & UNSIZED) &&
		    !allocator_owns(name) && !allocator_roleless_bit(name) &&
		    role_of(search, name) == NO_ROLE)
			builder->info.allocator.called |= find_calls(search, entry, &unseen);
	}
	table_free(&unseen);
}

static void find_imports(Elf *elf, struct allocator_info *info)
{
	GElf_Shdr header;
	Elf_Data *symbols = elf_file_table(elf, ".dynsym", &header);
	GElf_Sym symbol;

	for (int i = 0; gelf_getsym(symbols, i, &symbol); i++) {
		if (!symbol.st_shndx)
			info->called |= allocator_roleless_bit(
				elf_strptr(elf, header.sh_link, symbol.st_name) ?: "");
	}
}

/* Searches for @start and @rest joined. They are apart so that our own binary does not match. */
static bool has_text(struct reader bytes, const char *start, const char *rest)
{
	char text[64];

	snprintf(text, sizeof(text), "%s%s", start, rest);
	return bytes.left && memmem(bytes.at, MIN(bytes.left, TEXTS_MAX), text, strlen(text));
}

/*
 * Only its messages reveal an allocator that is linked into a stripped file. Searching for them is
 * slow, so it is done only if the file could call madvise(), as each of these allocators does.
 */
static void find_stripped(struct probe_search *search)
{
	static const char *const messages[][2] = { { "jemalloc", ">: Error in " },
						   { "mimalloc", ": warning: " },
						   { "tcmalloc", ": allocation failed" } };
	Elf *elf = search->elf;
	uint64_t address;
	struct reader imports = elf_file_contents(elf_file_section(elf, ".dynstr"), &address),
		      texts;
	GElf_Phdr segment;
	bool is_static = imports.left <= 1 && !elf_file_segment(elf, PT_INTERP, &segment) &&
			 search->builder->info.entry;

	if (elf_file_section(elf, ".go.buildinfo") ||
	    (!is_static && !has_text(imports, "madvise", "")))
		return;
	vec_for_each(symbol, &search->builder->symbols) {
		if (symbol->rank == RANK_LOCAL || !strcmp(symbol->name, "PyObject_Malloc"))
			return;
	}
	texts = elf_file_contents(elf_file_section(elf, ".rodata"), &address);
	for (size_t i = 0; i < ARRAY_SIZE(messages); i++) {
		if (has_text(texts, messages[i][0], messages[i][1]))
			refuse(search, "its own %s has no symbols (install its debug file)",
			       messages[i][0]);
	}
	if (is_static)
		refuse(search,
		       "it is static, and its malloc has no symbol (install its debug file)");
}

void allocator_find_probes(Elf *elf, struct tables_builder *builder)
{
	struct probe_search search = { .elf = elf, .builder = builder };

	find_imports(elf, &builder->info.allocator);
	if (!find_families(&search)) {
		find_stripped(&search);
	} else if (find_probes(&search)) {
		builder->parts[PART_PROBES] =
			(struct builder_part){ search.probes.at,
					       search.probes.len * sizeof(*search.probes.at), 0 };
		find_unseen(&search);
	} else {
		vec_free(&search.probes);
	}
	vec_free(&search.pending);
	table_free(&search.seen);
	arena_free(&search.arena);
}
