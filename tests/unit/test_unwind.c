// SPDX-License-Identifier: Apache-2.0
/*
 * Unwinds hand-made stacks by tables that the assembler writes into this program. Each stack is
 * worked out from section 6.4 of DWARF 5 and the x86-64 ABI. None of the code below is ever run.
 */
#include <fcntl.h>
#include <link.h>
#include <malloc.h>
#include <setjmp.h>
#include <stdarg.h>

#include "unwind/unwind.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#ifdef __x86_64__
#define SP UINT64_C(0x7ffe00001000)
#define JUNK 0x1111
#define RBX 3

#define AT(label) ((uint64_t)(uintptr_t)(label))
#define WORDS(...) \
	(const uint64_t[]){ __VA_ARGS__ }, ARRAY_SIZE(((const uint64_t[]){ __VA_ARGS__ }))
#define UNWIND(pc, ...) unwind_stack(AT(pc), WORDS(__VA_ARGS__))
#define assert_frames(...) check_frames(WORDS(__VA_ARGS__))

/* At a function's entry, the CFA is rsp + 8 and the return address is at CFA - 8. */
__asm__(".text\n"
	"root: .cfi_startproc; .cfi_undefined rip; nop\n"
	"in_root: nop; .cfi_endproc\n"

	"sized: .cfi_startproc; sub $24, %rsp; .cfi_def_cfa_offset 32; nop\n"
	"in_sized: nop; .cfi_endproc\n"
	/* This is also the return address of a call that is the last instruction of sized(). */
	"leaf: .cfi_startproc; nop; .cfi_endproc\n"

	"framed: .cfi_startproc; push %rbp; .cfi_def_cfa_offset 16; .cfi_offset rbp, -16\n"
	"after_push: mov %rsp, %rbp; .cfi_def_cfa_register rbp; nop\n"
	"in_framed: pop %rbp; .cfi_def_cfa rsp, 8\n"
	"after_pop: ret; .cfi_endproc\n"

	"saves_rbx: .cfi_startproc; .cfi_def_cfa_offset 16; .cfi_offset rbx, -16\n"
	"	nop; .cfi_endproc\n"
	".cfi_startproc; .cfi_def_cfa rbx, 8; nop\n"
	"in_based_on_rbx: nop; .cfi_endproc\n"

	"returns_by_rbx: .cfi_startproc; .cfi_def_cfa_offset 0; .cfi_register rip, rbx\n"
	"	nop; .cfi_endproc\n"

	/* The CFA is the word at rbp - 8: DW_OP_breg6 -8, DW_OP_deref. */
	"realigned: .cfi_startproc; .cfi_escape 0x0f, 3, 0x76, 0x78, 0x06; nop; .cfi_endproc\n"

	/* As in a PLT, the CFA is rsp + 8 + (((rip & 15) >= 11) << 3). */
	".balign 16\n"
	"plt: .cfi_startproc\n"
	"	.cfi_escape 0x0f, 11, 0x77, 8, 0x80, 0, 0x3f, 0x1a, 0x3b, 0x2a, 0x33, 0x24, 0x22\n"
	"	.fill 16, 1, 0x90; .cfi_endproc\n"

	/* The interrupted rsp is the word at rsp + 8, and the interrupted rip is at rsp. */
	".cfi_startproc; .cfi_signal_frame\n"
	"	.cfi_escape 0x0f, 3, 0x77, 8, 0x06; .cfi_escape 0x10, 16, 2, 0x77, 0; nop\n"
	"trampoline: nop; .cfi_endproc\n"

	"nop\n"
	"tableless: nop; nop\n");

extern const char in_root[], in_sized[], leaf[], framed[], after_push[], in_framed[], after_pop[],
	saves_rbx[], in_based_on_rbx[], returns_by_rbx[], realigned[], plt[], trampoline[],
	tableless[];

static struct file_tables tables = { .serial = 1, .info.segment_count = 1 };
static struct binary program = { .kind = BINARY_FILE, .sampled_at = UINT64_MAX };
static struct file_version version = { .binary = &program, .tables = &tables };
static struct mapping mapping = { .binary = &program };
static struct rules *rules;
static struct space *space;
static struct sample sample;
static frame_list frames;
static Elf *elf;

static enum walk_end unwind_stack(uint64_t pc, const uint64_t *words, size_t count)
{
	struct walk walk = { .rules = rules, .space = space, .sample = &sample, .frames = &frames };

	sample.registers.value[REGISTER_PC] = pc;
	sample.stack = (const uint8_t *)words;
	sample.stack_size = count * WORD_SIZE;
	frames.len = 0;
	return unwind(&walk);
}

/* A caller's frame is in its call instruction, so it is one byte before the return address. */
static void check_frames(const uint64_t *addresses, size_t count)
{
	assert_int_equal(frames.len, count);
	for (size_t i = 0; i < count; i++)
		assert_int_equal(mapping.start + frames.at[i].offset, addresses[i]);
}

/* The first object is the program itself. */
static int note_load_bias(struct dl_phdr_info *object, size_t size, void *context)
{
	(void)size, (void)context;
	mapping.start = object->dlpi_addr;
	return 1;
}

