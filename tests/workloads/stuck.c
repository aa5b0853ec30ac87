// SPDX-License-Identifier: Apache-2.0
/*
 * stuck FILE busy|idle|exec: at each SIGUSR1, writes to a mapping of FILE and then changes that
 * mapping. If FILE's file system is frozen, nobody gets the mmap lock until the thaw.
 *
 * With `busy`, the main thread works in main > hot_stuck all along, for a quarter of the time. With
 * `exec`, a child shares the memory, and gets stuck in execve() while it holds its exec lock.
 * It prints a line when it is ready.
 */
#include <fcntl.h>
#include <pthread.h>
#include <sched.h>
#include <semaphore.h>
#include <signal.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>

#include "spin.h"

#define SETTLE_US 300000

static volatile char *page;
static sem_t writing, protecting;
static sigset_t trigger;
static char child_stack[1 << 16] __attribute__((aligned(16)));

SPINNER(hot_stuck)

static void *write_page(void *unused)
{
	for (int number; !sigwait(&trigger, &number);) {
		sem_post(&writing);
		++*page;
	}
	return unused;
}

/*
 * The hung page fault holds the mmap lock for reading, or holds the mapping's own lock. mprotect()
 * then waits for that lock, and blocks every later reader.
 */
static void *protect_page(void *unused)
{
	while (!sem_wait(&writing)) {
		usleep(SETTLE_US);
		sem_post(&protecting);
		mprotect((void *)page, 1, PROT_READ | PROT_WRITE | PROT_EXEC);
		mprotect((void *)page, 1, PROT_READ | PROT_WRITE);
	}
	return unused;
}

/* The first execv() only pages in its code, since a fault would hang before exec takes its lock. */
static int exec_later(void *unused)
{
	char *argv[] = { "true", NULL };

	(void)unused;
	execv("", argv);
	sem_wait(&protecting);
	usleep(SETTLE_US);
	return execv("/bin/true", argv);
}

int main(int argc, char **argv)
{
	int file = argc > 2 ? open(argv[1], O_RDWR) : -1;
	pthread_t thread;

	page = mmap(NULL, 1, PROT_READ | PROT_WRITE, MAP_SHARED, file, 0);
	if (page == MAP_FAILED)
		return EXIT_FAILURE;
	sem_init(&writing, 0, 0);
	sem_init(&protecting, 1, 0);
	sigemptyset(&trigger);
	sigaddset(&trigger, SIGUSR1);
	sigprocmask(SIG_BLOCK, &trigger, NULL);
	pthread_create(&thread, NULL, write_page, NULL);
	pthread_create(&thread, NULL, protect_page, NULL);
	if (!strcmp(argv[2], "exec"))
		clone(exec_later, child_stack + sizeof(child_stack), CLONE_VM | SIGCHLD, NULL);
	hot_stuck(1);
	usleep(1);
	puts("ready");
	fflush(stdout);
	while (!strcmp(argv[2], "busy")) {
		hot_stuck(10);
		usleep(30000);
	}
	pause();
	return EXIT_SUCCESS;
}
