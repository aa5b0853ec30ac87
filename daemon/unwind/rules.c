// SPDX-License-Identifier: Apache-2.0
#include "unwind/rules.h"

#include <dwarf.h>
#include <stdlib.h>

#include "unwind/go.h"
#include "base/interner.h"

#define SET_BITS_MIN 8
#define SET_BITS_MAX 15
#define WAYS 4
#define DISTINCT_MAX 32768
#define MISS_GAP_NS (10 * NS_PER_MS) /* rarer misses cost too little CPU to spend memory on */

/* Start-up code often has no table. glibc's ld.so makes its last call about 60 bytes in. */
#define ENTRY_CODE_SIZE 96

struct cache_entry {
	uint64_t address;
	uint32_t tables; /* their serial */
	uint32_t rule; /* an index plus one, or 0 in an empty entry */
};

/*
 * Most addresses share a few hundred rules, which so stay in the CPU's cache. The entries for an
 * address then fit in one cache line.
 */
struct rules {
	struct interner distinct;
	struct cache_entry (*sets)[WAYS];
	unsigned int set_bits; /* the cache grows with use, since a sparse one misses the TLB */
	size_t misses;
	uint64_t first_miss_at;
	char *memory; /* holds @sets, which are aligned */
};

static void make_sets(struct rules *rules, unsigned int set_bits)
{
	size_t size = sizeof(*rules->sets) << set_bits;

	rules->memory = xzalloc(size + CACHE_LINE);
	rules->sets = (void *)(rules->memory + -(uintptr_t)rules->memory % CACHE_LINE);
	rules->set_bits = set_bits;
}

struct rules *rules_new(void)
{
	struct rules *rules = xzalloc(sizeof(*rules));

	make_sets(rules, SET_BITS_MIN);
	return rules;
}

void rules_free(struct rules *rules)
{
	interner_free(&rules->distinct);
	free(rules->memory);
	free(rules);
}

Dwarf_Frame *rules_frame(const struct file_tables *tables, uint64_t address)
{
	Dwarf_Frame *frame;
	bool found;

	libdw_limit_set(true);
	found = !dwarf_cfi_addrframe(tables->eh_frame, address, &frame) ||
		!dwarf_cfi_addrframe(tables->debug_frame, address, &frame);
	libdw_limit_set(false);
	return found ? frame : NULL;
}

/* libdw spells "saved at CFA + N" as these two operations. */
static bool is_plain_offset(const Dwarf_Op *ops, size_t count, int16_t *offset)
{
	if (count != 2 || ops[0].atom != DW_OP_call_frame_cfa || ops[1].atom != DW_OP_plus_uconst)
		return false;
	*offset = (int16_t)ops[1].number;
	return *offset && *offset == (int64_t)ops[1].number;
}

static int table_register(bool is_32bit, unsigned int ours)
{
	int number = 0;

	while (is_32bit && number < REGISTER_COUNT && register_from_32(number) != ours)
		number++;
	return is_32bit ? number : (int)ours;
}

static enum rule_kind from_cfi(Dwarf_Frame *frame, bool is_32bit, struct rule *rule)
{
	const uint8_t *saved = is_32bit ? saved_registers_32 : saved_registers;
	int32_t word = is_32bit ? sizeof(uint32_t) : sizeof(uint64_t);
	enum rule_kind kind = RULE_OFFSETS;
	Dwarf_Op scratch[3], *ops;
	bool is_signal;
	size_t count;

