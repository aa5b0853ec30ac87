// SPDX-License-Identifier: GPL-2.0-only
#include "session.h"

#include <linux/cred.h>
#include <linux/log2.h>
#include <linux/mm.h>
#include <linux/random.h>
#include <linux/slab.h>

#include "compat/hotplug.h"
#include "compat/memory.h"

/* Triggers are started in this order, and also stopped in this order. */
static const struct pp_trigger_ops *const trigger_table[] = {
	&pp_timer_ops, &pp_faults_ops, &pp_waits_ops, &pp_heap_ops, &pp_custom_ops,
};

#define TRIGGER_COUNT ARRAY_SIZE(trigger_table)

static enum cpuhp_state hotplug_state;
static atomic_t session_count = ATOMIC_INIT(0);
static atomic_long_t ring_pages = ATOMIC_LONG_INIT(0);

static int create_triggers(struct pp_session *session)
{
	unsigned int i;

	session->triggers = kcalloc(TRIGGER_COUNT, sizeof(*session->triggers), GFP_KERNEL);
	if (!session->triggers)
		return -ENOMEM;
	session->cpu_size = sizeof(struct pp_cpu);
	for (i = 0; i < TRIGGER_COUNT; i++) {
		const struct pp_trigger_ops *ops = trigger_table[i];
		struct pp_trigger *trigger = kzalloc(ops->size, GFP_KERNEL);

		if (!trigger)
			return -ENOMEM;
		trigger->ops = ops;
		trigger->sampler = &session->sampler;
		trigger->cpu_offset = session->cpu_size;
		session->cpu_size += ALIGN(ops->cpu_size, sizeof(u64));
		session->triggers[i] = trigger;
	}
	return 0;
}

/* Frees what pp_session_create() allocates, even if that got only part of the way. */
static void free_session(struct pp_session *session)
{
	unsigned int i;

	for (i = 0; session->triggers && i < TRIGGER_COUNT; i++)
		kfree(session->triggers[i]);
	kfree(session->triggers);
	free_percpu(session->sampler.table_misses);
	free_percpu(session->sampler.costs);
	kfree(session);
}

struct pp_session *pp_session_create(void)
{
	struct pp_session *session;
	unsigned int i;

	if (!atomic_add_unless(&session_count, 1, PYROPROF_MAX_SESSIONS))
		return ERR_PTR(-EBUSY);
	session = kzalloc(struct_size(session, sampler.cpus, nr_cpu_ids), GFP_KERNEL);
	if (!session)
		goto err_count;
	session->sampler.table_misses = alloc_percpu(u64);
	session->sampler.costs = alloc_percpu(struct pp_cost);
	if (!session->sampler.table_misses || !session->sampler.costs || create_triggers(session) ||
	    pp_readers_init(&session->readers, session->sampler.costs))
		goto err_session;
	mutex_init(&session->lock);
	session->memcg = pp_compat_memcg_get();
	session->sampler.credentials = get_current_cred();
	session->sampler.pid_namespace = get_pid_ns(task_active_pid_ns(current));
	for (i = 0; i < TRIGGER_COUNT; i++) {
		if (trigger_table[i]->init)
			trigger_table[i]->init(session->triggers[i]);
	}
	return session;

err_session:
	free_session(session);
err_count:
	atomic_dec(&session_count);
	return ERR_PTR(-ENOMEM);
}

static long pages_of_rings(const struct pp_session *session, unsigned int rings)
{
	return (long)DIV_ROUND_UP(session->sampler.config.ring_size, PAGE_SIZE) * rings;
}

/*
 * The file's last reference is gone, so no request, poll or mapping remains. The other users of the
 * session are ended in this order: the hotplug callbacks and the triggers' handlers (stop), what a
 * stopped trigger leaves attached, such as idle uprobes (uninit), the fork probe (targets), and the
 * wake-ups that triggers queued (rings).
 */
