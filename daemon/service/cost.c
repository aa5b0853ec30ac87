// SPDX-License-Identifier: Apache-2.0
#include "service/cost.h"

#include <pthread.h>
#include <unistd.h>

#include "base/child_usage.h"
#include "base/procfs.h"
#include "source/kernel_cost.h"

static const char *const part_names[COST_PARTS] = { "kernel", "daemon", "helpers" };

static void raise_to(uint64_t *highest, uint64_t value)
{
	*highest = MAX(*highest, value);
}

static uint64_t sum(const uint64_t parts[COST_PARTS])
{
	return parts[COST_KERNEL] + parts[COST_DAEMON] + parts[COST_HELPERS];
}

static void update(struct cost *cost)
{
	const struct kernel_cost kernel = kernel_cost_now();
	const struct child_usage children = child_usage_take();

	cost->at = now_ns();
	cost->kernel_timed = kernel.timed;
	cost->estimated_ns = kernel.estimated_ns;
	cost->longest_ns = kernel.longest_ns;
	cost->cpu_ns[COST_KERNEL] = kernel.cpu_ns;
	cost->cpu_ns[COST_DAEMON] = clock_ns(CLOCK_PROCESS_CPUTIME_ID);
	/* A sandbox's time is rounded down as its helper reaps it, and a counter must never fall.
	 */
	raise_to(&cost->cpu_ns[COST_HELPERS], children.cpu_ns);

	cost->memory[COST_KERNEL] = kernel.memory;
	cost->memory[COST_DAEMON] = procfs_anonymous_memory(getpid());
	cost->memory[COST_HELPERS] = children.memory;
	cost->peak_memory[COST_KERNEL] = kernel.peak_memory;
	raise_to(&cost->peak_memory[COST_DAEMON], cost->memory[COST_DAEMON]);
	raise_to(&cost->peak_memory[COST_HELPERS], children.memory + children.sandbox_peak);
	raise_to(&cost->peak_total_memory, sum(cost->memory) + children.sandbox_peak);
	raise_to(&cost->peak_total_memory, kernel.peak_memory);
}

struct cost cost_now(void)
{
	static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
	static struct cost latest;
	struct cost cost;

	pthread_mutex_lock(&lock);
	update(&latest);
	cost = latest;
	pthread_mutex_unlock(&lock);
	return cost;
}

uint64_t cost_cpu_ns(const struct cost *cost)
{
	return sum(cost->cpu_ns);
}

struct cost_rates cost_rates(const struct cost *from, const struct cost *to)
{
	struct cost_rates rates;

	for (size_t part = 0; part < COST_PARTS; part++)
		rates.millicores[part] = 1000 * (double)(to->cpu_ns[part] - from->cpu_ns[part]) /
					 (double)MAX(to->at - from->at, 1);
	return rates;
}

static json_t *bytes_json(const uint64_t bytes[COST_PARTS])
{
	json_t *parts = json_object();

	for (size_t part = 0; part < COST_PARTS; part++)
		json_object_set_new(parts, part_names[part], json_integer((json_int_t)bytes[part]));
	return parts;
}

static json_t *time_json(const struct cost *cost, enum cost_part part, double value)
{
	return part != COST_KERNEL || cost->kernel_timed ? json_real(value) : json_null();
}

static json_t *seconds_json(const struct cost *cost, enum cost_part part, uint64_t ns)
{
	return time_json(cost, part, (double)ns / NS_PER_SEC);
}

json_t *cost_json(const struct cost *cost, const struct cost_rates *rates)
{
	json_t *seconds = json_object(), *millicores = rates ? json_object() : json_null();

	for (enum cost_part part = 0; part < COST_PARTS; part++) {
		json_object_set_new(seconds, part_names[part],
				    seconds_json(cost, part, cost->cpu_ns[part]));
		if (rates)
			json_object_set_new(millicores, part_names[part],
					    time_json(cost, part, rates->millicores[part]));
	}
	return json_pack(
		"{so so so so so so sI}", "cpu_seconds", seconds, "millicores", millicores,
		"estimated_kernel_seconds", seconds_json(cost, COST_KERNEL, cost->estimated_ns),
		"longest_interrupts_off_seconds", seconds_json(cost, COST_KERNEL, cost->longest_ns),
		"memory_bytes", bytes_json(cost->memory), "peak_memory_bytes",
		bytes_json(cost->peak_memory), "peak_total_memory_bytes",
		(json_int_t)cost->peak_total_memory);
}