	if (dwarf_frame_info(frame, NULL, NULL, &is_signal) !=
	    table_register(is_32bit, REGISTER_RETURN))
		return RULE_NONE;
	rule->interrupted_caller = is_signal;
	for (size_t i = 0; i < (is_32bit ? SAVED_COUNT_32 : SAVED_COUNT); i++) {
		if (dwarf_frame_register(frame, table_register(is_32bit, saved[i]), scratch, &ops,
					 &count))
			return RULE_NONE;
		if (i == SAVED_PC && !count && (ops || !HAS_LINK_REGISTER))
			return ops ? RULE_ROOT : RULE_NONE;
		if (count && !is_plain_offset(ops, count, &rule->saved[i]))
			kind = RULE_GENERAL;
	}
	if (dwarf_frame_cfa(frame, &ops, &count) || !count)
		return RULE_NONE;
	rule->cfa_register = our_register(is_32bit, ops[0].number);
	rule->cfa_offset = (int32_t)ops[0].number2;
	if (count > 1 || ops[0].atom != DW_OP_bregx || ops[0].number >= REGISTER_COUNT ||
	    rule->cfa_offset != (int64_t)ops[0].number2 || is_signal)
		return RULE_GENERAL;
	/* glibc's _dl_runtime_resolve leaves out of its frame the two words that the PLT pushed. */
	if (HAS_LINK_REGISTER && rule->saved[SAVED_PC] == WORD_SIZE) {
		rule->cfa_offset += 2 * WORD_SIZE;
		rule->saved[SAVED_PC] = -WORD_SIZE;
	}
	if (HAS_LINK_REGISTER)
		rule->framed = rule->saved[SAVED_FP] &&
			       rule->saved[SAVED_PC] == rule->saved[SAVED_FP] + WORD_SIZE;
	else
		rule->framed = rule->cfa_register == REGISTER_FP && rule->cfa_offset == 2 * word;
	return kind;
}

static struct derived_rule derived_rule_at(const struct file_tables *tables, uint64_t address)
{
	const struct derived_rule *all = (const void *)tables->derived_rules.at;
	size_t after =
		bisect(i, tables->derived_rules.left / sizeof(*all), all[i].address <= address);

	return after ? all[after - 1] : (struct derived_rule){ .kind = DERIVED_NONE };
}

/* Prefers a rule derived from instructions if the table's rule, of @kind, is absent or blank. */
static enum rule_kind from_instructions(const struct file_tables *tables, uint64_t address,
					struct rule *rule, enum rule_kind kind)
{
	struct derived_rule derived = derived_rule_at(tables, address);
	bool is_blank = kind == RULE_OFFSETS && rule->cfa_register == REGISTER_SP &&
			rule->cfa_offset == -rule->saved[SAVED_PC];

	if (kind != RULE_NONE && !is_blank)
		return kind;
	if (derived.kind != DERIVED_REGISTER && derived.kind != DERIVED_SLOT)
		return derived.kind == DERIVED_ROOT ? RULE_ROOT : kind;
	rule->cfa_register = derived.cfa_register;
	rule->cfa_offset = derived.cfa_offset;
	rule->slot = derived.slot;
	memcpy(rule->saved, derived.saved, sizeof(rule->saved));
	rule->framed = derived.cfa_register == REGISTER_FP &&
		       derived.cfa_offset == -2 * derived.saved[SAVED_PC];
	return derived.kind == DERIVED_SLOT ? RULE_SLOT : RULE_OFFSETS;
}

static bool is_signal_trampoline(const struct file_tables *tables, uint64_t address)
{
	uint64_t start;

	return derived_rule_at(tables, address).kind == DERIVED_SIGNAL ||
	       starts_with(tables_function(tables, address, &start) ?: "", SIGNAL_TRAMPOLINE);
}

/*
 * A _start written in C has an ordinary table. A library's entry point may be any function. The
 * stacks of Boost.Context, which PHP's fibers use, begin with a return into make_fcontext().
 */
static bool is_start_function(const struct file_tables *tables, uint64_t address)
{
	uint64_t start = 0;
	const char *name = tables_function(tables, address, &start);

	return name && !strcmp(name, start == tables->info.entry ? "_start" : "make_fcontext");
}

static bool is_entry_code(const struct file_tables *tables, uint64_t address)
{
	uint64_t entry = tables->info.entry, start = entry;
	const char *name = tables_function(tables, address, &start);

	if (!entry || address - entry >= ENTRY_CODE_SIZE)
		return false;
	return start == entry || (name && strstr(name, "_start"));
}

/* The 32-bit vDSO's signal FDE omits the byte before it, where a return address is looked up. */
static bool precedes_signal_frame(const struct file_tables *tables, uint64_t address)
{
	Dwarf_Frame *frame = rules_frame(tables, address + 1);
	bool is_signal = false;

	if (frame)
		dwarf_frame_info(frame, NULL, NULL, &is_signal);
	free(frame);
	return is_signal;
}

