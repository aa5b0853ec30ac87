// SPDX-License-Identifier: GPL-2.0-only
#include "session.h"

#include <linux/cred.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "compat/memory.h"
#include "counters.h"

static atomic_t session_count = ATOMIC_INIT(0);
static atomic_long_t ring_pages = ATOMIC_LONG_INIT(0);

struct pp_session *pp_session_create(void)
{
	struct pp_session *session;

	if (!atomic_add_unless(&session_count, 1, PYROPROF_MAX_SESSIONS))
		return ERR_PTR(-EBUSY);
	session = kzalloc(struct_size(session, cpus, nr_cpu_ids), GFP_KERNEL);
	if (session)
		session->table_misses = alloc_percpu(u64);
	if (!session || !session->table_misses || pp_readers_init(&session->readers)) {
		if (session)
			free_percpu(session->table_misses);
		kfree(session);
		atomic_dec(&session_count);
		return ERR_PTR(-ENOMEM);
	}
	mutex_init(&session->lock);
	pp_heap_init(&session->heap);
	session->credentials = get_current_cred();
	session->memcg = pp_compat_memcg_get();
	session->pid_namespace = get_pid_ns(task_active_pid_ns(current));
	return session;
}

static long pages_of_rings(const struct pp_session *session, unsigned int rings)
{
	return (long)DIV_ROUND_UP(session->config.ring_size, PAGE_SIZE) * rings;
}

/*
 * The file's last reference is gone, so there is no request, poll or mapping. That leaves, in the
 * order in which they are ended: the hotplug callbacks and every trigger (stop), the idle
 * uprobes (heap), the fork probe (targets), and the wake-ups that triggers queued (rings).
 */
void pp_session_destroy(struct pp_session *session)
{
	unsigned int cpu;

	pp_session_stop(session);
	pp_heap_uninit(&session->heap);
	pp_targets_uninit(&session->targets);
	pp_cgroups_uninit(&session->cgroups);
	pp_walkers_uninit(&session->walkers);
	for_each_possible_cpu(cpu) {
		if (!session->cpus[cpu])
			continue;
		pp_ring_uninit(&session->cpus[cpu]->ring);
		pp_walk_space_destroy(session->cpus[cpu]->walk_space);
	}
	pp_readers_uninit(&session->readers);
	/* There, the kernel looks at an irq_work once more after irq_work_sync() has returned. */
	if (PP_PREEMPT_RT && session->rings_made)
		pp_compat_synchronize_sched();
	for_each_possible_cpu(cpu)
		kfree(session->cpus[cpu]);
	atomic_long_sub(pages_of_rings(session, session->rings_reserved), &ring_pages);
	put_pid_ns(session->pid_namespace);
	pp_compat_memcg_put(session->memcg);
	put_cred(session->credentials);
	free_percpu(session->table_misses);
	mutex_destroy(&session->lock);
	kfree(session);
	atomic_dec(&session_count);
}

static int check_period(u64 period_ns, struct netlink_ext_ack *extack)
{
	if (period_ns >= PYROPROF_MIN_PERIOD_NS && period_ns <= PYROPROF_MAX_PERIOD_NS)
		return 0;
	NL_SET_ERR_MSG(extack, "the period is out of range");
	return -EINVAL;
}

static void choose_cpus(struct pp_session *session, const u8 *cpus, size_t size)
{
	unsigned int cpu;

	cpumask_clear(&session->sampled_cpus);
	for_each_possible_cpu(cpu) {
		if (!cpus || (cpu / 8 < size && cpus[cpu / 8] & BIT(cpu % 8)))
			cpumask_set_cpu(cpu, &session->sampled_cpus);
	}
}

int pp_session_configure(struct pp_session *session, const struct pp_config *config, const u8 *cpus,
			 size_t cpus_size, struct netlink_ext_ack *extack)
{
	if (check_period(config->period_ns, extack))
		return -EINVAL;
	if (!is_power_of_2(config->ring_size) || config->ring_size < PYROPROF_MIN_RING_SIZE ||
	    config->ring_size > PYROPROF_MAX_RING_SIZE) {
		NL_SET_ERR_MSG(extack, "the ring size is out of range or not a power of two");
		return -EINVAL;
	}
	if (!config->watermark || config->watermark > config->ring_size / 2) {
		NL_SET_ERR_MSG(extack, "the watermark is not between 1 and half of the ring");
		return -EINVAL;
	}
	if (config->stack_size > min(config->ring_size / 2, PYROPROF_MAX_STACK_SIZE) ||
	    config->fallback_stack_size > config->stack_size) {
		NL_SET_ERR_MSG(extack, "a stack size is too large");
		return -EINVAL;
	}
	if (config->types & ~PP_TYPES_KNOWN) {
		NL_SET_ERR_MSG(extack, "a type is not known");
		return -EINVAL;
	}
	if (session->rings_reserved && config->ring_size != session->config.ring_size) {
		NL_SET_ERR_MSG(extack, "the rings already have another size");
		return -EBUSY;
	}
	if (config->use_walkers &&
	    config->ring_size < PYROPROF_WALKING_RING_SIZE(config->stack_size)) {
		NL_SET_ERR_MSG(extack, "the ring is too small for walkers");
		return -EINVAL;
	}
	if (session->rings_reserved && config->use_walkers != session->config.use_walkers) {
		NL_SET_ERR_MSG(extack, "it is too late to turn walkers on or off");
		return -EBUSY;
	}
	if (config->use_walkers && !session->walkers.buckets && pp_walkers_init(&session->walkers))
		return -ENOMEM;
	session->config = *config;
	choose_cpus(session, cpus, cpus_size);
	WRITE_ONCE(session->polled_watermark, config->watermark);
	return 0;
}