void pp_session_destroy(struct pp_session *session)
{
	struct pp_sampler *sampler = &session->sampler;
	unsigned int cpu, i;

	pp_session_stop(session);
	for (i = 0; i < TRIGGER_COUNT; i++) {
		if (trigger_table[i]->uninit)
			trigger_table[i]->uninit(session->triggers[i]);
	}
	pp_targets_uninit(&sampler->targets);
	pp_cgroups_uninit(&sampler->cgroups);
	pp_walkers_uninit(&sampler->walkers);
	for_each_possible_cpu(cpu) {
		if (!sampler->cpus[cpu])
			continue;
		pp_ring_uninit(&sampler->cpus[cpu]->ring);
		pp_walk_space_destroy(sampler->cpus[cpu]->walk_space);
	}
	pp_readers_uninit(&session->readers);
	/* With PREEMPT_RT, the kernel touches an irq_work once more after irq_work_sync(). */
	if (PP_PREEMPT_RT && session->rings_made)
		pp_compat_synchronize_sched();
	for_each_possible_cpu(cpu)
		kfree(sampler->cpus[cpu]);
	atomic_long_sub(pages_of_rings(session, session->rings_reserved), &ring_pages);
	put_pid_ns(sampler->pid_namespace);
	pp_compat_memcg_put(session->memcg);
	put_cred(sampler->credentials);
	mutex_destroy(&session->lock);
	free_session(session);
	atomic_dec(&session_count);
}

static int check_period(u64 period_ns, struct netlink_ext_ack *extack)
{
	if (period_ns >= PYROPROF_MIN_PERIOD_NS && period_ns <= PYROPROF_MAX_PERIOD_NS)
		return 0;
	NL_SET_ERR_MSG(extack, "the period is out of range");
	return -EINVAL;
}

static void choose_cpus(struct pp_sampler *sampler, const u8 *cpus, size_t size)
{
	unsigned int cpu;

	cpumask_clear(&sampler->sampled_cpus);
	for_each_possible_cpu(cpu) {
		if (!cpus || (cpu / 8 < size && cpus[cpu / 8] & BIT(cpu % 8)))
			cpumask_set_cpu(cpu, &sampler->sampled_cpus);
	}
}

static u32 known_types(void)
{
	unsigned int i;
	u32 types = 0;

	for (i = 0; i < TRIGGER_COUNT; i++)
		types |= trigger_table[i]->types;
	return types;
}

int pp_session_configure(struct pp_session *session, const struct pp_config *config, const u8 *cpus,
			 size_t cpus_size, struct netlink_ext_ack *extack)
{
	struct pp_sampler *sampler = &session->sampler;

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
	if (config->types & ~known_types()) {
		NL_SET_ERR_MSG(extack, "a type is not known");
		return -EINVAL;
	}
	if (session->rings_reserved && config->ring_size != sampler->config.ring_size) {
		NL_SET_ERR_MSG(extack, "the rings already have another size");
		return -EBUSY;
	}
	if (config->use_walkers &&
	    config->ring_size < PYROPROF_WALKING_RING_SIZE(config->stack_size)) {
		NL_SET_ERR_MSG(extack, "the ring is too small for walkers");
		return -EINVAL;
	}
	if (session->rings_reserved && config->use_walkers != sampler->config.use_walkers) {
		NL_SET_ERR_MSG(extack, "it is too late to turn walkers on or off");
		return -EBUSY;
	}
	if (config->use_walkers && !sampler->walkers.buckets && pp_walkers_init(&sampler->walkers))
		return -ENOMEM;
	sampler->config = *config;
	choose_cpus(sampler, cpus, cpus_size);
	WRITE_ONCE(session->polled_watermark, config->watermark);
	return 0;
}

/*
 * Limits the rings' share of memory. Our allocations never invoke the OOM killer, but without a
 * limit they could leave nothing for others.
 */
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

