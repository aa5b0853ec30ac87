// SPDX-License-Identifier: Apache-2.0
#include "report/parallel.h"

#include <sched.h>

#include "base/thread.h"

struct loop {
	size_t next, count;
	void (*work)(size_t index, void *context);
	void *context;
};

size_t parallel_width(void)
{
	cpu_set_t cpus;
	/* The call fails if the host has more CPUs than the set holds. */
	size_t count = sched_getaffinity(0, sizeof(cpus), &cpus) ? CPU_SETSIZE : CPU_COUNT(&cpus);

	return MIN(MAX(count / 2, MIN(count, 2)), PARALLEL_MAX);
}

static void *run_loop(void *argument)
{
	struct loop *loop = argument;
	size_t index;

	while ((index = __atomic_fetch_add(&loop->next, 1, __ATOMIC_RELAXED)) < loop->count)
		loop->work(index, loop->context);
	return NULL;
}

void parallel_for(size_t count, void (*work)(size_t index, void *context), void *context)
{
	struct loop loop = { 0, count, work, context };
	size_t width = count > 1 ? MIN(count, parallel_width()) : 1, started = 0;
	pthread_t threads[PARALLEL_MAX];

	while (started + 1 < width && thread_try_start(&threads[started], "read", run_loop, &loop))
		started++;
	run_loop(&loop);
	while (started)
		pthread_join(threads[--started], NULL);
}