/* An allocation that may fail spares the OOM killer, but would leave others nothing. */
static bool reserve_rings(struct pp_session *session, unsigned int rings)
{
	long pages = pages_of_rings(session, rings), used;
	struct sysinfo memory;

	si_meminfo(&memory);
	if (pages > pp_compat_memory_available(&memory) / 2)
		return false;
	do {
		used = atomic_long_read(&ring_pages);
		if (used + pages > memory.totalram / PYROPROF_RAM_DIVISOR)
			return false;
	} while (atomic_long_cmpxchg(&ring_pages, used, used + pages) != used);
	session->rings_reserved += rings;
	return true;
}

int pp_session_start(struct pp_session *session, struct netlink_ext_ack *extack)
{
	int err;

	if (!session->config.period_ns) {
		NL_SET_ERR_MSG(extack, "the session is not configured");
		return -EINVAL;
	}
	if (!session->rings_reserved && !reserve_rings(session, num_present_cpus())) {
		NL_SET_ERR_MSG(extack, "the rings would take too much of the host's memory");
		return -ENOMEM;
	}
	err = pp_counters_start(session);
	if (err) {
		NL_SET_ERR_MSG(extack, "a CPU's ring or counter could not be made");
		return err;
	}
	err = pp_waits_start(session);
	if (err) {
		NL_SET_ERR_MSG(extack, "the scheduler could not be probed");
		goto err_counters;
	}
	err = pp_heap_start(session);
	if (err) {
		NL_SET_ERR_MSG(extack, "heaps cannot be watched");
		goto err_waits;
	}
	session->running = true;
	return 0;

err_waits:
	pp_waits_stop(session);
err_counters:
	pp_counters_stop(session);
	return err;
}

int pp_session_set_period(struct pp_session *session, u64 period_ns, struct netlink_ext_ack *extack)
{
	if (check_period(period_ns, extack))
		return -EINVAL;
	if (!session->running) {
		NL_SET_ERR_MSG(extack, "the session is not running");
		return -EINVAL;
	}
	return pp_counters_set_period(session, period_ns);
}

void pp_session_stop(struct pp_session *session)
{
	if (!session->running)
		return;
	pp_counters_stop(session);
	pp_waits_stop(session);
	pp_heap_stop(session);
	session->running = false;
}

static struct pp_cpu *allocate_cpu(struct pp_session *session, int node)
{
	struct pp_cpu *state = kzalloc_node(sizeof(*state), PP_GFP_SESSION, node);

	if (!state)
		return NULL;
	if (session->config.use_walkers)
		state->walk_space = pp_walk_space_create(node);
	if ((session->config.use_walkers && !state->walk_space) ||
	    pp_ring_init(&state->ring, session->config.ring_size, node, &session->readers)) {
		pp_walk_space_destroy(state->walk_space);
		kfree(state);
		return NULL;
	}
	return state;
}

struct pp_cpu *pp_session_prepare_cpu(struct pp_session *session, unsigned int cpu)
{
	struct pp_cpu *state = session->cpus[cpu];
	struct mem_cgroup *own;

	if (state)
		return state;
	/* A CPU that was plugged in after the first start has no part of the budget yet. */
	if (session->rings_made == session->rings_reserved && !reserve_rings(session, 1))
		return NULL;
	own = pp_compat_memcg_use(session->memcg);
	state = allocate_cpu(session, cpu_to_node(cpu));
	pp_compat_memcg_use(own);
	if (!state)
		return NULL;
	state->session = session;
	get_random_bytes(&state->rng, sizeof(state->rng));
	pp_resumption_init(&state->resumption);
	pp_contention_cpu_init(&state->contention);
	session->rings_made++;
	/* Pairs with the acquire in pp_session_cpu(). */
	smp_store_release(&session->cpus[cpu], state);
	return state;
}

bool pp_session_readable(struct pp_session *session)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_session_cpu(session, cpu);

		if (state && pp_ring_readable(&state->ring, READ_ONCE(session->polled_watermark)))
			return true;
	}
	return false;
}

void pp_session_read_counters(struct pp_session *session, u64 totals[__PYROPROF_COUNT_MAX])
{
	unsigned int cpu, i;

	memset(totals, 0, __PYROPROF_COUNT_MAX * sizeof(*totals));
	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_session_cpu(session, cpu);
		u64 *misses = per_cpu_ptr(session->table_misses, cpu);

		/* That CPU may be adding to it. */
		totals[PYROPROF_COUNT_TABLE_MISSES] += data_race(READ_ONCE(*misses));
		for (i = 0; state && i < __PYROPROF_COUNT_MAX; i++)
			totals[i] += local64_read(&state->counters[i]);
	}
	totals[PYROPROF_COUNT_CPU_FAILURES] = atomic_read(&session->cpu_failures);
}