static struct pp_cpu *allocate_cpu(struct pp_session *session, int node)
{
	const struct pp_config *config = &session->sampler.config;
	struct pp_cpu *cpu = kzalloc_node(session->cpu_size, PP_GFP_SESSION, node);

	if (!cpu)
		return NULL;
	if (config->use_walkers)
		cpu->walk_space = pp_walk_space_create(node);
	if ((config->use_walkers && !cpu->walk_space) ||
	    pp_ring_init(&cpu->ring, config->ring_size, node, &session->readers)) {
		pp_walk_space_destroy(cpu->walk_space);
		kfree(cpu);
		return NULL;
	}
	return cpu;
}

/* Returns the state of CPU @number, which is created on first use; or NULL for lack of memory. */
static struct pp_cpu *find_or_create_cpu(struct pp_session *session, unsigned int number)
{
	struct pp_cpu *cpu = session->sampler.cpus[number];
	struct mem_cgroup *own;
	unsigned int i;

	if (cpu)
		return cpu;
	/* The first start reserved no memory for a CPU that was physically added after it. */
	if (session->rings_made == session->rings_reserved && !reserve_rings(session, 1))
		return NULL;
	own = pp_compat_memcg_use(session->memcg);
	cpu = allocate_cpu(session, cpu_to_node(number));
	pp_compat_memcg_use(own);
	if (!cpu)
		return NULL;
	cpu->sampler = &session->sampler;
	get_random_bytes(&cpu->rng, sizeof(cpu->rng));
	for (i = 0; i < TRIGGER_COUNT; i++) {
		if (trigger_table[i]->init_cpu)
			trigger_table[i]->init_cpu(session->triggers[i], cpu);
	}
	session->rings_made++;
	/* Pairs with the acquire in pp_sampler_cpu(). */
	smp_store_release(&session->sampler.cpus[number], cpu);
	return cpu;
}

/* Whether the session runs @trigger. CONFIGURE cannot change that between a start and its stop. */
static bool is_enabled(const struct pp_trigger *trigger)
{
	return trigger->ops->types & trigger->sampler->config.types;
}

/* As find_or_create_cpu(), with all that the running triggers need on that CPU. */
static struct pp_cpu *prepare_cpu(struct pp_session *session, unsigned int number)
{
	struct pp_cpu *cpu = find_or_create_cpu(session, number);
	struct mem_cgroup *own = pp_compat_memcg_use(session->memcg);
	unsigned int i;

	for (i = 0; cpu && i < TRIGGER_COUNT; i++) {
		struct pp_trigger *trigger = session->triggers[i];

		if (is_enabled(trigger) && trigger->ops->allocate_cpu &&
		    trigger->ops->allocate_cpu(trigger, cpu, cpu_to_node(number)))
			cpu = NULL;
	}
	pp_compat_memcg_use(own);
	return cpu;
}

/* Under the hotplug lock. Failures are noted in the sampler. */
static void start_cpu(struct pp_session *session, unsigned int number)
{
	struct pp_cpu *cpu = prepare_cpu(session, number);
	struct pp_sampler *sampler = &session->sampler;
	unsigned int i;

	if (!cpu)
		pp_sampler_note_cpu_error(sampler, -ENOMEM);
	if (!cpu || !pp_sampler_covers(sampler, number))
		return;
	for (i = 0; i < TRIGGER_COUNT; i++) {
		struct pp_trigger *trigger = session->triggers[i];

		if (is_enabled(trigger) && trigger->ops->start_cpu)
			pp_sampler_note_cpu_error(sampler,
						  trigger->ops->start_cpu(trigger, cpu, number));
	}
}

/* Always returns 0, since an error would keep the CPU from coming online. */
static int on_cpu_online(unsigned int number, struct hlist_node *node)
{
	start_cpu(hlist_entry(node, struct pp_session, hotplug), number);
	return 0;
}

