// SPDX-License-Identifier: Apache-2.0
/* The names that perf gives to the kernel's generic counters. */
#include <linux/perf_event.h>
#include <stdio.h>

#include "model/event_spec.h"

#define HARDWARE(name) PERF_TYPE_HARDWARE, PERF_COUNT_HW_##name
#define SOFTWARE(name) PERF_TYPE_SOFTWARE, PERF_COUNT_SW_##name

static const struct counter_name plain[] = {
	{ "cycles", "cpu-cycles", HARDWARE(CPU_CYCLES) },
	{ "instructions", NULL, HARDWARE(INSTRUCTIONS) },
	{ "cache-references", NULL, HARDWARE(CACHE_REFERENCES) },
	{ "cache-misses", NULL, HARDWARE(CACHE_MISSES) },
	{ "branches", "branch-instructions", HARDWARE(BRANCH_INSTRUCTIONS) },
	{ "branch-misses", NULL, HARDWARE(BRANCH_MISSES) },
	{ "bus-cycles", NULL, HARDWARE(BUS_CYCLES) },
	{ "stalled-cycles-frontend", "idle-cycles-frontend", HARDWARE(STALLED_CYCLES_FRONTEND) },
	{ "stalled-cycles-backend", "idle-cycles-backend", HARDWARE(STALLED_CYCLES_BACKEND) },
	{ "ref-cycles", NULL, HARDWARE(REF_CPU_CYCLES) },
	{ "cpu-clock", "task-clock", SOFTWARE(CPU_CLOCK) },
	{ "page-faults", "faults", SOFTWARE(PAGE_FAULTS) },
	{ "minor-faults", NULL, SOFTWARE(PAGE_FAULTS_MIN) },
	{ "major-faults", NULL, SOFTWARE(PAGE_FAULTS_MAJ) },
	{ "context-switches", "cs", SOFTWARE(CONTEXT_SWITCHES) },
	{ "cpu-migrations", "migrations", SOFTWARE(CPU_MIGRATIONS) },
	{ "alignment-faults", NULL, SOFTWARE(ALIGNMENT_FAULTS) },
	{ "emulation-faults", NULL, SOFTWARE(EMULATION_FAULTS) },
};

/* In the order of the kernel's numbers. Each operation has its accesses and its misses. */
static const char *const caches[] = { "L1-dcache", "L1-icache", "LLC", "dTLB",
				      "iTLB",	   "branch",	"node" };
static const char *const operations[][2] = { { "loads", "load-misses" },
					     { "stores", "store-misses" },
					     { "prefetches", "prefetch-misses" } };

bool counter_name_at(size_t index, struct counter_name *counter)
{
	size_t rest = index - ARRAY_SIZE(plain), result = rest % 2;
	size_t operation = rest / 2 % ARRAY_SIZE(operations);
	size_t cache = rest / 2 / ARRAY_SIZE(operations);

	if (index < ARRAY_SIZE(plain)) {
		*counter = plain[index];
		return true;
	}
	if (cache >= ARRAY_SIZE(caches))
		return false;
	*counter = (struct counter_name){ .perf_type = PERF_TYPE_HW_CACHE,
					  .config = cache | operation << 8 | result << 16 };
	snprintf(counter->name, sizeof(counter->name), "%s-%s", caches[cache],
		 operations[operation][result]);
	return true;
}
