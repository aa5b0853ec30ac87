// SPDX-License-Identifier: Apache-2.0
/* The rule for each instruction of code that is shaped like a JVM's, against a single step's. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <signal.h>
#include <ucontext.h>
#include <unistd.h>

#include "lang/jit/frame_rule.h"

#include <cmocka.h>

#ifdef __x86_64__

#define STEPS_MAX 128
#define STACK_COPY 512

/* A method that uses rbp for data, its barrier's slow path, and a routine that aligns the stack. */
__asm__(".text\n"
	"run_stepped: push %rbp; mov $0x1234, %ebp; pushf; orq $0x100, (%rsp); popf\n"
	"	call method\n"
	"method_return: pushf; andq $~0x100, (%rsp); popf; pop %rbp; ret\n"
	"method: sub $0x28, %rsp; mov %rbp, 0x20(%rsp); mov $7, %ebp; test %ebp, %ebp; jnz 2f\n"
	"1:	add $0x20, %rsp; pop %rbp; ret\n"
	"2:	sub $0x90, %rsp; push %rbp; push %r13; pushq $1; lea -8(%rsp), %rsp\n"
	"	call routine\n"
	"routine_return: lea 16(%rsp), %rsp; pop %r13; pop %rbp; add $0x90, %rsp; jmp 1b\n"
	"routine: push %rbp; mov %rsp, %rbp; push %rax; and $-32, %rsp; sub $64, %rsp; leave; ret\n"
	"code_end: .fill 16, 1, 0xcc\n");

void run_stepped(void);
extern const char method[], method_return[], routine[], routine_return[], code_end[];

static struct step {
	struct frame_state regs;
	uint8_t stack[STACK_COPY];
} steps[STEPS_MAX];
static size_t step_count;

static void note_step(int number, siginfo_t *info, void *context)
{
	const greg_t *values = ((ucontext_t *)context)->uc_mcontext.gregs;
	struct step *step = &steps[step_count];

	(void)number;
	(void)info;
	if (!address_range_has((struct address_range){ (uintptr_t)method, (uintptr_t)code_end },
			       values[REG_RIP]))
		return;
	step->regs =
		(struct frame_state){ values[REG_RIP], values[REG_RSP], values[REG_RBP], true };
	/* NOLINTNEXTLINE(performance-no-int-to-ptr): a register is an integer */
	memcpy(step->stack, (const void *)step->regs.sp, STACK_COPY);
	step_count++;
}

static void each_instruction_leads_to_its_caller(void **state)
{
	struct followed_code code = { .range = { (uintptr_t)method, (uintptr_t)code_end } };
	struct sigaction action = { .sa_sigaction = note_step, .sa_flags = SA_SIGINFO };
	struct jit *jit = xzalloc(sizeof(*jit));
	struct frame_state entries[2] = { 0 };

	(void)state;
	sigaction(SIGTRAP, &action, NULL);
	run_stepped();
	process_memory_open(&jit->remote.memory, getpid(), getpid());
	assert_int_equal(step_count, 26);
	for (const struct step *step = steps; step < steps + step_count; step++) {
		struct frame_rule rule = frame_rule_at(jit, &code, step->regs.pc);
		struct unwind_request request = { .sample = { .stack = step->stack,
							      .stack_size = STACK_COPY,
							      .stack_address = step->regs.sp } };
		bool in_routine = step->regs.pc >= (uintptr_t)routine;
		struct frame_state caller = frame_rule_apply(&rule, &request, step->regs);

		if (!entries[in_routine].pc)
			entries[in_routine] = step->regs;
		assert_int_equal(caller.pc,
				 (uintptr_t)(in_routine ? routine_return : method_return));
		assert_int_equal(caller.sp, entries[in_routine].sp + WORD_SIZE);
		assert_int_equal(caller.fp, entries[in_routine].fp);
	}
	remote_forget(&jit->remote);
	jit_free(jit);
}

#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef __x86_64__
		cmocka_unit_test(each_instruction_leads_to_its_caller),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
