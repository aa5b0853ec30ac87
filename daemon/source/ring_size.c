// SPDX-License-Identifier: Apache-2.0
#include "source/ring_size.h"

#include <unistd.h>

#define TYPICAL_RECORD_SIZE (16 * KIB) /* between a native stack and one of unknown top */
#define SAMPLES_TOTAL (256 * MIB)
#define SAMPLES_FLOOR (512 * KIB)
#define SAMPLES_CEILING (16 * MIB)
#define SIDEBAND_TOTAL (32 * MIB)
#define SIDEBAND_FLOOR (128 * KIB)
#define SIDEBAND_CEILING (256 * KIB)

struct host_size host_size(void)
{
	const struct cpus present = cpus_present();

	return (struct host_size){ MAX(cpus_count(&present), 1),
				   (uint64_t)sysconf(_SC_PHYS_PAGES) * getpagesize() };
}

static size_t round_up(size_t wanted, size_t floor)
{
	while (floor < wanted)
		floor *= 2;
	return floor;
}

/* One CPU's share of @total, rounded down to a power of two from @floor to @ceiling. */
static size_t share(uint64_t total, unsigned int cpus, size_t floor, size_t ceiling)
{
	while (ceiling > floor && ceiling > total / cpus)
		ceiling /= 2;
	return ceiling;
}

/* A change of rate has two sessions open at once, and the module's limit must hold both. */
static size_t most_for_samples(struct host_size host)
{
	return share(MIN(SAMPLES_TOTAL, host.memory / PYROPROF_RAM_DIVISOR / 2), host.cpus,
		     SAMPLES_FLOOR, SAMPLES_CEILING);
}

static size_t half_second_of(const struct source_config *config, size_t record_size)
{
	return record_size * (NS_PER_SEC / 2 / config->period_ns);
}

size_t ring_size_of_module(const struct source_config *config, struct host_size host)
{
	size_t half_second = half_second_of(config, TYPICAL_RECORD_SIZE);
	/* Types other than CPU come in bursts, until the module has raised their threshold. */
	size_t others = __builtin_popcountll(types_of_samples(config->types) &
					     ~(TYPE_BIT(TYPE_CPU) | TYPE_BIT(TYPE_GOROUTINE)));
	size_t least = config->stack_size * 2;
	size_t wanted = half_second + others * MAX(half_second, MIB);

	if (config->ring_size)
		return round_up(MAX(config->ring_size, least), PYROPROF_MIN_RING_SIZE);
	if (!config->native_only)
		least = MAX(least, PYROPROF_WALKING_RING_SIZE(config->stack_size));
	/* Where there is room, a ring holds a few of the largest stacks. */
	wanted = MAX(wanted, 4 * config->stack_size);
	wanted = MIN(wanted, most_for_samples(host));
	return round_up(MAX(wanted, least), SAMPLES_FLOOR);
}

size_t ring_size_of_perf(const struct source_config *config, struct host_size host)
{
	size_t wanted = MAX(half_second_of(config, PERF_STACK_MAX), MIB);

	return round_up(config->ring_size ?: MIN(wanted, most_for_samples(host)), PERF_RING_MIN);
}

size_t ring_size_of_sideband(struct host_size host)
{
	return share(SIDEBAND_TOTAL, host.cpus, SIDEBAND_FLOOR, SIDEBAND_CEILING);
}
