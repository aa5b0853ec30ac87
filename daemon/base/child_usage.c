// SPDX-License-Identifier: Apache-2.0
#include "base/child_usage.h"

#include <pthread.h>
#include <sys/resource.h>
#include <sys/wait.h>

#include "base/procfs.h"

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER; /* guards the rest */
static pid_list living;
static uint64_t ended_ns, sandbox_peak;

void child_usage_add(pid_t child)
{
	pthread_mutex_lock(&lock);
	vec_push(&living, child);
	pthread_mutex_unlock(&lock);
}

static uint64_t timeval_ns(struct timeval time)
{
	return time.tv_sec * NS_PER_SEC + time.tv_usec * (NS_PER_MS / 1000);
}

bool child_usage_reap(pid_t child)
{
	struct rusage usage;
	pid_t reaped;

	pthread_mutex_lock(&lock);
	reaped = wait4(child, NULL, WNOHANG, &usage);
	if (reaped > 0)
		ended_ns += timeval_ns(usage.ru_utime) + timeval_ns(usage.ru_stime);
	for (size_t i = living.len; reaped && i--;) {
		if (living.at[i] == child)
			vec_remove(&living, i);
	}
	pthread_mutex_unlock(&lock);
	return reaped;
}

void child_usage_note_sandbox(uint64_t peak)
{
	pthread_mutex_lock(&lock);
	sandbox_peak = MAX(sandbox_peak, peak);
	pthread_mutex_unlock(&lock);
}

/* A process is read before its children, so that one that it reaps meanwhile never counts twice. */
struct child_usage child_usage_take(void)
{
	struct child_usage usage = { 0 };
	pid_list family = { 0 };

	pthread_mutex_lock(&lock);
	usage.cpu_ns = ended_ns;
	usage.sandbox_peak = sandbox_peak;
	sandbox_peak = 0;
	vec_for_each(child, &living)
		vec_push(&family, *child);
	for (size_t i = 0; i < family.len; i++) {
		usage.cpu_ns += procfs_cpu_ns(family.at[i]);
		usage.memory += procfs_anonymous_memory(family.at[i]);
		procfs_children(family.at[i], &family);
	}
	pthread_mutex_unlock(&lock);
	vec_free(&family);
	return usage;
}
