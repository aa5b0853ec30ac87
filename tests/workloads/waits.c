// SPDX-License-Identifier: Apache-2.0
/* Waits in known places, and prints each one's wall and CPU time. Usage: waits MODE [ARGUMENT] */
#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/resource.h>
#include <sys/socket.h>
#include <unistd.h>

#include "spin.h"

#define PAGE 4096
#define PAGES 2048

static pthread_mutex_t first = PTHREAD_MUTEX_INITIALIZER, second = PTHREAD_MUTEX_INITIALIZER;
static pthread_cond_t condition = PTHREAD_COND_INITIALIZER;
static pthread_barrier_t barrier;
static double wall, cpu;
static long switches;
static int ends[2], back[2];

static double wall_ms(void)
{
	struct timespec now;

	clock_gettime(CLOCK_MONOTONIC, &now);
	return (double)now.tv_sec * 1e3 + (double)now.tv_nsec / 1e6;
}

static long switches_so_far(void)
{
	struct rusage usage;

	getrusage(RUSAGE_THREAD, &usage);
	return usage.ru_nvcsw;
}

/* Reading a CPU clock is when a thread is likeliest to be throttled, so wall time is outermost. */
#define TIMED(statement)                            \
	do {                                        \
		wall -= wall_ms(), cpu -= cpu_ms(); \
		switches -= switches_so_far();      \
		statement;                          \
		switches += switches_so_far();      \
		cpu += cpu_ms(), wall += wall_ms(); \
	} while (0)

static void report(const char *name, long count)
{
	printf("{\"name\": \"%s\", \"wall\": %f, \"cpu\": %f, \"count\": %ld}\n", name, wall, cpu,
	       count);
	wall = cpu = 0;
	switches = 0;
}

struct plan {
	int count, us;
};

static pthread_t start(void *(*run)(void *), void *argument)
{
	pthread_t thread;

	pthread_create(&thread, NULL, run, argument);
	return thread;
}

static void *hold(void *argument)
{
	const struct plan *plan = argument;

	for (int i = 0; i < plan->count; i++) {
		pthread_mutex_lock(&first);
		pthread_barrier_wait(&barrier);
		usleep(plan->us);
		pthread_mutex_unlock(&first);
		pthread_barrier_wait(&barrier);
	}
	return NULL;
}

