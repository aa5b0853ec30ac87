// SPDX-License-Identifier: Apache-2.0
#include "binary/allocator.h"

#include <uapi/pyroprof.h>

#include "base/arena.h"
#include "base/table.h"
#include "binary/elf_file.h"
#include "binary/flow.h"

#define INSTRUCTIONS_MAX 200000
#define NO_ROLE PYROPROF_ROLE_RETURN

struct search {
	Elf *elf;
	struct draft *draft;
	VEC(struct pyroprof_probe) probes;
	VEC(uint64_t) pending;
	struct table seen;
	struct arena arena;
	uint64_t start, end; /* of the function last looked up; 0 if that is not known */
};

/* What may follow the name of operator new or delete: a size, an alignment, or nothrow. */
static bool is_operator(const char *name, const char *single, const char *array)
{
	static const char *const extras[] = { "m", "St11align_val_t", "RKSt9nothrow_t" };

	if (!starts_with(name, single) && !starts_with(name, array))
		return false;
	name += strlen(single);
	for (size_t i = 0; i < ARRAY_SIZE(extras); i++)
		name += starts_with(name, extras[i]) ? strlen(extras[i]) : 0;
	return !*name;
}

/* jemalloc is often built into a program under a prefix. */
static const char *plain_name(const char *name)
{
	return name + (starts_with(name, "je_") ? 3 : starts_with(name, "_rjem_") ? 6 : 0);
}

static enum pyroprof_role role_of(const char *name)
{
	static const struct {
		const char *name;
		enum pyroprof_role role;
	} functions[] = {
		{ "malloc", PYROPROF_ROLE_MALLOC },
		{ "valloc", PYROPROF_ROLE_MALLOC },
		{ "pvalloc", PYROPROF_ROLE_MALLOC },
		{ "mallocx", PYROPROF_ROLE_MALLOC },
		{ "calloc", PYROPROF_ROLE_CALLOC },
		{ "realloc", PYROPROF_ROLE_REALLOC },
		{ "rallocx", PYROPROF_ROLE_REALLOC },
		{ "memalign", PYROPROF_ROLE_MEMALIGN },
		{ "aligned_alloc", PYROPROF_ROLE_MEMALIGN },
		{ "posix_memalign", PYROPROF_ROLE_POSIX_MEMALIGN },
		{ "free", PYROPROF_ROLE_FREE },
		{ "cfree", PYROPROF_ROLE_FREE },
		{ "free_sized", PYROPROF_ROLE_FREE },
		{ "free_aligned_sized", PYROPROF_ROLE_FREE },
		{ "dallocx", PYROPROF_ROLE_FREE },
		{ "sdallocx", PYROPROF_ROLE_FREE },
	};

	if (is_operator(name, "_Znwm", "_Znam"))
		return PYROPROF_ROLE_MALLOC;
	if (is_operator(name, "_ZdlPv", "_ZdaPv"))
		return PYROPROF_ROLE_FREE;
	for (size_t i = 0; i < ARRAY_SIZE(functions); i++) {
		if (!strcmp(plain_name(name), functions[i].name))
			return functions[i].role;
	}
	return NO_ROLE;
}

static const char *name_of(const struct draft *draft, const struct draft_symbol *symbol)
{
	return draft->names.at + symbol->symbol.name;
}

static bool defines(const struct draft *draft, const char *name)
{
	vec_for_each(symbol, &draft->symbols) {
		if (!strcmp(plain_name(name_of(draft, symbol)), name))
			return true;
	}
	return false;
}