static int on_cpu_offline(unsigned int number, struct hlist_node *node)
{
	struct pp_session *session = hlist_entry(node, struct pp_session, hotplug);
	struct pp_cpu *cpu = pp_sampler_cpu(&session->sampler, number);
	unsigned int i;

	for (i = 0; cpu && i < TRIGGER_COUNT; i++) {
		struct pp_trigger *trigger = session->triggers[i];

		if (is_enabled(trigger) && trigger->ops->stop_cpu)
			trigger->ops->stop_cpu(trigger, cpu);
	}
	return 0;
}

/* The hotplug callbacks go first, so that none can restart a trigger that has stopped. */
static void stop_triggers(struct pp_session *session)
{
	unsigned int i;

	cpuhp_state_remove_instance_nocalls(hotplug_state, &session->hotplug);
	for (i = 0; i < TRIGGER_COUNT; i++) {
		if (is_enabled(session->triggers[i]))
			trigger_table[i]->stop(session->triggers[i]);
	}
}

/*
 * Starts each online CPU from here, and follows hotplug from then on. Letting the hotplug core make
 * the first calls would wait for a thread on every CPU, which a real-time task can keep from ever
 * running. perf needs only an interrupt on each CPU.
 */
static int start_cpus(struct pp_session *session)
{
	struct pp_sampler *sampler = &session->sampler;
	unsigned int number;
	int err;

	/*
	 * Allocate before taking the hotplug lock: a cgroup over its limit sleeps in each
	 * allocation.
	 */
	for_each_online_cpu(number) {
		if (!prepare_cpu(session, number))
			return -ENOMEM;
	}
	sampler->cpu_error = 0;
	err = cpuhp_state_add_instance_nocalls(hotplug_state, &session->hotplug);
	if (err)
		return err;
	cpus_read_lock();
	for_each_online_cpu(number) {
		if (!READ_ONCE(sampler->cpu_error))
			start_cpu(session, number);
	}
	cpus_read_unlock();
	err = READ_ONCE(sampler->cpu_error);
	if (err)
		stop_triggers(session);
	return err;
}

int pp_session_start(struct pp_session *session, struct netlink_ext_ack *extack)
{
	unsigned int i;
	int err;

	if (!session->sampler.config.period_ns) {
		NL_SET_ERR_MSG(extack, "the session is not configured");
		return -EINVAL;
	}
	if (!session->rings_reserved && !reserve_rings(session, num_present_cpus())) {
		NL_SET_ERR_MSG(extack, "the rings would take too much of the host's memory");
		return -ENOMEM;
	}
	err = start_cpus(session);
	if (err) {
		NL_SET_ERR_MSG(extack, "a CPU's ring or counter could not be made");
		return err;
	}
	for (i = 0; !err && i < TRIGGER_COUNT; i++) {
		struct pp_trigger *trigger = session->triggers[i];

		if (is_enabled(trigger) && trigger->ops->start)
			err = trigger->ops->start(trigger, extack);
	}
	if (err)
		stop_triggers(session);
	session->running = !err;
	return err;
}

/* Under the hotplug lock. Gives every trigger the new period, and returns the first error. */
static int change_period(struct pp_session *session, struct pp_cpu *cpu, unsigned int number)
{
	unsigned int i;
	int result = 0;

	for (i = 0; i < TRIGGER_COUNT; i++) {
		struct pp_trigger *trigger = session->triggers[i];
		int err;

		if (!is_enabled(trigger) || !trigger->ops->period_changed)
			continue;
		err = trigger->ops->period_changed(trigger, cpu, number);
		pp_sampler_note_cpu_error(&session->sampler, err);
		result = result ?: err;
	}
	return result;
}