/* The mapping starts at the load bias, so that an offset in it is an address in the tables. */
static int load_program(void **state)
{
	int fd = open("/proc/self/exe", O_RDONLY | O_CLOEXEC);

	(void)state;
	elf_version(EV_CURRENT);
	elf = elf_begin(fd, ELF_C_READ_MMAP, NULL);
	tables.eh_frame = dwarf_getcfi_elf(elf);
	close_fd(&fd);
	dl_iterate_phdr(note_load_bias, NULL);
	mapping.end = AT(tableless) + 2;
	tables.info.segments[0].size = mapping.end - mapping.start;
	program.newest = &version;
	space_map(&space, &mapping);
	rules = rules_new();
	return !tables.eh_frame;
}

static int unload_program(void **state)
{
	(void)state;
	rules_free(rules);
	space_release(space);
	vec_free(&frames);
	dwarf_cfi_end(tables.eh_frame);
	return elf_end(elf);
}

static int set_up(void **state)
{
	(void)state;
	sample = (struct sample){ .stack_address = SP,
				  .registers = { .value[REGISTER_SP] = SP,
						 .valid = (1 << REGISTER_COUNT) - 1 } };
	return 0;
}

static void test_frames_are_stepped_over_until_a_return_address_is_undefined(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(leaf, AT(in_sized), JUNK, JUNK, JUNK, AT(in_root), AT(in_sized)),
			 END_ROOT);
	assert_frames(AT(leaf), AT(in_sized) - 1, AT(in_root) - 1);
}

static void test_call_that_ends_a_function_has_that_functions_rule(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(leaf, AT(leaf), JUNK, JUNK, JUNK, AT(in_root)), END_ROOT);
	assert_frames(AT(leaf), AT(in_sized), AT(in_root) - 1);
}

/* The caller's frame is based on rbp, so it is found only if rbp is right at each step. */
static void test_each_instruction_of_a_prologue_and_epilogue_finds_the_caller(void **state)
{
	uint64_t *rbp = &sample.registers.value[REGISTER_FP];

	(void)state;
	*rbp = SP + 16;
	assert_int_equal(UNWIND(framed, AT(in_framed), JUNK, 0, AT(in_root)), END_ROOT);
	assert_frames(AT(framed), AT(in_framed) - 1, AT(in_root) - 1);
	assert_int_equal(UNWIND(after_push, SP + 16, AT(in_framed), 0, AT(in_root)), END_ROOT);
	assert_frames(AT(after_push), AT(in_framed) - 1, AT(in_root) - 1);
	assert_int_equal(UNWIND(after_pop, AT(in_framed), JUNK, 0, AT(in_root)), END_ROOT);
	assert_frames(AT(after_pop), AT(in_framed) - 1, AT(in_root) - 1);
	*rbp = SP;
	assert_int_equal(UNWIND(in_framed, SP + 16, AT(in_framed), 0, AT(in_root)), END_ROOT);
	assert_frames(AT(in_framed), AT(in_framed) - 1, AT(in_root) - 1);
}

static void test_caller_gets_the_register_that_its_callee_saved(void **state)
{
	(void)state;
	sample.registers.value[RBX] = JUNK;
	assert_int_equal(UNWIND(saves_rbx, SP + 24, AT(in_based_on_rbx), JUNK, AT(in_root)),
			 END_ROOT);
	assert_frames(AT(saves_rbx), AT(in_based_on_rbx) - 1, AT(in_root) - 1);
}

static void test_return_address_can_be_in_a_register(void **state)
{
	(void)state;
	sample.registers.value[RBX] = AT(in_sized);
	assert_int_equal(UNWIND(returns_by_rbx, JUNK, JUNK, JUNK, AT(in_root)), END_ROOT);
	assert_frames(AT(returns_by_rbx), AT(in_sized) - 1, AT(in_root) - 1);
}

static void test_expression_can_load_the_cfa_from_the_stack(void **state)
{
	(void)state;
	sample.registers.value[REGISTER_FP] = SP + 16;
	assert_int_equal(UNWIND(realigned, JUNK, SP + 40, JUNK, JUNK, AT(in_root)), END_ROOT);
	assert_frames(AT(realigned), AT(in_root) - 1);
}

static void test_plt_expression_counts_the_push_from_the_eleventh_byte(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(plt + 10, AT(in_root), JUNK), END_ROOT);
	assert_frames(AT(plt + 10), AT(in_root) - 1);
	assert_int_equal(UNWIND(plt + 11, JUNK, AT(in_root)), END_ROOT);
	assert_frames(AT(plt + 11), AT(in_root) - 1);
}

/* One byte earlier, the interrupted address would be in sized(), whose frame is larger. */
static void test_address_that_a_signal_interrupted_is_no_return_address(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(framed, AT(trampoline), AT(leaf), SP + 32, JUNK, AT(in_root)),
			 END_ROOT);
	assert_frames(AT(framed), AT(trampoline), AT(leaf), AT(in_root) - 1);
}