static void add_probe(struct search *search, uint64_t address, enum pyroprof_role role)
{
	const struct segment *segment = draft_segment(search->draft, address);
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

static struct instruction decode_at(const struct search *search, uint64_t address)
{
	return flow_decode(elf_file_at(search->elf, address));
}

/* Old kernels cannot step the instructions that mark an entry. */
static void add_entry(struct search *search, uint64_t address, enum pyroprof_role role)
{
	struct instruction first;

	while ((first = decode_at(search, address)).flow == FLOW_LANDING)
		address += first.size;
	add_probe(search, address, role);
	if (role != PYROPROF_ROLE_FREE)
		vec_push(&search->pending, address);
}

static bool visit(struct search *search, uint64_t address)
{
	uint64_t *key;

	if (table_get(&search->seen, &address, sizeof(address)))
		return false;
	key = arena_copy(&search->arena, &address, sizeof(address));
	table_put(&search->seen, key, sizeof(*key), key);
	return true;
}

static bool is_in_section(Elf *elf, const char *name, uint64_t address)
{
	uint64_t start = 0;
	size_t size = elf_file_contents(elf_file_section(elf, name), &start).left;

	return address - start < size;
}

/*
 * calloc may end by jumping to memset, which is too busy to take probes. The C library reaches its
 * own through a stub with no name, since it picks the variant when it is loaded.
 */
static bool returns_its_argument(const struct search *search, uint64_t address)
{
	if (address >= search->start && address < search->end)
		return false;
	vec_for_each(symbol, &search->draft->symbols) {
		const char *name = name_of(search->draft, symbol);

		if (symbol->symbol.start != address || !*name)
			continue;
		name += strspn(name, "_");
		return starts_with(name, "memset") || starts_with(name, "memcpy") ||
		       starts_with(name, "memmove");
	}
	return is_in_section(search->elf, ".plt", address) ||
	       is_in_section(search->elf, ".plt.sec", address) ||
	       is_in_section(search->elf, ".iplt", address);
}

/*
 * Follows one run of instructions, and queues those that it jumps to, tail calls included. In a
 * function of known extent, the cases of a switch may be anywhere, so the run goes on to its end.
 */
static bool follow(struct search *search, uint64_t address)
{
	bool to_end = false;

	if (address < search->start || address >= search->end)
		draft_extent(search->draft, address, &search->start, &search->end);
	while (address != search->end && (visit(search, address) || to_end)) {
		struct instruction instruction = decode_at(search, address);
		enum flow flow = instruction.flow;

		if (flow == FLOW_UNKNOWN || !draft_segment(search->draft, address) ||
		    (search->end && address + instruction.size > search->end))
			return false;
		if (flow == FLOW_RETURN)
			add_probe(search, address, PYROPROF_ROLE_RETURN);
		if (flow == FLOW_JUMP && returns_its_argument(search, address + instruction.target))
			add_probe(search, address, PYROPROF_ROLE_HAND_OVER);
		else if (flow == FLOW_JUMP || flow == FLOW_BRANCH)
			vec_push(&search->pending, address + instruction.target);
		if (flow == FLOW_INDIRECT_JUMP && search->end && !to_end) {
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

/* A block must not be sampled before its release can be seen, so allocating entries go in last. */
static int compare_probes(const void *a, const void *b)
{
	return compare_u64(((const struct pyroprof_probe *)a)->role,
			   ((const struct pyroprof_probe *)b)->role);
}

void allocator_find_probes(Elf *elf, struct draft *draft)
{
	struct search search = { .elf = elf, .draft = draft };
	bool clear = true;

	if (!defines(draft, "malloc") || !defines(draft, "free"))
		return;
	vec_for_each(symbol, &draft->symbols) {
		enum pyroprof_role role = role_of(name_of(draft, symbol));

		if (role != NO_ROLE)
			add_entry(&search, symbol->symbol.start, role);
	}
	while (clear && search.pending.len)
		clear = follow(&search, search.pending.at[--search.pending.len]) &&
			search.seen.count <= INSTRUCTIONS_MAX &&
			search.probes.len <= PYROPROF_MAX_PROBES;
	vec_sort(&search.probes, compare_probes);
	draft->info.allocator_unclear = !clear;
	draft->parts[PART_PROBES] =
		(struct draft_part){ search.probes.at,
				     clear ? search.probes.len * sizeof(*search.probes.at) : 0, 0 };
	vec_free(&search.pending);
	table_free(&search.seen);
	arena_free(&search.arena);
}
