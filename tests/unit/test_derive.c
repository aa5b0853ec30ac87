// SPDX-License-Identifier: Apache-2.0
/* Rules that are derived from real programs' instructions, against their compilers' own tables. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <dwarf.h>
#include <elfutils/libdw.h>
#include <fcntl.h>

#include "binary/instruction.h"
#include "sandbox/elf/readers.h"

#include <cmocka.h>

struct verdicts {
	size_t right, wrong, missing;
};

/* Two rules can both be right, one by the frame pointer and one by the stack pointer. */
static void judge(Dwarf_Frame *frame, const struct derived_rule *rule, struct verdicts *verdicts)
{
	Dwarf_Op *ops;
	size_t count;

	if (dwarf_frame_cfa(frame, &ops, &count) || count != 1 || ops->atom != DW_OP_bregx)
		return;
	if (rule->kind == DERIVED_NONE)
		verdicts->missing++;
	else if (rule->kind != DERIVED_REGISTER || rule->cfa_register != ops->number)
		return;
	else if (rule->cfa_offset == (int64_t)ops->number2)
		verdicts->right++;
	else
		verdicts->wrong++;
}

/* It is given no symbols and no tables, as if the file were stripped of both. */
static struct verdicts compare(const char *path)
{
	struct error error;
	Elf *elf = elf_file_open(open(path, O_RDONLY | O_CLOEXEC), &error);
	Dwarf_CFI *table = dwarf_getcfi_elf(elf);
	struct verdicts verdicts = { 0 };
	covered_list nothing = { 0 };
	struct tables_builder builder = { 0 };
	const struct derived_rule *rule, *last;
	struct instruction instruction;
	uint64_t address;
	struct reader code = elf_file_contents(elf_file_section(elf, ".text"), &address);

	assert_non_null(table);
	derive_rules(elf, &nothing, &builder);
	rule = builder.parts[PART_DERIVED_RULES].bytes;
	last = rule + builder.parts[PART_DERIVED_RULES].size / sizeof(*rule) - 1;
	for (; code.left; address += instruction.size, reader_take(&code, instruction.size)) {
		Dwarf_Frame *frame;

		instruction = flow_decode(code);
		instruction.size = instruction.size ?: 1;
		while (rule < last && rule[1].address <= address)
			rule++;
		/* Padding never runs, and most of it starts so. */
		if (*code.at == 0x66 || *code.at == 0x90 || !memcmp(code.at, "\x0f\x1f", 2) ||
		    dwarf_cfi_addrframe(table, address, &frame))
			continue;
		judge(frame, rule, &verdicts);
		free(frame);
	}
	print_message("%s: %zu right, %zu wrong, %zu missing\n", path, verdicts.right,
		      verdicts.wrong, verdicts.missing);
	return verdicts;
}

static void derived_rules_are_those_of_the_compiler(void **state)
{
	static const char *const paths[] = { "/usr/bin/python3",
					     "/usr/lib/x86_64-linux-gnu/libsqlite3.so.0" };

	(void)state;
	elf_version(EV_CURRENT);
	for (size_t i = 0; i < ARRAY_SIZE(paths); i++) {
		struct verdicts verdicts = compare(paths[i]);

		assert_true(verdicts.right > 100000);
		assert_true(verdicts.wrong < verdicts.right / 1000);
		assert_true(verdicts.missing < verdicts.right / 20);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef __x86_64__
		cmocka_unit_test(derived_rules_are_those_of_the_compiler),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
