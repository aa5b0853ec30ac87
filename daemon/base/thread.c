// SPDX-License-Identifier: Apache-2.0
#include "base/thread.h"

#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#include "base/log.h"

#define LOG_GAP_NS (300 * NS_PER_SEC)

void monitor_init(struct monitor *monitor)
{
	pthread_condattr_t attributes;

	pthread_mutex_init(&monitor->mutex, NULL);
	pthread_condattr_init(&attributes);
	pthread_condattr_setclock(&attributes, CLOCK_MONOTONIC);
	pthread_cond_init(&monitor->changed, &attributes);
	pthread_condattr_destroy(&attributes);
}

bool monitor_wait(struct monitor *monitor, uint64_t deadline)
{
	struct timespec until = { (time_t)(deadline / NS_PER_SEC), (long)(deadline % NS_PER_SEC) };

	if (deadline == NEVER)
		return !pthread_cond_wait(&monitor->changed, &monitor->mutex);
	return !pthread_cond_timedwait(&monitor->changed, &monitor->mutex, &until);
}

bool thread_try_start(pthread_t *thread, const char *name, void *(*main)(void *), void *argument)
{
	static uint64_t quiet_until;
	int result = pthread_create(thread, NULL, main, argument);

	if (!result) {
		pthread_setname_np(*thread, name);
	} else if (now_ns() > __atomic_load_n(&quiet_until, __ATOMIC_RELAXED)) {
		__atomic_store_n(&quiet_until, now_ns() + LOG_GAP_NS, __ATOMIC_RELAXED);
		log_warning("cannot start a %s thread: %s (raise the limit on tasks or memory)",
			    name, strerror(result));
	}
	return !result;
}

pthread_t thread_start(const char *name, void *(*main)(void *), void *argument)
{
	pthread_t thread;

	if (!thread_try_start(&thread, name, main, argument)) {
		log_error("cannot go on without the %s thread", name);
		_exit(EXIT_FAILURE);
	}
	return thread;
}

/* This polls, because pthread_timedjoin_np() goes by the wall clock, which may step. */
bool thread_join(pthread_t thread, uint64_t deadline)
{
	while (pthread_tryjoin_np(thread, NULL)) {
		if (now_ns() >= deadline)
			return false;
		usleep(5000);
	}
	return true;
}
