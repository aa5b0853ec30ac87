// SPDX-License-Identifier: Apache-2.0
#include "process/clocks.h"

#include <stdlib.h>

/* The scheduler accounts at its own ticks, which are at most this far apart. */
#define SLACK_NS ((int64_t)(10 * NS_PER_MS))

/* A larger gap between run time and charged time means that the thread was not being sampled. */
#define CREDIBLE_NS (500 * NS_PER_MS)
#define CREDIBLE_PERIODS 32

/* A tick that is later than both of these was delayed by a stall, and not by the target. */
#define STALL_NS (100 * NS_PER_MS)
#define STALL_PERIODS 8

#define LEAST_SHARE 8 /* a correction leaves a sample at least 1/8 of its weight */

struct clock {
	uint32_t divisor;
	uint64_t cgroup, drops, runtime;
	uint64_t charged; /* sum of weights, on @runtime's scale; 0 until @runtime has advanced */
};

/* A drop restarts the clock, as [lost] has that time. So does a new cgroup or divisor. */
static bool continues(const struct clock *clock, const struct sample *sample)
{
	return clock->runtime && sample->runtime >= clock->runtime &&
	       clock->drops == sample->drops && clock->cgroup == sample->cgroup &&
	       clock->divisor == sample->divisor;
}

static uint64_t correct_weight(struct clock *clock, uint64_t weight, uint64_t period_ns)
{
	int64_t owed = (int64_t)(clock->runtime - clock->charged - weight);
	int64_t excess = owed - MAX(MIN(owed, SLACK_NS), -SLACK_NS);

	if (!clock->charged ||
	    (uint64_t)llabs(owed) > MAX(CREDIBLE_NS, CREDIBLE_PERIODS * period_ns)) {
		clock->charged = clock->runtime;
		return weight;
	}
	weight = MAX((int64_t)weight + excess, (int64_t)(weight / LEAST_SHARE) + 1);
	clock->charged += weight;
	return weight;
}

uint64_t clocks_stall(const struct sample *sample, uint64_t period_ns)
{
	uint64_t divisor = MAX(sample->divisor, 1);

	if (sample->weight / divisor <= MAX(STALL_NS, STALL_PERIODS * period_ns))
		return 0;
	return sample->weight - period_ns * divisor;
}

uint64_t clocks_weigh(struct threads *clocks, const struct event *event, uint64_t period_ns)
{
	const struct sample *sample = &event->sample;
	struct clock *clock;

	if (!event->tid || !sample->runtime) {
		threads_forget(clocks, event->tid);
		return sample->weight;
	}
	clock = threads_find_or_add(clocks, event->tid, sizeof(*clock));
	if (!continues(clock, sample)) {
		*clock = (struct clock){ sample->divisor, sample->cgroup, sample->drops,
					 sample->runtime, 0 };
	} else if (sample->runtime != clock->runtime) {
		clock->runtime = sample->runtime;
		return correct_weight(clock, sample->weight, period_ns * MAX(sample->divisor, 1));
	} else if (clock->charged) {
		/* The run time has not been updated, which on a tickless CPU can take a second. */
		clock->charged += sample->weight;
	}
	return sample->weight;
}
