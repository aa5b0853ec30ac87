// SPDX-License-Identifier: Apache-2.0
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <sys/resource.h>
#include <unistd.h>

#include "sandbox/sandbox.h"

/* Last, because it has a macro called fail(). */
#include <cmocka.h>

#define MEMORY (64 * MIB)
#define IO_URING_SETUP 425 /* on every architecture */
#define X32_BIT 0x40000000
#define I386_UNLINK 10 /* x86-64 has mprotect() there, which is allowed */
#define I386_SOCKETCALL 102

struct trial {
	long result, error; /* these come back */
	long call[5];
	int fd;
};

static int run(sandboxed *function, struct trial *trial, size_t mapped, struct error *error)
{
	const struct sandbox sandbox = {
		.function = function,
		.state = trial,
		.result_size = sizeof(*trial),
		.fds = &trial->fd,
		.fd_count = 1,
		.memory = MEMORY,
		.mapped = mapped,
		.if_corrupt = "",
		.if_too_large = "",
	};

	return sandbox_run(&sandbox, error);
}

static int make_call(void *state, struct error *error)
{
	struct trial *trial = state;
	const long *call = trial->call;

	(void)error;
	trial->result = syscall(call[0], call[1], call[2], call[3], call[4]);
	trial->error = trial->result < 0 ? errno : 0;
	return 0;
}

static long error_of(struct trial trial)
{
	struct error error;

	assert_int_equal(run(make_call, &trial, 0, &error), 0);
	return trial.error;
}

#define ERROR_OF(...) error_of((struct trial){ .call = { __VA_ARGS__ }, .fd = -1 })

static void no_way_leads_to_a_socket_or_another_process(void **state)
{
	char parameters[120] = "";
	int pair[2];

	(void)state;
	assert_int_equal(ERROR_OF(SYS_socket, AF_INET, SOCK_STREAM), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_socket, AF_UNIX, SOCK_DGRAM), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_socketpair, AF_UNIX, SOCK_DGRAM, 0, (long)pair), ENOSYS);
	assert_int_equal(ERROR_OF(X32_BIT | SYS_socket, AF_INET, SOCK_STREAM), ENOSYS);
	assert_int_equal(ERROR_OF(IO_URING_SETUP, 1, (long)parameters), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_kill, getpid(), 0), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_execve, (long)"/"), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_fcntl, -1, F_SETOWN, getpid()), ENOSYS);
}

static void files_are_opened_only_for_reading(void **state)
{
	(void)state;
	assert_int_equal(ERROR_OF(SYS_openat, AT_FDCWD, (long)"/dev/null", O_RDONLY), 0);
	assert_int_equal(ERROR_OF(SYS_openat, AT_FDCWD, (long)"/dev/null", O_WRONLY), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_openat, AT_FDCWD, (long)"/dev/null", O_RDWR), ENOSYS);
	assert_int_equal(ERROR_OF(SYS_openat, AT_FDCWD, (long)"/dev/null", O_CREAT), ENOSYS);
}

#ifdef __x86_64__
/* Its arguments are zero, so a call that gets past the filter fails with another error. */
static int make_32_bit_call(void *state, struct error *error)
{
	struct trial *trial = state;
	int result = (int)trial->call[0];

	(void)error;
	__asm__ volatile("int $0x80"
			 : "+a"(result)
			 : "b"(0), "c"(0)
			 : "r8", "r9", "r10", "r11", "memory");
	trial->error = -result;
	return 0;
}

static void calls_of_32_bits_are_refused(void **state)
{
	static const long numbers[] = { I386_SOCKETCALL, I386_UNLINK };

	(void)state;
	for (size_t i = 0; i < ARRAY_SIZE(numbers); i++) {
		struct trial trial = { .call = { numbers[i] }, .fd = -1 };
		struct error error;

		/* It crashes on a kernel that has no such calls. */
		if (run(make_32_bit_call, &trial, 0, &error))
			skip();
		assert_int_equal(trial.error, ENOSYS);
	}
}
#endif

static void only_the_listed_descriptors_stay_open(void **state)
{
	int pair[2];

	(void)state;
	assert_int_equal(socketpair(AF_UNIX, SOCK_DGRAM, 0, pair), 0);
	assert_int_equal(error_of((struct trial){ .call = { SYS_dup, pair[0] }, .fd = pair[0] }),
			 0);
	assert_int_equal(ERROR_OF(SYS_dup, pair[0]), EBADF);
	assert_int_equal(ERROR_OF(SYS_dup, STDERR_FILENO), EBADF);
	close(pair[0]);
	close(pair[1]);
}

/* No kernel's RLIMIT_DATA counts shared memory, just as none before 4.7 counts any mapping. */
static int map_all_it_can(void *state, struct error *error)
{
	struct trial *trial = state;
	size_t size;

	(void)error;
	if (!map_file(trial->fd, &size))
		return -1;
	while (trial->result < 1024 && mmap(NULL, MIB, PROT_READ | PROT_WRITE,
					    MAP_SHARED | MAP_ANONYMOUS, -1, 0) != MAP_FAILED)
		trial->result++;
	return 0;
}

static void memory_that_rlimit_data_misses_is_limited_beside_a_large_file(void **state)
{
	FILE *file = tmpfile();
	struct trial trial = { .fd = fileno(file) };
	struct error error;

	(void)state;
	assert_int_equal(ftruncate(trial.fd, 4096 * MIB), 0);
	assert_int_equal(run(map_all_it_can, &trial, sandbox_mapped_size(trial.fd), &error), 0);
	assert_in_range(trial.result, MEMORY / MIB - 1, MEMORY / MIB);
	fclose(file);
}

static int allocate_too_much(void *state, struct error *error)
{
	(void)error;
	((struct trial *)state)->result = (long)xzalloc(2 * MEMORY);
	return 0;
}

static int give_up(void *state, struct error *error)
{
	(void)state, (void)error;
	abort();
}

static int spin(void *state, struct error *error)
{
	(void)error;
	while (++*(volatile long *)state)
		continue;
	return 0;
}

static void assert_blames(sandboxed *function, const char *cause)
{
	struct error error;

	assert_int_equal(run(function, &(struct trial){ .fd = -1 }, 0, &error), -1);
	assert_non_null(strstr(error.text, cause));
}

/* The limit on CPU cannot be raised again, so this comes last. */
static void own_failures_are_not_taken_for_a_kill(void **state)
{
	(void)state;
	signal(SIGSEGV, SIG_DFL);
	assert_blames(allocate_too_much, "more than 64 MiB");
	assert_blames(give_up, "corrupt");
	assert_int_equal(setrlimit(RLIMIT_CPU, &(struct rlimit){ 2, 2 }), 0);
	assert_blames(spin, "s of CPU");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(no_way_leads_to_a_socket_or_another_process),
		cmocka_unit_test(files_are_opened_only_for_reading),
#ifdef __x86_64__
		cmocka_unit_test(calls_of_32_bits_are_refused),
#endif
		cmocka_unit_test(only_the_listed_descriptors_stay_open),
		cmocka_unit_test(memory_that_rlimit_data_misses_is_limited_beside_a_large_file),
		cmocka_unit_test(own_failures_are_not_taken_for_a_kill),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
