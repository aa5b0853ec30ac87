// SPDX-License-Identifier: Apache-2.0
#include "sandbox/sandbox.h"

#include <dirent.h>
#include <grp.h>
#include <linux/capability.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/bytes.h"

#define NOBODY 65534
#define OUTPUT_MIB 1024
#define CPU_SECONDS 15
#define REPORT_EVERY_SECONDS 2

struct shared {
	bool returned;
	int result;
	struct error error;
	char state[];
};

int privileges_drop(void)
{
	struct __user_cap_header_struct header = { .version = _LINUX_CAPABILITY_VERSION_3 };
	struct __user_cap_data_struct none[_LINUX_CAPABILITY_U32S_3] = { 0 };

	/* Root that lacks CAP_SETUID, or whose namespace lacks the user nobody, keeps uid 0. */
	if (!geteuid() && !setgroups(0, NULL) && !setresgid(NOBODY, NOBODY, NOBODY))
		(void)!setresuid(NOBODY, NOBODY, NOBODY);
	if (syscall(SYS_capset, &header, none) || prctl(PR_SET_NO_NEW_PRIVS, 1, 0, 0, 0))
		return -1;
	prctl(PR_SET_DUMPABLE, 0);
	return 0;
}

void privileges_limit(int resource, rlim_t most)
{
	struct rlimit limit;

	getrlimit(resource, &limit);
	limit.rlim_cur = limit.rlim_max = MIN(limit.rlim_max, most);
	setrlimit(resource, &limit);
}

size_t sandbox_mapped_size(int fd)
{
	size_t size;
	void *map = map_file(fd, &size);

	if (map)
		munmap(map, size);
	return size;
}

int sandbox_keep_only(const int *fds, size_t count)
{
	DIR *entries = opendir("/proc/self/fd");

	if (!entries)
		return -1;
	for (const struct dirent *entry; (entry = readdir(entries));) {
		int fd = (int)strtol(entry->d_name, NULL, 10);
		bool kept = entry->d_name[0] == '.' || fd == dirfd(entries);

		for (size_t i = 0; i < count; i++)
			kept |= fd == fds[i];
		if (!kept)
			close(fd);
	}
	return closedir(entries);
}

/* Before Linux 4.7, RLIMIT_DATA does not count mmap(), which malloc() then falls back to. */
static int limit_memory(const struct sandbox *sandbox)
{
	byte_vec statm = { 0 };
	struct error ignored;
	int result = bytes_read(&statm, "/proc/self/statm", KIB, &ignored);
	size_t used = result ? 0 : strtoul((char *)statm.at, NULL, 10) * getpagesize();

	vec_free(&statm);
	privileges_limit(RLIMIT_DATA, sandbox->memory);
	privileges_limit(RLIMIT_AS, used + sandbox->mapped + sandbox->memory);
	return result;
}

/* The hard limit's SIGKILL looks like any other kill, so a soft limit sends SIGXCPU first. */
static void limit_cpu(void)
{
	struct rlimit limit;

	privileges_limit(RLIMIT_CPU, CPU_SECONDS + 1);
	getrlimit(RLIMIT_CPU, &limit);
	limit.rlim_cur = MAX(limit.rlim_max, 2) - 1;
	setrlimit(RLIMIT_CPU, &limit);
	signal(SIGXCPU, SIG_DFL);
}

static int confine(const struct sandbox *sandbox, struct error *error)
{
	if (sandbox_keep_only(sandbox->fds, sandbox->fd_count) || limit_memory(sandbox)) {
		fail(error, "its parser cannot read /proc/self: %m (raise ulimit -n)");
		return -EAGAIN;
	}
	if (privileges_drop())
		return fail(error, "its parser cannot drop its privileges: %m");
	/* A change of user clears the parent-death signal, so set it afterwards. */
	prctl(PR_SET_PDEATHSIG, SIGKILL);
	limit_cpu();
	privileges_limit(RLIMIT_FSIZE, OUTPUT_MIB * MIB);
	privileges_limit(RLIMIT_NPROC, 0);
	if (seccomp_restrict())
		return fail(error, "its parser cannot be confined: %m (%s)",
			    "use a kernel with CONFIG_SECCOMP_FILTER");
	return 0;
}

static int explain(const struct sandbox *sandbox, int status, struct error *error)
{
	switch (WIFSIGNALED(status) ? WTERMSIG(status) : 0) {
	case 0: /* the child exits when an allocation fails */
		return fail(error, "reading it takes more than %zu MiB of memory (%s)",
			    sandbox->memory / MIB, sandbox->if_too_large);
	case SIGXCPU:
		return fail(error, "reading it takes more than %d s of CPU (%s)", CPU_SECONDS,
			    sandbox->if_too_large);
	case SIGXFSZ:
		return fail(error, "what is read from it passes %d MiB, or ulimit -f (%s)",
			    OUTPUT_MIB, sandbox->if_too_large);
	case SIGSEGV:
	case SIGBUS:
	case SIGILL:
	case SIGFPE:
	case SIGTRAP:
		return fail(error, "it is corrupt, or was cut short while it was read (%s)",
			    sandbox->if_corrupt);
	default: /* seccomp keeps the child from signalling itself, even in abort() */
		fail(error, "its parser was killed by signal %d (%s)", WTERMSIG(status),
		     "if nobody did that, look for the OOM killer in dmesg");
		return SANDBOX_KILLED;
	}
}

/* Reports progress while the child uses CPU, so that a slow child is not taken for a stuck one. */
static pid_t await(const struct sandbox *sandbox, pid_t child, int *status)
{
	const struct timespec pause = { REPORT_EVERY_SECONDS, 0 };
	uint64_t used = 0;
	sigset_t ended;
	clockid_t clock;
	pid_t result;

	sigemptyset(&ended);
	sigaddset(&ended, SIGCHLD);
	sigprocmask(SIG_BLOCK, &ended, NULL);
	while (!(result = waitpid(child, status, WNOHANG))) {
		uint64_t before = used;

		if (sigtimedwait(&ended, NULL, &pause) > 0 || clock_getcpuclockid(child, &clock))
			continue;
		used = clock_ns(clock);
		if (used > before && sandbox->on_progress)
			sandbox->on_progress();
	}
	return result;
}

static void run_child(const struct sandbox *sandbox, struct shared *shared)
{
	shared->result = confine(sandbox, &shared->error)
				 ?: sandbox->function(sandbox->state, &shared->error);
	memcpy(shared->state, sandbox->state, sandbox->result_size);
	shared->returned = true;
	_exit(EXIT_SUCCESS);
}

int sandbox_run(const struct sandbox *sandbox, struct error *error)
{
	size_t size = sizeof(struct shared) + sandbox->result_size;
	struct shared *shared =
		mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED | MAP_ANONYMOUS, -1, 0);
	int status, result;
	pid_t child;

	/* While SIGCHLD is ignored, a child leaves no exit status. */
	signal(SIGCHLD, SIG_DFL);
	child = shared == MAP_FAILED ? -1 : fork();
	if (!child)
		run_child(sandbox, shared);
	if (child < 0 || await(sandbox, child, &status) < 0) {
		fail(error, "cannot start its parser: %m (raise the limit on processes)");
		result = -EAGAIN;
	} else if (!shared->returned) {
		result = explain(sandbox, status, error);
	} else {
		memcpy(sandbox->state, shared->state, sandbox->result_size);
		if (shared->error.text[0])
			fail(error, "%.*s", (int)sizeof(error->text) - 1, shared->error.text);
		result = shared->result;
	}
	if (shared != MAP_FAILED)
		munmap(shared, size);
	return result;
}