int pp_session_set_period(struct pp_session *session, u64 period_ns, struct netlink_ext_ack *extack)
{
	struct pp_sampler *sampler = &session->sampler;
	unsigned int number;
	int result = 0;

	if (check_period(period_ns, extack))
		return -EINVAL;
	if (!session->running) {
		NL_SET_ERR_MSG(extack, "the session is not running");
		return -EINVAL;
	}
	cpus_read_lock();
	WRITE_ONCE(sampler->config.period_ns, period_ns);
	for_each_online_cpu(number) {
		int err = 0;

		if (sampler->cpus[number] && pp_sampler_covers(sampler, number))
			err = change_period(session, sampler->cpus[number], number);
		result = result ?: err;
	}
	cpus_read_unlock();
	return result;
}

void pp_session_stop(struct pp_session *session)
{
	if (!session->running)
		return;
	stop_triggers(session);
	session->running = false;
}

struct pp_trigger *pp_session_trigger(struct pp_session *session, const struct pp_trigger_ops *ops)
{
	unsigned int i;

	for (i = 0; i < TRIGGER_COUNT; i++) {
		if (trigger_table[i] == ops)
			return session->triggers[i];
	}
	return NULL;
}

bool pp_session_readable(struct pp_session *session)
{
	unsigned int cpu;

	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_sampler_cpu(&session->sampler, cpu);

		if (state && pp_ring_readable(&state->ring, READ_ONCE(session->polled_watermark)))
			return true;
	}
	return false;
}

/* Leaves out perf's events and the allocators' uprobes, which take a few kilobytes each. */
static size_t memory_of(struct pp_session *session)
{
	struct pp_sampler *sampler = &session->sampler;
	size_t bytes = ksize(session) + pp_targets_memory(&sampler->targets) +
		       pp_cgroups_memory(&sampler->cgroups) + sampler->walkers.memory;
	unsigned int number, i;

	for_each_possible_cpu(number) {
		struct pp_cpu *cpu = pp_sampler_cpu(sampler, number);

		if (cpu)
			bytes += ksize(cpu) + PAGE_SIZE + cpu->ring.size +
				 (cpu->walk_space ? pp_walk_space_memory() : 0);
	}
	for (i = 0; i < TRIGGER_COUNT; i++) {
		if (trigger_table[i]->memory)
			bytes += trigger_table[i]->memory(session->triggers[i]);
	}
	return bytes;
}

void pp_session_read_counters(struct pp_session *session, u64 totals[__PYROPROF_COUNT_MAX])
{
	unsigned int cpu, i;

	memset(totals, 0, __PYROPROF_COUNT_MAX * sizeof(*totals));
	for_each_possible_cpu(cpu) {
		struct pp_cpu *state = pp_sampler_cpu(&session->sampler, cpu);
		u64 *misses = per_cpu_ptr(session->sampler.table_misses, cpu);

		/* The counter's own CPU may be incrementing it. */
		totals[PYROPROF_COUNT_TABLE_MISSES] += data_race(READ_ONCE(*misses));
		for (i = 0; state && i < __PYROPROF_COUNT_MAX; i++)
			totals[i] += local64_read(&state->counters[i]);
	}
	totals[PYROPROF_COUNT_CPU_FAILURES] = atomic_read(&session->sampler.cpu_failures);
	totals[PYROPROF_COUNT_MEMORY] = memory_of(session);
	pp_cost_read(session->sampler.costs, totals);
}

u32 pp_sessions_trigger_features(void)
{
	u32 features = 0;
	unsigned int i;

	for (i = 0; i < TRIGGER_COUNT; i++)
		features |= trigger_table[i]->features;
	return features;
}

int pp_sessions_init(void)
{
	/* A dynamic hotplug state comes up after perf's own state, and goes down before it. */
	int result = cpuhp_setup_state_multi(CPUHP_AP_ONLINE_DYN, "pyroprof:online", on_cpu_online,
					     on_cpu_offline);

	if (result < 0)
		return result;
	hotplug_state = result;
	return 0;
}

void pp_sessions_uninit(void)
{
	cpuhp_remove_multi_state(hotplug_state);
}