static void test_code_with_no_table_is_crossed_by_its_frame_pointer(void **state)
{
	(void)state;
	sample.registers.value[REGISTER_FP] = SP + 16;
	assert_int_equal(UNWIND(leaf, AT(tableless + 1), JUNK, 0, AT(in_root)), END_ROOT);
	assert_frames(AT(leaf), AT(tableless), AT(in_root) - 1);
	sample.registers.value[REGISTER_FP] = JUNK;
	assert_int_equal(UNWIND(leaf, AT(tableless + 1), JUNK, 0, AT(in_root)), END_NO_TABLE);
	assert_frames(AT(leaf), AT(tableless));
}

static void test_leaf_with_no_table_and_no_frame_does_not_lose_its_caller(void **state)
{
	(void)state;
	sample.registers.value[REGISTER_FP] = SP + 8;
	assert_int_equal(UNWIND(tableless, AT(in_framed), 0, AT(in_root)), END_ROOT);
	assert_frames(AT(tableless), AT(in_framed) - 1, AT(in_root) - 1);
}

static void test_chain_goes_on_past_the_copy_only_through_frames_that_keep_rbp(void **state)
{
	const uint64_t chain[] = { AT(in_framed), AT(in_sized), AT(in_root) };

	(void)state;
	sample.registers.value[REGISTER_FP] = SP + 4096;
	sample.chain = chain;
	sample.chain_depth = ARRAY_SIZE(chain);
	assert_int_equal(UNWIND(in_framed, JUNK), END_COPY);
	assert_frames(AT(in_framed), AT(in_framed) - 1, AT(in_sized) - 1);
}

static void test_end_says_why_the_root_was_not_reached(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(in_sized, JUNK, JUNK, JUNK), END_COPY);
	assert_frames(AT(in_sized));
	assert_int_equal(UNWIND(leaf, SP), END_UNMAPPED);
	assert_frames(AT(leaf));
	/* A caller's frame cannot lie below its callee's. */
	sample.registers.value[REGISTER_FP] = SP - 64;
	assert_int_equal(UNWIND(in_framed, 0, AT(in_root)), END_NO_TABLE);
}

static void test_zero_return_address_is_the_root_unless_a_page_was_absent(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(leaf, 0), END_ROOT);
	sample.stack_pages_missing = true;
	assert_int_equal(UNWIND(leaf, 0), END_COPY);
}

static void test_stack_that_leads_back_to_itself_ends_at_the_depth_limit(void **state)
{
	(void)state;
	assert_int_equal(UNWIND(trampoline, AT(trampoline), SP), END_DEPTH);
	assert_int_equal(frames.len, MAX_USER_FRAMES);
}

static size_t allocated(void)
{
	struct mallinfo2 heap = mallinfo2();

	return heap.uordblks + heap.hblkhd;
}

/* Returns the bytes that a new cache takes once it has seen 100,000 addresses, @gap apart. */
static size_t cache_size_after_misses(uint64_t gap)
{
	size_t before = allocated(), size;
	struct rules *fresh = rules_new();

	for (uint64_t i = 1; i <= 100000; i++)
		rules_find(fresh, &(struct file_tables){ .serial = 1 }, i, i * gap);
	size = allocated() - before;
	rules_free(fresh);
	return size;
}

static void test_cache_grows_only_if_misses_are_frequent(void **state)
{
	(void)state;
	assert_in_range(cache_size_after_misses(20 * NS_PER_MS), 1, 32 * 1024);
	assert_in_range(cache_size_after_misses(NS_PER_MS), MIB, 3 * MIB);
}

#define TEST(name) cmocka_unit_test_setup(name, set_up)

int main(void)
{
	const struct CMUnitTest tests[] = {
		TEST(test_frames_are_stepped_over_until_a_return_address_is_undefined),
		TEST(test_call_that_ends_a_function_has_that_functions_rule),
		TEST(test_each_instruction_of_a_prologue_and_epilogue_finds_the_caller),
		TEST(test_caller_gets_the_register_that_its_callee_saved),
		TEST(test_return_address_can_be_in_a_register),
		TEST(test_expression_can_load_the_cfa_from_the_stack),
		TEST(test_plt_expression_counts_the_push_from_the_eleventh_byte),
		TEST(test_address_that_a_signal_interrupted_is_no_return_address),
		TEST(test_code_with_no_table_is_crossed_by_its_frame_pointer),
		TEST(test_leaf_with_no_table_and_no_frame_does_not_lose_its_caller),
		TEST(test_chain_goes_on_past_the_copy_only_through_frames_that_keep_rbp),
		TEST(test_end_says_why_the_root_was_not_reached),
		TEST(test_zero_return_address_is_the_root_unless_a_page_was_absent),
		TEST(test_stack_that_leads_back_to_itself_ends_at_the_depth_limit),
		TEST(test_cache_grows_only_if_misses_are_frequent),
	};

	return cmocka_run_group_tests(tests, load_program, unload_program);
}
#else
int main(void)
{
	print_message("These tables and stacks are x86-64's, so there is nothing to run.\n");
	return 0;
}
#endif