static enum rule_kind compute_rule(const struct file_tables *tables, uint64_t address,
				   struct rule *rule)
{
	struct go_function function;
	enum rule_kind kind = RULE_NONE;
	Dwarf_Frame *frame;

	/* A trampoline's start is a return address, so it is looked up one byte early. */
	if (is_signal_trampoline(tables, address + 1)) {
		rule->interrupted_caller = true;
		return RULE_SIGNAL;
	}
	if (is_start_function(tables, address))
		return RULE_ROOT;
	if (pclntab_find(&tables->go, address, &function))
		kind = go_rule(&tables->go, &function, address, rule);
	if (kind == RULE_NONE && (frame = rules_frame(tables, address))) {
		kind = from_cfi(frame, tables->info.is_32bit, rule);
		free(frame);
	}
	if (kind == RULE_NONE && precedes_signal_frame(tables, address)) {
		rule->interrupted_caller = true;
		return RULE_GENERAL;
	}
	if (kind == RULE_NONE && is_entry_code(tables, address))
		return RULE_ROOT;
	return from_instructions(tables, address, rule, kind);
}

static struct cache_entry *set_of(const struct rules *rules, uint32_t tables, uint64_t address)
{
	uint64_t hash = (address ^ (uint64_t)tables << 32) * UINT64_C(0x9e3779b97f4a7c15);

	return rules->sets[hash >> (64 - rules->set_bits)];
}

/* Evicts the oldest entry of its set. */
static void put_entry(struct rules *rules, struct cache_entry entry)
{
	struct cache_entry *set = set_of(rules, entry.tables, entry.address);

	memmove(set + 1, set, (WAYS - 1) * sizeof(*set));
	*set = entry;
}

static void grow(struct rules *rules)
{
	struct rules old = *rules;

	make_sets(rules, old.set_bits + 1);
	for (size_t i = 0; i < (size_t)1 << old.set_bits; i++) {
		for (size_t way = WAYS; way--;) {
			if (old.sets[i][way].rule)
				put_entry(rules, old.sets[i][way]);
		}
	}
	free(old.memory);
}

/* Each time that misses have filled half of the cache, it doubles if they came quickly. */
static void count_miss(struct rules *rules, uint64_t time)
{
	if (!rules->misses++)
		rules->first_miss_at = time;
	if (rules->misses < (size_t)WAYS / 2 << rules->set_bits)
		return;
	if (time < rules->first_miss_at + rules->misses * MISS_GAP_NS &&
	    rules->set_bits < SET_BITS_MAX)
		grow(rules);
	rules->misses = 0;
}

static __attribute__((noinline)) uint32_t
add_rule(struct rules *rules, const struct file_tables *tables, uint64_t address, uint64_t time)
{
	struct cache_entry entry = { address, tables->serial, 0 };
	struct rule rule;

	if (rules->distinct.count == DISTINCT_MAX) {
		interner_free(&rules->distinct);
		memset(rules->sets, 0, sizeof(*rules->sets) << rules->set_bits);
	}
	count_miss(rules, time);
	memset(&rule, 0, sizeof(rule));
	rule.kind = compute_rule(tables, address, &rule);
	entry.rule = intern_fixed(&rules->distinct, &rule, sizeof(rule)) + 1;
	put_entry(rules, entry);
	return entry.rule;
}

const struct rule *rules_find(struct rules *rules, const struct file_tables *tables,
			      uint64_t address, uint64_t time)
{
	const struct cache_entry *set = set_of(rules, tables->serial, address);
	uint32_t rule = 0;

	/* No branch depends on the way, which the CPU could not predict. */
	for (size_t i = 0; i < WAYS; i++)
		rule |= set[i].rule & -(uint32_t)((set[i].address == address) &
						  (set[i].tables == tables->serial));
	rule = rule ?: add_rule(rules, tables, address, time);
	return interned_fixed(&rules->distinct, rule - 1, sizeof(struct rule));
}
