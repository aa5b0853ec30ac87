// SPDX-License-Identifier: Apache-2.0
#include "source/affinity.h"

#include <sched.h>
#include <unistd.h>

/* One cpu_set_t holds only 1,024 CPUs. */
typedef cpu_set_t wide_cpu_set[PYROPROF_MAX_CPUS / CPU_SETSIZE];

/* sched_getaffinity() omits offline CPUs, which may come back, so those are added. */
static struct cpus own_cpus(void)
{
	struct cpus cpus = cpus_offline();
	wide_cpu_set set = { 0 };

	sched_getaffinity(0, sizeof(set), set);
	for (unsigned int cpu = 0; cpu < PYROPROF_MAX_CPUS; cpu++) {
		if (CPU_ISSET_S(cpu, sizeof(set), set))
			cpus_add(&cpus, cpu);
	}
	return cpus;
}

/* Fails if none of @cpus is both online and in the task's cpuset. */
static bool move(pid_t task, const struct cpus *cpus)
{
	wide_cpu_set set = { 0 };

	for (unsigned int cpu = 0; cpu < PYROPROF_MAX_CPUS; cpu++) {
		if (cpus_has(cpus, cpu))
			CPU_SET_S(cpu, sizeof(set), set);
	}
	return !sched_setaffinity(task, sizeof(set), set);
}

/* Gives the calling thread the first CPU set that works. Returns whether its affinity changed. */
static bool move_self(struct affinity *affinity, const struct cpus *left_out)
{
	const struct cpus isolated = cpus_isolated();
	const struct cpus ours = cpus_without(affinity->original, &isolated);
	const struct cpus any = cpus_without(cpus_present(), &isolated);
	const struct cpus choices[] = { cpus_without(ours, left_out), ours,
					cpus_without(any, left_out), any };

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if (!memcmp(&choices[i], &affinity->current, sizeof(affinity->current)))
			return false;
		if (move(0, &choices[i])) {
			affinity->current = choices[i];
			return true;
		}
	}
	return false;
}

void affinity_avoid(struct affinity *affinity, const struct cpus *left_out, bool with_descendants)
{
	const struct source_config family = { .scope = SCOPE_TREE, .pid = getpid() };
	pid_list threads = { 0 };

	if (!cpus_count(&affinity->original))
		affinity->original = affinity->current = own_cpus();
	if (!move_self(affinity, left_out))
		return;
	if (with_descendants)
		scope_list_threads(&family, &threads);
	else
		procfs_threads(family.pid, &threads);
	vec_for_each(tid, &threads)
		move(*tid, &affinity->current);
	vec_free(&threads);
}
