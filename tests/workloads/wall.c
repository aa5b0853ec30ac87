// SPDX-License-Identifier: Apache-2.0
/*
 * Spends a thread's time in known ways under measured(), and prints it by cause, in milliseconds.
 * The run queue's part is the scheduler's own count. Usage: wall mixed|naps|remap|service|crowd
 */
#include <fcntl.h>
#include <poll.h>
#include <pthread.h>
#include <sched.h>
#include <stdio.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/mman.h>
#include <sys/socket.h>
#include <unistd.h>

#include "spin.h"

#define ROUNDS 6
#define CROWD 1000
#define MAPPED_SIZE ((size_t)64 * 4096)

static pthread_mutex_t held = PTHREAD_MUTEX_INITIALIZER, guard = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static int ends[2], schedstat;
static double asleep, locked, on_socket;

static double wall_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static double queue_ms(void)
{
	char text[100] = "";

	if (pread(schedstat, text, sizeof(text) - 1, 0) <= 0)
		exit(1);
	return number(strchr(text, ' ')) / 1e6;
}

static double blocked_ms(void)
{
	return wall_ms() - cpu_ms() - queue_ms();
}

#define TIMED(sum, statement)          \
	do {                           \
		(sum) -= blocked_ms(); \
		statement;             \
		(sum) += blocked_ms(); \
	} while (0)

static pthread_t start(void *(*run)(void *))
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, NULL);
	return thread;
}

/* Competes for the CPU, holds the lock, and answers late. Its last hold outlasts an interval. */
static void *rival(void *unused)
{
	for (int i = 1; i <= ROUNDS; i++) {
		pthread_mutex_lock(&held);
		pthread_barrier_wait(&barrier);
		spin(400);
		usleep(i < ROUNDS ? 300000 : 3000000);
		pthread_mutex_unlock(&held);
		usleep(300000);
		(void)!write(ends[1], "", 1);
	}
	return unused;
}

static void mixed(void)
{
	char byte;

	start(rival);
	for (int i = 0; i < ROUNDS; i++) {
		pthread_barrier_wait(&barrier);
		spin(400);
		TIMED(locked, pthread_mutex_lock(&held));
		pthread_mutex_unlock(&held);
		TIMED(on_socket, (void)!read(ends[0], &byte, 1));
		TIMED(asleep, for (int nap = 0; nap < 10; nap++) usleep(30000));
	}
}

static void naps(void)
{
	for (double end = wall_ms() + 8000; wall_ms() < end;)
		usleep(2000);
}

static void *remap(void *unused)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;

	for (double end = wall_ms() + 8000; wall_ms() < end;)
		munmap(mmap(NULL, MAPPED_SIZE, PROT_WRITE, flags, -1, 0), MAPPED_SIZE);
	return unused;
}

FRAME void measured(const char *mode)
{
	double wall = wall_ms(), cpu = cpu_ms(), queue = queue_ms();

	if (!strcmp(mode, "mixed")) {
		mixed();
	} else if (!strcmp(mode, "naps")) {
		naps();
	} else {
		start(remap);
		remap(NULL);
	}
	queue = queue_ms() - queue;
	cpu = cpu_ms() - cpu;
	printf("{\"wall\": %f, \"cpu\": %f, \"runqueue\": %f, \"sleep\": %f, \"lock\": %f, \"network\": %f}\n",
	       wall_ms() - wall, cpu, queue, asleep, locked, on_socket);
}

/* Defines a function that never returns from @call. */
/* NOLINTBEGIN(bugprone-macro-parentheses): it defines a function. */
#define WAITS(name, call)              \
	FRAME void *name(void *unused) \
	{                              \
		call;                  \
		NO_TAIL_CALL();        \
		return unused;         \
	}

/* NOLINTEND(bugprone-macro-parentheses) */

#define AWAIT_CONDITION (pthread_mutex_lock(&guard), pthread_cond_wait(&condition, &guard))
#define POLL_SOCKET poll(&(struct pollfd){ ends[0], POLLIN, 0 }, 1, -1)

static int listener(void)
{
	int fd = socket(AF_UNIX, SOCK_STREAM, 0);

	if (bind(fd, &(struct sockaddr){ .sa_family = AF_UNIX }, sizeof(sa_family_t)) ||
	    listen(fd, 1))
		exit(1);
	return fd;
}

/* These wait for work. */
WAITS(pool_thread, AWAIT_CONDITION)
WAITS(queue_pop, AWAIT_CONDITION)
WAITS(queue_thread, queue_pop(NULL))
WAITS(reactor, epoll_wait(epoll_create1(0), &(struct epoll_event){ 0 }, 1, -1))
WAITS(event_loop, POLL_SOCKET)
WAITS(acceptor, (void)!accept(listener(), NULL, NULL))
WAITS(ticker, sleep(1000))
WAITS(napper, for (;;) usleep(30000))

/* These are requests, which use the same calls. */
WAITS(take_lock, pthread_mutex_lock(&held))
WAITS(read_backend, (void)!read(ends[0], &(char){ 0 }, 1))
WAITS(poll_backend, POLL_SOCKET)
WAITS(await_result, AWAIT_CONDITION)
WAITS(result_thread, await_result(NULL))
WAITS(back_off, sleep(1000))
WAITS(retry_thread, back_off(NULL))
WAITS(get_connection, queue_pop(NULL))
WAITS(query_thread, get_connection(NULL))
WAITS(slow_handler, POLL_SOCKET)
WAITS(main_loop, slow_handler(NULL))

int main(int argc, char **argv)
{
	void *(*const threads[])(
		void *) = { pool_thread,  queue_thread, reactor,      event_loop,   acceptor,
			    ticker,	  take_lock,	read_backend, poll_backend, result_thread,
			    retry_thread, query_thread, main_loop };

	schedstat = open("/proc/self/schedstat", O_RDONLY);
	pthread_barrier_init(&barrier, NULL, 2);
	if (argc < 2 || socketpair(AF_UNIX, SOCK_STREAM, 0, ends))
		return 1;
	if (!strcmp(argv[1], "crowd")) {
		for (int i = 0; i < CROWD; i++)
			start(ticker);
		close(creat("ready", 0600));
		start(napper);
		spin(1000000);
	}
	if (strcmp(argv[1], "service") != 0) {
		measured(argv[1]);
		return 0;
	}
	pthread_mutex_lock(&held);
	for (size_t i = 0; i < sizeof(threads) / sizeof(*threads); i++)
		start(threads[i]);
	pthread_join(start(pool_thread), NULL);
	return 0;
}
