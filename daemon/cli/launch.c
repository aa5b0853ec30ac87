// SPDX-License-Identifier: Apache-2.0
#include "cli/launch.h"

#include <errno.h>
#include <fcntl.h>
#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#include "base/log.h"
#include "base/options.h"

#define EXIT_CANNOT_RUN 126
#define EXIT_NOT_FOUND 127
#define EXIT_SIGNAL_BASE 128
#define QUIET_WAIT_MS 2000
#define SHEBANG_MAX 256

static char *search_path(const char *name)
{
	char *directories = xasprintf("%s", getenv("PATH") ?: "/bin:/usr/bin"), *rest = directories;
	char *path = NULL;

	for (const char *directory;
	     !path && !strchr(name, '/') && (directory = strsep(&rest, ":"));) {
		path = xasprintf("%s/%s", *directory ? directory : ".", name);
		if (access(path, X_OK)) {
			free(path);
			path = NULL;
		}
	}
	free(directories);
	return path ?: xasprintf("%s", name);
}

char *launch_find_program(const char *name)
{
	char *path = search_path(name), line[SHEBANG_MAX] = "", *rest;
	int fd = open(path, O_RDONLY | O_NONBLOCK | O_CLOEXEC);
	const char *word;

	(void)!pread(fd, line, sizeof(line) - 1, 0);
	close_fd(&fd);
	if (!starts_with(line, "#!"))
		return path;
	line[strcspn(line, "\n")] = '\0';
	word = strtok_r(line + strlen("#!"), " \t", &rest);
	while (word && (!strcmp(basename(word), "env") || *word == '-' || strchr(word, '=')))
		word = strtok_r(NULL, " \t", &rest);
	free(path);
	return search_path(word ?: name);
}

static void __attribute__((noreturn)) run_child(int gate, char **argv)
{
	int number;
	char go;

	/* The read sees the end of the stream if the parent fails or dies first. */
	if (read(gate, &go, 1) != 1)
		_exit(EXIT_FAILURE);
	execvp(argv[0], argv);
	number = errno;
	(void)!write(gate, &number, sizeof(number));
	_exit(number == ENOENT ? EXIT_NOT_FOUND : EXIT_CANNOT_RUN);
}

int launch_prepare(struct launch *launch, char **argv)
{
	int gate[2];

	if (socketpair(AF_UNIX, SOCK_STREAM | SOCK_CLOEXEC, 0, gate) ||
	    (launch->pid = fork()) < 0) {
		log_error("cannot start %s: %m (raise ulimit -u or -n)", argv[0]);
		launch->pid = 0;
		return EXIT_FAILURE;
	}
	close(gate[launch->pid ? 1 : 0]);
	if (!launch->pid)
		run_child(gate[1], argv);
	launch->gate = gate[0];
	/* An ignored SIGCHLD is inherited, and would make the kernel discard the exit status. */
	signal(SIGCHLD, SIG_DFL);
	return PROCEED;
}

static bool collect(struct launch *launch, int options)
{
	struct rusage usage;
	int status;

	if (launch->pid && wait4(launch->pid, &status, options, &usage) == launch->pid) {
		launch->cpu_ns =
			(usage.ru_utime.tv_sec + usage.ru_stime.tv_sec) * NS_PER_SEC +
			(usage.ru_utime.tv_usec + usage.ru_stime.tv_usec) * (NS_PER_MS / 1000);
		launch->status = WIFEXITED(status) ? WEXITSTATUS(status)
						   : EXIT_SIGNAL_BASE + WTERMSIG(status);
		launch->pid = 0;
	}
	return !launch->pid;
}

bool launch_release(struct launch *launch, const char *name)
{
	int number = 0;

	send(launch->gate, "", 1, MSG_NOSIGNAL);
	(void)!read(launch->gate, &number, sizeof(number));
	close_fd(&launch->gate);
	if (!number)
		return true;
	log_error("cannot run %s: %s (%s)", name, strerror(number),
		  number == ENOENT ? "check its spelling, and PATH"
				   : "check that it is an executable file");
	collect(launch, 0);
	return false;
}

bool launch_reap(struct launch *launch)
{
	return collect(launch, WNOHANG);
}

void launch_end(struct launch *launch, int signal)
{
	sigset_t none;

	if (!launch->pid)
		return;
	kill(launch->pid, signal);
	for (int ms = 0; ms < QUIET_WAIT_MS && !launch_reap(launch); ms += 10)
		usleep(10 * 1000);
	if (launch->pid)
		log_info("waiting for process %d to end (Ctrl-C to leave it)", launch->pid);
	sigemptyset(&none);
	sigprocmask(SIG_SETMASK, &none, NULL);
	collect(launch, 0);
}