#define SLEEPS(name)                                 \
	FRAME void name(struct plan plan)            \
	{                                            \
		for (int i = 0; i < plan.count; i++) \
			TIMED(usleep(plan.us));      \
		report(#name, switches);             \
	}

#define LOCKS(name)                                \
	FRAME void name(void)                      \
	{                                          \
		TIMED(pthread_mutex_lock(&first)); \
		pthread_mutex_unlock(&first);      \
	}

SLEEPS(short_sleeps)
SLEEPS(long_sleeps)
LOCKS(short_locks)
LOCKS(long_locks)

static void contend(void (*lock)(void), const char *name, struct plan plan)
{
	pthread_t holder = start(hold, &plan);

	for (int i = 0; i < plan.count; i++) {
		pthread_barrier_wait(&barrier);
		lock();
		pthread_barrier_wait(&barrier);
	}
	pthread_join(holder, NULL);
	report(name, switches);
}

FRAME void idle_on_condition(void)
{
	struct timespec until;

	clock_gettime(CLOCK_REALTIME, &until);
	until.tv_sec++;
	pthread_mutex_lock(&second);
	TIMED(pthread_cond_timedwait(&condition, &second, &until));
	pthread_mutex_unlock(&second);
	report("idle_on_condition", 1);
}

static void *answer_late(void *unused)
{
	usleep(700000);
	(void)!write(ends[1], "", 1);
	return unused;
}

FRAME void await_socket(void)
{
	char byte;

	socketpair(AF_UNIX, SOCK_STREAM, 0, ends);
	start(answer_late, NULL);
	TIMED((void)!read(ends[0], &byte, 1));
	report("await_socket", 1);
}

FRAME void read_disk(int count)
{
	static char block[PAGE] __attribute__((aligned(PAGE)));
	int fd = open("/dev/nullb0", O_RDONLY | O_DIRECT);

	for (int i = 0; i < count && fd >= 0; i++)
		TIMED((void)!read(fd, block, PAGE));
	report("read_disk", count);
}

FRAME void throttled(double ms)
{
	TIMED(spin(ms));
}

FRAME void work_and_sleep(int scale)
{
	for (int i = 0; i < 60; i++)
		TIMED(spin(20 * scale); usleep(30000 * scale));
}

static void take_both(pthread_mutex_t *mine, pthread_mutex_t *theirs)
{
	pthread_mutex_lock(mine);
	pthread_barrier_wait(&barrier);
	pthread_mutex_lock(theirs);
}

FRAME void *wants_second(void *unused)
{
	take_both(&first, &second);
	NO_TAIL_CALL();
	return unused;
}

FRAME void *wants_first(void *unused)
{
	take_both(&second, &first);
	NO_TAIL_CALL();
	return unused;
}

FRAME void *parked(void *unused)
{
	pause();
	NO_TAIL_CALL();
	return unused;
}

FRAME void *pong(void *unused)
{
	char byte;

	while (read(ends[0], &byte, 1) == 1 && write(back[1], &byte, 1) == 1)
		;
	return unused;
}

FRAME long ping(double ms)
{
	double end = wall_ms() + ms;
	long count = 0;
	char byte = 0;

	while ((count % 64 || wall_ms() < end) && write(ends[1], &byte, 1) == 1 &&
	       read(back[0], &byte, 1) == 1)
		count++;
	return count;
}

FRAME long touch_pages(double ms)
{
	char *memory =
		mmap(NULL, (size_t)PAGES * PAGE, PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
	struct rusage before, after;

	madvise(memory, (size_t)PAGES * PAGE, MADV_NOHUGEPAGE);
	getrusage(RUSAGE_THREAD, &before);
	for (double end = wall_ms() + ms; wall_ms() < end;) {
		for (size_t page = 0; page < PAGES; page++)
			memory[page * PAGE] = 1;
		madvise(memory, (size_t)PAGES * PAGE, MADV_DONTNEED);
	}
	getrusage(RUSAGE_THREAD, &after);
	return after.ru_minflt - before.ru_minflt;
}

FRAME long allocate(double ms)
{
	long count = 0;

	for (double end = wall_ms() + ms; count % 256 || wall_ms() < end; count++) {
		void *volatile block = malloc(64);

		free(block);
	}
	return count;
}

FRAME void *remap(void *unused)
{
	const int flags = MAP_PRIVATE | MAP_ANONYMOUS | MAP_POPULATE;

	for (double end = wall_ms() + 1500; wall_ms() < end;)
		munmap(mmap(NULL, (size_t)64 * PAGE, PROT_WRITE, flags, -1, 0), (size_t)64 * PAGE);
	return unused;
}

static void wait_in_many_ways(int scale)
{
	short_sleeps((struct plan){ 400, 5000 * scale });
	long_sleeps((struct plan){ 2, 600000 });
	contend(short_locks, "short_locks", (struct plan){ 300, 6000 * scale });
	contend(long_locks, "long_locks", (struct plan){ 2, 600000 });
	idle_on_condition();
	await_socket();
}

int main(int argc, char **argv)
{
	double amount = argc > 2 ? number(argv[2]) : 0;
	long count = 0;

	pthread_barrier_init(&barrier, NULL, 2);
	if (!strcmp(argv[1], "many")) {
		wait_in_many_ways((int)amount);
	} else if (!strcmp(argv[1], "disk")) {
		read_disk((int)amount);
	} else if (!strcmp(argv[1], "throttled")) {
		throttled(amount);
		report("throttled", 0);
	} else if (!strcmp(argv[1], "mixed")) {
		work_and_sleep((int)amount);
		report("work_and_sleep", 0);
	} else if (!strcmp(argv[1], "deadlock")) {
		while (count++ < (long)amount)
			start(parked, NULL);
		start(wants_first, NULL);
		pthread_join(start(wants_second, NULL), NULL);
	} else if (!strcmp(argv[1], "pingpong") && !pipe(ends) && !pipe(back)) {
		start(pong, NULL);
		TIMED(count = ping(amount));
		report("ping", count);
	} else if (!strcmp(argv[1], "faults")) {
		TIMED(count = touch_pages(amount));
		report("touch_pages", count);
	} else if (!strcmp(argv[1], "mallocs")) {
		TIMED(count = allocate(amount));
		report("allocate", count);
	} else if (!strcmp(argv[1], "remap")) {
		start(remap, NULL);
		remap(NULL);
	}
	return 0;
}
