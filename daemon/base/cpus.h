/* SPDX-License-Identifier: Apache-2.0 */
/* Sets of CPUs, the kernel's list format for them, and this host's own sets. Any thread. */
#pragma once

#include <uapi/pyroprof.h>

#include "base/log.h"

/* The same bitmap as the attribute PYROPROF_A_CPUS. */
struct cpus {
	uint8_t bits[PYROPROF_MAX_CPUS / 8];
};

static inline bool cpus_has(const struct cpus *cpus, unsigned int cpu)
{
	return cpu < PYROPROF_MAX_CPUS && cpus->bits[cpu / 8] & 1U << cpu % 8;
}

static inline void cpus_add(struct cpus *cpus, unsigned int cpu)
{
	cpus->bits[cpu / 8] |= 1U << cpu % 8;
}

/* Every CPU that a host could have. */
struct cpus cpus_all(void);

unsigned int cpus_count(const struct cpus *cpus);
struct cpus cpus_without(struct cpus cpus, const struct cpus *others);

/*
 * Adds a list such as "0-3,8", "4-N" or "0-15:2/4", or "all", to @cpus. Each CPU that it names must
 * be in @existing. An error starts with @what.
 */
int cpus_parse(const char *what, const char *text, const struct cpus *existing, struct cpus *cpus,
	       struct error *error);

/* cpus_parse(), with this host's CPUs as @existing. */
int cpus_choose(const char *what, const char *text, struct cpus *cpus, struct error *error);

/* Returns a list such as "0-3,8". The caller frees it. */
char *cpus_format(const struct cpus *cpus);

/* The CPUs that the host has, online or not. */
struct cpus cpus_present(void);
struct cpus cpus_offline(void);

/* The CPUs set apart by isolcpus=, nohz_full= or a cpuset's isolated partition. */
struct cpus cpus_isolated(void);

/* The CPUs not to sample: all that are not in @chosen, or the isolated ones if it is empty. */
struct cpus cpus_left_out(const struct cpus *chosen);

/* Like cpus_format(), for only those of @cpus that the host has. NULL if there are none. */
char *cpus_format_present(const struct cpus *cpus);
