// SPDX-License-Identifier: Apache-2.0
/*
 * The sandbox's system call filter. It is an allowlist, so it also refuses socketcall(), io_uring,
 * x32's calls and whatever a later kernel adds. It uses nothing that Linux 3.10 lacks.
 */
#include "sandbox/sandbox.h"

#include <errno.h>
#include <fcntl.h>
#include <linux/audit.h>
#include <linux/filter.h>
#include <linux/seccomp.h>
#include <sys/prctl.h>
#include <sys/syscall.h>

#if defined(__x86_64__)
#define OWN_ABI AUDIT_ARCH_X86_64
#elif defined(__aarch64__)
#define OWN_ABI AUDIT_ARCH_AARCH64
#endif

#define WRITING_FLAGS (O_ACCMODE | O_CREAT | O_TRUNC)

/* For an argument, this loads the low half, since both architectures are little-endian. */
#define LOAD(field) BPF_STMT(BPF_LD | BPF_W | BPF_ABS, offsetof(struct seccomp_data, field))
#define SKIP_UNLESS(value, count) BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, value, 0, count)
#define ACCEPT BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ALLOW)

/* On ENOSYS, a C library that tries a new call first falls back to an older one. */
#define REFUSE BPF_STMT(BPF_RET | BPF_K, SECCOMP_RET_ERRNO | ENOSYS)

#define ALLOW(name) SKIP_UNLESS(__NR_##name, 1), ACCEPT
#define ALLOW_READING(name, flags)                      \
	SKIP_UNLESS(__NR_##name, 4), LOAD(args[flags]), \
		BPF_JUMP(BPF_JMP | BPF_JSET | BPF_K, WRITING_FLAGS, 0, 1), REFUSE, ACCEPT

static const struct sock_filter instructions[] = {
	/* A 64-bit process can make 32-bit calls too, whose numbers mean other things. */
	LOAD(arch),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, OWN_ABI, 1, 0),
	REFUSE,
	LOAD(nr),

	ALLOW(brk),
	ALLOW(mmap),
	ALLOW(mremap),
	ALLOW(munmap),
	ALLOW(mprotect),
	ALLOW(madvise),

	ALLOW(read),
	ALLOW(pread64),
	ALLOW(write),
	ALLOW(writev),
	ALLOW(pwrite64),
	ALLOW(lseek),
	ALLOW(ftruncate),
	ALLOW(fstat),
	ALLOW(newfstatat),
	ALLOW(getdents64),
	ALLOW(dup),
	ALLOW(close),

	/* libdw opens the shared file of dwz, and before 0.178 its own back ends. */
	ALLOW_READING(openat, 2),
	ALLOW(readlinkat),
	ALLOW(faccessat),
#ifdef __x86_64__
	ALLOW_READING(open, 1),
	ALLOW(readlink),
	ALLOW(access),
	ALLOW(stat),
	ALLOW(lstat),
	ALLOW(getdents),
#endif

	/* qsort() calls sysinfo(), and jansson may seed its hashes from the pid and the time. */
	ALLOW(sysinfo),
	ALLOW(getpid),
	ALLOW(gettimeofday),
	ALLOW(clock_gettime),
	ALLOW(futex),
	ALLOW(restart_syscall),
	ALLOW(exit_group),

	/* Other commands of fcntl() can have a signal sent to another process. */
	SKIP_UNLESS(__NR_fcntl, 5),
	LOAD(args[1]),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_GETFL, 2, 0),
	BPF_JUMP(BPF_JMP | BPF_JEQ | BPF_K, F_GETFD, 1, 0),
	SKIP_UNLESS(F_SETFD, 1),
	ACCEPT,
	REFUSE,
};

int seccomp_restrict(void)
{
	const struct sock_fprog filter = { ARRAY_SIZE(instructions),
					   (struct sock_filter *)instructions };

	return prctl(PR_SET_SECCOMP, SECCOMP_MODE_FILTER, &filter, 0, 0);
}
