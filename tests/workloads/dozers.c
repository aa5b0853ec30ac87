// SPDX-License-Identifier: Apache-2.0
/*
 * Has threads fall asleep, one after another, while a session starts. It prints how many did so
 * during a start, how many the module then failed to list as waiting, and how many it charged with
 * time in which they were awake.
 *
 * Another session stays open. Without it, turning the tracepoints on interrupts every CPU, which
 * hides a thread that is halfway through a switch.
 */
#include <errno.h>
#include <pthread.h>
#include <sched.h>
#include <stdatomic.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/mman.h>
#include <unistd.h>

#include "source/control.h"
#include "source/event_types.h"

#define THREADS 100
#define ROUNDS 8
#define RING_SIZE (2 * MIB)

struct dozer {
	pthread_t thread;
	_Atomic uint64_t bedtime, last_awake;
	uint32_t tid;
	bool listed, overcharged;
};

static pthread_barrier_t morning;
static atomic_int awake;

static void must(bool worked)
{
	if (!worked)
		exit(EXIT_FAILURE);
}

static void move_to(int cpu)
{
	cpu_set_t set = { 0 };

	CPU_SET(cpu, &set);
	must(!sched_setaffinity(0, sizeof(set), &set));
}

static void *doze(void *argument)
{
	struct dozer *dozer = argument;

	dozer->tid = gettid();
	move_to(1);
	awake++;
	while (!dozer->bedtime || now_ns() < dozer->bedtime)
		sched_yield();
	dozer->last_awake = now_ns();
	awake--;
	pthread_barrier_wait(&morning);
	return NULL;
}

static void configure(struct control *control)
{
	const struct control_setting settings[] = {
		{ PYROPROF_A_PERIOD_NS, NS_PER_SEC },
		{ PYROPROF_A_RING_SIZE, RING_SIZE },
		{ PYROPROF_A_WATERMARK, 1 },
		{ PYROPROF_A_STACK_SIZE, KIB },
		{ PYROPROF_A_BLIND_STACK_SIZE, KIB },
		{ PYROPROF_A_TYPES, PYROPROF_TYPE(PYROPROF_RECORD_BLOCK) },
	};
	struct error error;

	must(!control_open(control, &error));
	must(!control_send(control, PYROPROF_CMD_CONFIGURE, settings, ARRAY_SIZE(settings)));
}

/* The sleeping threads are listed in this CPU's ring, which is too large to wrap. */
static int count_unlisted(struct control *control, struct dozer *dozers)
{
	const struct control_setting time = { PYROPROF_A_TIME, now_ns() };
	size_t size = getpagesize() + RING_SIZE;
	struct pyroprof_ring_header *ring;
	int unlisted = 0;

	while (control_send(control, PYROPROF_CMD_LIST_WAITS, &time, 1) == -EAGAIN)
		;
	ring = mmap(NULL, size, PROT_READ | PROT_WRITE, MAP_SHARED, control->device, 0);
	must(ring != MAP_FAILED);
	for (uint64_t at = 0; at < __atomic_load_n(&ring->head, __ATOMIC_ACQUIRE);) {
		const struct pyroprof_sample *sample = (void *)((char *)ring + getpagesize() + at);

		for (int i = 0; i < THREADS && sample->record.type == PYROPROF_RECORD_BLOCK; i++) {
			if (sample->tid != dozers[i].tid || !(sample->flags & PYROPROF_SAMPLE_OPEN))
				continue;
			dozers[i].listed = true;
			dozers[i].overcharged |=
				sample->time - sample->weight < dozers[i].last_awake;
		}
		at += sample->record.size;
	}
	munmap(ring, size);
	for (int i = 0; i < THREADS; i++)
		unlisted += !dozers[i].listed;
	return unlisted;
}

/* The threads fall asleep over @span, which is then set to the time that this start took. */
static void try_start(uint64_t *span, int *during, int *missed, int *overcharged)
{
	struct dozer dozers[THREADS] = { 0 };
	struct control control = { 0 };
	int unlisted = THREADS;
	uint64_t begin;

	configure(&control);
	for (int i = 0; i < THREADS; i++)
		must(!pthread_create(&dozers[i].thread, NULL, doze, &dozers[i]));
	while (awake < THREADS)
		usleep(1000);
	begin = now_ns();
	for (int i = 0; i < THREADS; i++)
		dozers[i].bedtime = begin + *span * i / THREADS;
	must(!control_send(&control, PYROPROF_CMD_START, NULL, 0));
	*span = now_ns() - begin;
	*during += THREADS - awake;
	for (int tries = 0; tries < 10 && unlisted; tries += !awake) {
		usleep(100000);
		unlisted = count_unlisted(&control, dozers);
	}
	*missed += unlisted;
	pthread_barrier_wait(&morning);
	for (int i = 0; i < THREADS; i++) {
		pthread_join(dozers[i].thread, NULL);
		*overcharged += dozers[i].overcharged;
	}
	control_close(&control);
}

int main(void)
{
	uint64_t span = 10 * NS_PER_MS;
	int during = 0, missed = 0, overcharged = 0;
	struct control other = { 0 };

	move_to(0);
	configure(&other);
	must(!control_send(&other, PYROPROF_CMD_START, NULL, 0));
	pthread_barrier_init(&morning, NULL, THREADS + 1);
	for (int round = 0; round < ROUNDS; round++)
		try_start(&span, &during, &missed, &overcharged);
	printf("%d %d %d\n", during, missed, overcharged);
	return 0;
}
