// SPDX-License-Identifier: Apache-2.0
/* A stripped file names its functions but not its variables, so they are found by their users. */
#include "sandbox/lang/go_variables.h"

#include "binary/instruction.h"

#define DEFAULT_HEAP_RATE (512 * KIB)
#define FUNCTION_MAX (16 * KIB)

typedef VEC(uint64_t) address_set;

static bool has(const address_set *addresses, uint64_t wanted)
{
	vec_for_each(address, addresses) {
		if (*address == wanted)
			return true;
	}
	return false;
}

static bool is_writable(Elf *elf, uint64_t address)
{
	GElf_Phdr segment;

	for (int i = 0; gelf_getphdr(elf, i, &segment); i++) {
		if (segment.p_type == PT_LOAD && segment.p_flags & PF_W &&
		    address - segment.p_vaddr < segment.p_memsz)
			return true;
	}
	return false;
}

static void add_variables(Elf *elf, const struct go_function *function, address_set *found)
{
	struct reader code = elf_file_at(elf, function->start);

	for (uint64_t at = 0, size = 1;
	     size && at < MIN(function->end - function->start, FUNCTION_MAX); at += size) {
		uint64_t variable = flow_variable(reader_from(code, at), function->start + at);

		if (variable % WORD_SIZE == 0 && is_writable(elf, variable) &&
		    !has(found, variable))
			vec_push(found, variable);
		size = flow_decode(reader_from(code, at)).size;
	}
}

/* allgadd() appends to allgs, and so uses all three words of that slice. */
static uint64_t find_slice(const address_set *variables)
{
	vec_for_each(variable, variables) {
		if (has(variables, *variable + WORD_SIZE) &&
		    has(variables, *variable + 2 * (uint64_t)WORD_SIZE))
			return *variable;
	}
	return 0;
}

static uint64_t find_by_value(Elf *elf, const address_set *variables, uint64_t value)
{
	vec_for_each(variable, variables) {
		struct reader bytes = elf_file_at(elf, *variable);

		if (reader_u64(&bytes) == value)
			return *variable;
	}
	return 0;
}

static void copy_candidates(uint64_t candidates[GO_CANDIDATES_MAX], const address_set *variables)
{
	for (size_t i = 0; i < MIN(variables->len, GO_CANDIDATES_MAX); i++)
		candidates[i] = variables->at[i];
}

void go_variables_find(struct walker_program *steps, const struct go_offsets *row)
{
	const struct builder_part *part = &steps->builder->parts[PART_PCLNTAB];
	address_set allgs = { 0 }, rate = { 0 }, heads = { 0 }, reasons = { 0 };
	const struct {
		const char *function;
		address_set *variables;
	} users[] = {
		{ "runtime.allgadd", &allgs },		 { "runtime.profilealloc", &rate },
		{ "runtime.nextSample", &rate },	 { "runtime.stkbucket", &heads },
		{ "runtime.goroutineheader", &reasons },
	};
	struct go_file file = { .at = *row };
	struct go_function function;
	struct pclntab table;

	if (row->version < GO_FIRST_DUMPED ||
	    !pclntab_open(&table, reader_of(part->bytes, part->size), steps->builder->info.go_text))
		return;
	for (uint64_t i = 0; i < table.count; i++) {
		pclntab_function(&table, i, &function);
		for (size_t j = 0; j < ARRAY_SIZE(users); j++) {
			if (!strcmp(function.name, users[j].function))
				add_variables(steps->elf, &function, users[j].variables);
		}
	}
	file.allgs = find_slice(&allgs);
	file.heap_rate = find_by_value(steps->elf, &rate, DEFAULT_HEAP_RATE);
	copy_candidates(file.bucket_heads, &heads);
	copy_candidates(file.wait_reasons, &reasons);
	steps_set_dump(steps, &file, sizeof(file));
	for (size_t j = 0; j < ARRAY_SIZE(users); j++)
		vec_free(users[j].variables);
}
