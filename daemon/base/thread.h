/* SPDX-License-Identifier: Apache-2.0 */
/* Threads, and monitors: a mutex with one condition. Deadlines are by now_ns(). Any thread. */
#pragma once

#include <pthread.h>

#include "base/util.h"

#define NEVER UINT64_MAX

struct monitor {
	pthread_mutex_t mutex;
	pthread_cond_t changed;
};

void monitor_init(struct monitor *monitor);

static inline void monitor_enter(struct monitor *monitor)
{
	pthread_mutex_lock(&monitor->mutex);
}

static inline void monitor_leave(struct monitor *monitor)
{
	pthread_mutex_unlock(&monitor->mutex);
}

/* Wakes every waiter, and unlocks. */
static inline void monitor_publish(struct monitor *monitor)
{
	pthread_cond_broadcast(&monitor->changed);
	monitor_leave(monitor);
}

/* Returns false once @deadline has passed. */
bool monitor_wait(struct monitor *monitor, uint64_t deadline);

/* Returns false, with a rate-limited warning, if the thread cannot be created. */
bool thread_try_start(pthread_t *thread, const char *name, void *(*main)(void *), void *argument);

/* For a thread that the process cannot do without. Exits the process on failure. */
pthread_t thread_start(const char *name, void *(*main)(void *), void *argument);

/* Returns false if the thread is still running at @deadline. */
bool thread_join(pthread_t thread, uint64_t deadline);
