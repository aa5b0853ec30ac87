// SPDX-License-Identifier: Apache-2.0
/* frames KIND MS [NUMBER]: works for MS under frames that are hard to walk or to name. */
#include <alloca.h>
#include <fcntl.h>
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

#define FOR_A_WHILE for (double end = cpu_ms() + ms; cpu_ms() < end;)

static double ms;
static int amount;

SPINNER(hot)

FRAME void read_zeros(void)
{
	static char buffer[1 << 20];
	int fd = open("/dev/zero", O_RDONLY);

	FOR_A_WHILE(void) !read(fd, buffer, sizeof(buffer));
}

FRAME void ask_the_time(void)
{
	struct timespec now;

	FOR_A_WHILE
	{
		for (int i = 0; i < 5000; i++)
			clock_gettime(CLOCK_MONOTONIC_COARSE, &now);
	}
}

/* Built with -fno-builtin, so that this goes through the PLT to next to nothing. */
FRAME void call_through_plt(void)
{
	volatile long sum = 0;

	FOR_A_WHILE
	{
		for (int i = 0; i < 20000; i++)
			sum += labs(sum & 1);
	}
}

FRAME void on_signal(int signal)
{
	(void)signal;
	hot(ms);
	NO_TAIL_CALL();
}

FRAME void raise_signal(void)
{
	stack_t stack = { .ss_sp = amount ? malloc(1 << 16) : NULL, .ss_size = 1 << 16 };
	struct sigaction action = { .sa_handler = on_signal, .sa_flags = SA_ONSTACK };

	if (amount)
		sigaltstack(&stack, NULL);
	sigaction(SIGUSR1, &action, NULL);
	raise(SIGUSR1);
	exit(EXIT_SUCCESS);
}

FRAME __attribute__((noreturn)) void never_returns(void)
{
	hot(ms);
	exit(EXIT_SUCCESS);
}

/* Its return address is the first byte of the next function. */
void ends_in_a_call(void);

/* Neither has an unwind table. The second also hides its return address and the frame pointer. */
void bare_leaf(long count);
void lawless_leaf(long count);

#ifdef __x86_64__
#define COUNT_DOWN "\x55\x48\x89\xe5\x48\xff\xcf\x75\xfb\x5d\xc3"
__asm__(".text\n"
	".type ends_in_a_call, @function\n"
	"ends_in_a_call: .cfi_startproc\n"
	"push %rax; .cfi_adjust_cfa_offset 8\n"
	"call never_returns\n"
	".cfi_endproc; .size ends_in_a_call, . - ends_in_a_call\n"
	".type innocent_neighbour, @function\n"
	"innocent_neighbour: .cfi_startproc; ret; .cfi_endproc\n"
	".size innocent_neighbour, . - innocent_neighbour\n");
__asm__(".text\n"
	"bare_leaf: dec %rdi; jnz bare_leaf; ret\n"
	"lawless_leaf: push %rbp; mov $8, %ebp; sub %rbp, %rsp; movq $7, (%rsp)\n"
	"1: dec %rdi; jnz 1b\n"
	"add %rbp, %rsp; pop %rbp; ret\n");
#else
#define COUNT_DOWN                                         \
	"\xfd\x7b\xbf\xa9\xfd\x03\x00\x91\x00\x04\x00\xf1" \
	"\xe1\xff\xff\x54\xfd\x7b\xc1\xa8\xc0\x03\x5f\xd6"
__asm__(".text\n"
	".type ends_in_a_call, %function\n"
	"ends_in_a_call: .cfi_startproc; bti c\n"
	"str x30, [sp, -16]!; .cfi_adjust_cfa_offset 16; .cfi_offset x30, -16\n"
	"bl never_returns\n"
	".cfi_endproc; .size ends_in_a_call, . - ends_in_a_call\n"
	".type innocent_neighbour, %function\n"
	"innocent_neighbour: .cfi_startproc; ret; .cfi_endproc\n"
	".size innocent_neighbour, . - innocent_neighbour\n");
__asm__(".text\n"
	".globl bare_leaf, lawless_leaf\n"
	"bare_leaf: bti c; 1: subs x0, x0, 1; b.ne 1b; ret\n"
	"lawless_leaf: bti c; mov x1, x29; mov x2, x30; mov x29, 7; mov x30, 7\n"
	"1: subs x0, x0, 1; b.ne 1b\n"
	"mov x29, x1; mov x30, x2; ret\n");
#endif

