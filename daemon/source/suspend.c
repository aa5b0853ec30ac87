// SPDX-License-Identifier: Apache-2.0
#include "source/suspend.h"

#include <fcntl.h>
#include <limits.h>
#include <stdlib.h>
#include <sys/timerfd.h>
#include <unistd.h>

#ifndef TFD_TIMER_CANCEL_ON_SET
#define TFD_TIMER_CANCEL_ON_SET (1 << 1) /* glibc has it from 2.26 */
#endif

#define SUSPEND_POLL_NS (100 * NS_PER_MS)

/*
 * Only CLOCK_BOOTTIME runs during a suspend. Time passes between two readings, so one order gives
 * a lower bound on the time asleep, and the other an upper bound.
 */
static int64_t slept_at_least(void)
{
	uint64_t boot = clock_ns(CLOCK_BOOTTIME);

	return (int64_t)(boot - now_ns());
}

static int64_t slept_at_most(void)
{
	uint64_t awake = now_ns();

	return (int64_t)(clock_ns(CLOCK_BOOTTIME) - awake);
}

/* An aborted suspend moves no clock, but from Linux 5.4 sysfs counts it. */
static uint64_t count_attempts(const struct suspend_watch *watch)
{
	uint64_t attempts = 0;

	for (size_t i = 0; i < ARRAY_SIZE(watch->count_fds); i++) {
		char text[32] = "";

		if (watch->count_fds[i] >= 0 &&
		    pread(watch->count_fds[i], text, sizeof(text) - 1, 0) > 0)
			attempts += strtoull(text, NULL, 10);
	}
	return attempts;
}

void suspend_watch_open(struct suspend_watch *watch)
{
	const struct itimerspec never = { .it_value.tv_sec = LONG_MAX };

	*watch = (struct suspend_watch){
		.timer_fd = timerfd_create(CLOCK_REALTIME, TFD_CLOEXEC | TFD_NONBLOCK),
		.count_fds = { open("/sys/power/suspend_stats/success", O_RDONLY | O_CLOEXEC),
			       open("/sys/power/suspend_stats/fail", O_RDONLY | O_CLOEXEC) },
		.slept_ns = slept_at_most(),
	};
	watch->attempts = count_attempts(watch);
	timerfd_settime(watch->timer_fd, TFD_TIMER_ABSTIME | TFD_TIMER_CANCEL_ON_SET, &never, NULL);
}

void suspend_watch_close(struct suspend_watch *watch)
{
	close_fd(&watch->timer_fd);
	for (size_t i = 0; i < ARRAY_SIZE(watch->count_fds); i++)
		close_fd(&watch->count_fds[i]);
}

bool suspend_watch_check(struct suspend_watch *watch)
{
	bool slept = slept_at_least() > watch->slept_ns;
	uint64_t former = watch->attempts, now = now_ns(), expiries;

	if (!slept && now - watch->counted_at < SUSPEND_POLL_NS)
		return false;
	/* A read resets the timer's readiness. It stays armed. */
	(void)!read(watch->timer_fd, &expiries, sizeof(expiries));
	if (slept)
		watch->slept_ns = slept_at_most();
	watch->attempts = count_attempts(watch);
	watch->counted_at = now;
	return slept || watch->attempts != former;
}
