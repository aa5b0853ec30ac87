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

/* A counter's rate is measured over about the last second or two of a thread's CPU time. */
#define RATE_PRIOR_NS (50 * NS_PER_MS)
#define RATE_WINDOW_NS (2 * NS_PER_SEC)

struct clock {
	uint32_t divisor;
	uint64_t cgroup, drops, runtime;
	uint64_t charged; /* sum of weights, on @runtime's scale; 0 until @runtime has advanced */
	uint64_t counted_ns,
		ran_ns; /* the recent weights of a counter's ticks, and their run time */
	double scale;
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

/*
 * A tick of cycles weighs one period, but a CPU's speed varies. correct_weight() alone would give
 * all of the difference to the samples that follow the scheduler's ticks, and none to code that
 * runs with interrupts off. So every weight is first scaled by the thread's recent error.
 */
static uint64_t scale_weight(struct clock *clock, const struct sample *sample, uint64_t period_ns)
{
	uint64_t ran = sample->runtime - clock->runtime, weight = sample->weight;

	if (ran > MAX(CREDIBLE_NS, CREDIBLE_PERIODS * period_ns))
		return weight;
	clock->counted_ns += weight;
	clock->ran_ns += ran;
	/* The run time may be a second behind, on a tickless CPU. */
	if (ran)
		clock->scale = (double)clock->ran_ns / (double)clock->counted_ns;
	if (ran && clock->counted_ns > MAX(RATE_WINDOW_NS, CREDIBLE_PERIODS * period_ns)) {
		clock->counted_ns /= 2;
		clock->ran_ns /= 2;
	}
	return (uint64_t)((double)weight * clock->scale) ?: 1;
}

uint64_t clocks_stall(const struct sample *sample, uint64_t period_ns)
{
	uint64_t divisor = MAX(sample->divisor, 1);

	if (sample->weight / divisor <= MAX(STALL_NS, STALL_PERIODS * period_ns))
		return 0;
	return sample->weight - period_ns * divisor;
}

uint64_t clocks_weigh(struct threads *clocks, const struct event *event, uint64_t period_ns,
		      bool by_cycles)
{
	const struct sample *sample = &event->sample;
	uint64_t weight = sample->weight;
	struct clock *clock;

	if (!event->tid || !sample->runtime) {
		threads_forget(clocks, event->tid);
		return weight;
	}
	clock = threads_find_or_add(clocks, event->tid, sizeof(*clock));
	if (!continues(clock, sample)) {
		*clock = (struct clock){ sample->divisor,
					 sample->cgroup,
					 sample->drops,
					 sample->runtime,
					 0,
					 RATE_PRIOR_NS,
					 RATE_PRIOR_NS,
					 1 };
		return weight;
	}
	period_ns *= MAX(sample->divisor, 1);
	if (by_cycles)
		weight = scale_weight(clock, sample, period_ns);
	if (sample->runtime != clock->runtime) {
		clock->runtime = sample->runtime;
		return correct_weight(clock, weight, period_ns);
	}
	/* The run time has not been updated, which on a tickless CPU can take a second. */
	if (clock->charged)
		clock->charged += weight;
	return weight;
}