FRAME void call_assembly(void)
{
	FOR_A_WHILE(amount ? lawless_leaf : bare_leaf)(1000000);
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void recurse(int left)
{
	if (left > 1)
		recurse(left - 1);
	else
		hot(ms);
	NO_TAIL_CALL();
}

static void go_deep(void)
{
	recurse(amount);
}

FRAME void keep_locals(void)
{
	char *locals = memset(alloca((size_t)amount * 1024), 1, (size_t)amount * 1024);

	hot(ms);
	__asm__ volatile("" ::"r"(locals) : "memory");
}

FRAME void keep_locals_twice(void)
{
	char *locals = memset(alloca((size_t)amount * 1024), 1, (size_t)amount * 1024);

	keep_locals();
	__asm__ volatile("" ::"r"(locals) : "memory");
}

/* NOLINTNEXTLINE(misc-no-recursion) */
FRAME void leave_locals(int depth)
{
	char *locals = alloca((size_t)amount * 1024);

	__asm__ volatile("" ::"r"(locals) : "memory");
	if (depth)
		leave_locals(depth - 1);
	else
		hot(ms);
	NO_TAIL_CALL();
}

static void leave_locals_thrice(void)
{
	leave_locals(2);
}

FRAME void sleep_under_locals(void)
{
	char *locals = alloca((size_t)amount * 1024);

	__asm__ volatile("" ::"r"(locals) : "memory");
	pause();
	NO_TAIL_CALL();
}

static void *keep_locals_there(void *unused)
{
	keep_locals();
	NO_TAIL_CALL();
	return unused;
}

static void keep_locals_in_thread(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, keep_locals_there, NULL);
	pthread_join(thread, NULL);
}

/* Counts down, in a frame of its own as JIT compilers make them. */
FRAME void run_anonymous_code(void)
{
	static const char code[] = COUNT_DOWN;
	const int count = amount;
	void (**pieces)(long) = calloc(count, sizeof(*pieces));

	for (int i = 0; i < count; i++) {
		char *page = mmap(NULL, 8192, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS,
				  -1, 0);

		memcpy(page, code, sizeof(code));
		mprotect(page, 4096, PROT_READ | PROT_EXEC);
		pieces[i] = (void (*)(long))page;
	}
	FOR_A_WHILE
	{
		for (int i = 0; i < count; i++)
			pieces[i](50000);
	}
	free(pieces);
}

SPINNER(in_child)

static void *fork_from_thread(void *unused)
{
	if (!fork()) {
		in_child(ms);
		_exit(EXIT_SUCCESS);
	}
	wait(NULL);
	return unused;
}

static void *work_under_name(void *name)
{
	prctl(PR_SET_NAME, name);
	hot(ms);
	return NULL;
}

static void in_thread(void *(*function)(void *), const char *argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, function, (void *)argument);
	pthread_join(thread, NULL);
}

static void fork_child(void)
{
	in_thread(fork_from_thread, NULL);
}

/* The kernel cuts the first name in the middle of its eighth character. */
static void use_bad_names(void)
{
	in_thread(work_under_name, "\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9\u00e9");
	in_thread(work_under_name, "a\xff;b\nc");
	in_thread(work_under_name, "<script>x()");
}

static void outlive_leader(void)
{
	pthread_t thread;

	pthread_create(&thread, NULL, work_under_name, "survivor");
	pthread_exit(NULL);
}

int main(int argc, char **argv)
{
	static const struct {
		const char *name;
		void (*run)(void);
	} kinds[] = {
		{ "syscall", read_zeros },
		{ "vdso", ask_the_time },
		{ "plt", call_through_plt },
		{ "signal", raise_signal },
		{ "noreturn", ends_in_a_call },
		{ "assembly", call_assembly },
		{ "depth", go_deep },
		{ "locals", keep_locals },
		{ "locals-asleep", sleep_under_locals },
		{ "locals-untouched", leave_locals_thrice },
		{ "locals-twice", keep_locals_twice },
		{ "locals-in-thread", keep_locals_in_thread },
		{ "anonymous", run_anonymous_code },
		{ "fork", fork_child },
		{ "names", use_bad_names },
		{ "leaderless", outlive_leader },
	};

	for (size_t i = 0; argc > 2 && i < sizeof(kinds) / sizeof(*kinds); i++) {
		if (!strcmp(argv[1], kinds[i].name)) {
			ms = number(argv[2]);
			amount = argc > 3 ? (int)number(argv[3]) : 0;
			kinds[i].run();
			return EXIT_SUCCESS;
		}
	}
	return EXIT_FAILURE;
}
