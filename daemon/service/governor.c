// SPDX-License-Identifier: Apache-2.0
#include "service/governor.h"

#include <inttypes.h>

/* One costly interval is usually spent on a new program's files, which no lower rate avoids. */
#define OVER_INTERVALS 2
#define UNDER_INTERVALS 4

/* In percent of a budget: the aim of a lower rate, and the usage under which the rate doubles. */
#define AIM 80
#define CPU_ROOM 40
#define MEMORY_ROOM 70

struct governor governor_new(const struct config *config, struct resource_usage usage)
{
	return (struct governor){ .frequency = config->frequency, .last = usage };
}

static uint64_t percent_of(uint64_t used, uint64_t budget)
{
	return budget ? used * 100 / budget : 0;
}

uint64_t governor_review(struct governor *governor, const struct config *config,
			 struct resource_usage usage, struct error *reason)
{
	uint64_t microcores = (usage.cpu_ns - governor->last.cpu_ns) * 1000 /
			      MAX((usage.at - governor->last.at) / 1000, 1);
	uint64_t cpu = percent_of(microcores, 1000 * config->cpu_budget);
	uint64_t memory = percent_of(usage.memory, config->memory_budget);

	governor->last = usage;
	governor->over = MAX(cpu, memory) > 100 ? governor->over + 1 : 0;
	governor->under = cpu < CPU_ROOM && memory < MEMORY_ROOM ? governor->under + 1 : 0;
	if (governor->under == UNDER_INTERVALS) {
		governor->under = 0;
		fail(reason, "it is well within its budgets");
		return MIN(2 * governor->frequency, config->frequency);
	}
	if (governor->over < OVER_INTERVALS)
		return governor->frequency;
	governor->over = 0;
	if (cpu > 100) {
		fail(reason, "it took %.1f millicores, and cpu_budget is %" PRIu64,
		     (double)microcores / 1000, config->cpu_budget);
		return MAX(governor->frequency * AIM / cpu, 1);
	}
	/* Memory is not proportional to the rate, so the best rate cannot be computed. */
	fail(reason, "it took %" PRIu64 " KiB, and memory_budget is %" PRIu64 " KiB",
	     usage.memory / KIB, config->memory_budget / KIB);
	return MAX(governor->frequency / 2, 1);
}
