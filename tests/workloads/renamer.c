// SPDX-License-Identifier: Apache-2.0
/*
 * renamer: works under each name that a program's tasks can come by, until it is killed. The main
 * thread renames itself, and another thread forks children, which then execute /proc/self/exe.
 * The first child stays. The others are short, and come once the file "go" exists.
 */
#include <pthread.h>
#include <signal.h>
#include <string.h>
#include <sys/prctl.h>
#include <sys/wait.h>
#include <unistd.h>

#include "spin.h"

static SPINNER(hot);

static pid_t start_child(const char *role)
{
	pid_t child = fork();

	if (!child) {
		prctl(PR_SET_PDEATHSIG, SIGKILL);
		hot(30);
		execl("/proc/self/exe", role, "30", NULL);
		_exit(EXIT_FAILURE);
	}
	return child;
}

static void *fork_children(void *unused)
{
	prctl(PR_SET_NAME, "forker");
	start_child("staying");
	while (access("go", F_OK))
		usleep(10000);
	for (;;) {
		hot(30);
		waitpid(start_child("short"), NULL, 0);
	}
	return unused;
}

int main(int argc, char **argv)
{
	pthread_t thread;

	if (argc > 1) {
		do
			hot(number(argv[1]));
		while (!strcmp(argv[0], "staying") && !usleep(100000));
		return 0;
	}
	prctl(PR_SET_NAME, "MainThread");
	pthread_create(&thread, NULL, fork_children, NULL);
	for (;;) {
		hot(10);
		usleep(50000);
	}
}
