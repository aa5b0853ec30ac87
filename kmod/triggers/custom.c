// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/custom.h"

#include <linux/log2.h>
#include <linux/module.h>
#include <linux/nospec.h>
#include <linux/random.h>

#include "compat/hotplug.h"
#include "compat/memory.h"
#include "compat/uprobe.h"

#define KNOWN_FLAGS (PYROPROF_TRIGGER_BEFORE_SWITCH | PYROPROF_TRIGGER_TICKS)
#define MAX_PERIOD BIT_ULL(40)
#define MIN_CLOCK_PERIOD_NS 10000
#define OPERAND(name) BIT(PYROPROF_OPERAND_##name)

/* @kinds has a bit for each kind of operand that the caller can read. */
static bool is_valid_operand(const struct pyroprof_operand *operand, unsigned long kinds)
{
	if (operand->kind == PYROPROF_OPERAND_ONE)
		return true;
	return operand->kind < __PYROPROF_OPERAND_COUNT && kinds & BIT(operand->kind) &&
	       operand->number < PP_ARCH_REGISTERS && is_power_of_2(operand->size) &&
	       operand->size <= sizeof(u64);
}

static bool is_valid_perf(const struct pyroprof_trigger *definition)
{
	bool is_tracepoint = definition->type == PERF_TYPE_TRACEPOINT;
	bool is_clock = definition->type == PERF_TYPE_SOFTWARE &&
			definition->config[0] <= PERF_COUNT_SW_TASK_CLOCK;
	bool is_counter = pp_custom_is_counter(definition);

	if (definition->flags & PYROPROF_TRIGGER_TICKS &&
	    (definition->type == PERF_TYPE_SOFTWARE || !is_counter || !definition->period))
		return false;
	if (is_clock && definition->period && definition->period < MIN_CLOCK_PERIOD_NS)
		return false;
	/* These would make a probe of perf's own, with none of the guards that ours have. */
	if (definition->type >= PERF_TYPE_MAX && (definition->config[1] || definition->config[2]))
		return false;
	if (is_counter && (is_tracepoint || definition->flags & PYROPROF_TRIGGER_BEFORE_SWITCH))
		return false;
	return definition->period <= MAX_PERIOD &&
	       is_valid_operand(&definition->size, is_tracepoint ? OPERAND(FIELD) : 0);
}

static bool is_valid(const struct pyroprof_trigger *definition, const char *symbol)
{
	switch (definition->kind) {
	case PYROPROF_TRIGGER_PERF:
		return !(definition->flags & ~KNOWN_FLAGS) && is_valid_perf(definition);
	case PYROPROF_TRIGGER_KPROBE:
		return !definition->flags && symbol && !strstr(symbol, ".cold") &&
		       is_valid_operand(&definition->size, OPERAND(REGISTER));
	case PYROPROF_TRIGGER_UPROBES:
		return !definition->flags && is_valid_operand(&definition->size, 0);
	default:
		return false;
	}
}

static struct pp_custom_trigger *trigger_at(struct pp_custom *custom, u32 number)
{
	if (number >= PYROPROF_MAX_TRIGGERS)
		return NULL;
	return &custom->triggers[array_index_nospec(number, PYROPROF_MAX_TRIGGERS)];
}

struct pp_custom_trigger *pp_custom_find(struct pp_custom *custom, u32 number)
{
	struct pp_custom_trigger *trigger = trigger_at(custom, number);

	return trigger && trigger->custom ? trigger : NULL;
}

int pp_custom_add(struct pp_custom *custom, u32 number, const struct pyroprof_trigger *definition,
		  const char *symbol)
{
	struct pp_custom_trigger *trigger = trigger_at(custom, number);
	struct pp_sampler *sampler = custom->trigger.sampler;
	bool ticks = definition->flags & PYROPROF_TRIGGER_TICKS;

	if (!trigger || !is_valid(definition, symbol))
		return -EINVAL;
	if (trigger->custom || (ticks && sampler->has_tick_counter))
		return -EEXIST;
	trigger->symbol = kstrdup(symbol, GFP_KERNEL);
	if (symbol && !trigger->symbol)
		return -ENOMEM;
	trigger->custom = custom;
	trigger->number = trigger - custom->triggers;
	trigger->definition = *definition;
	sampler->has_tick_counter |= ticks;
	return 0;
}

static struct perf_event_attr attr_of(const struct pp_custom_trigger *trigger)
{
	const struct pyroprof_trigger *definition = &trigger->definition;
	u64 period_ns = READ_ONCE(trigger->custom->trigger.sampler->config.period_ns);
	u64 rate = div64_u64(NSEC_PER_SEC, period_ns);
	struct perf_event_attr attr = { .type = definition->type, .config = definition->config[0] };

	attr.config1 = definition->config[1];
	attr.config2 = definition->config[2];
	attr.sample_period = definition->period;
	attr.exclude_guest = attr.type != PERF_TYPE_SOFTWARE && attr.type != PERF_TYPE_TRACEPOINT;
	if (definition->flags & PYROPROF_TRIGGER_TICKS) {
		/* In microseconds, so that the product fits. */
		attr.sample_period = div_u64(definition->period * div_u64(period_ns, NSEC_PER_USEC),
					     USEC_PER_SEC)
					     ?: 1;
	} else if (!definition->period) {
		attr.freq = 1;
		attr.sample_freq = rate;
	} else if (!pp_custom_is_counter(definition)) {
		/* Without this, an event that perf counts as many would overflow as many times. */
		attr.sample_type = PERF_SAMPLE_PERIOD;
	}
	if (definition->size.kind == PYROPROF_OPERAND_FIELD)
		attr.sample_type |= PERF_SAMPLE_RAW;
	return attr;
}

/* Closes the trigger's counter on CPU @number, and opens a new one if the trigger is active. */
static void renew_counter(struct pp_custom_trigger *trigger, unsigned int number)
{
	struct pp_custom_cpu *state = pp_trigger_find_cpu(&trigger->custom->trigger, number);
	struct pp_sampler *sampler = trigger->custom->trigger.sampler;
	struct perf_event_attr attr = attr_of(trigger);
	struct pp_custom_slot *slot;
	int err = 0;

	if (!state)
		return;
	slot = &state->slots[trigger->number];
	pp_compat_hold_cpus();
	pp_counter_close(&slot->counter);
	if (trigger->active && pp_sampler_covers(sampler, number) && cpu_online(number))
		err = pp_counter_open(&slot->counter, number, &attr, pp_custom_on_overflow);
	pp_compat_release_cpus();
	slot->failed = err && cpu_online(number);
	if (slot->failed)
		trigger->error = err;
}

/* perf permanently detaches the events of a CPU that goes offline, so the CPU needs new ones. */
static void reopen_counters(struct work_struct *work)
{
	struct pp_custom *custom = container_of(work, struct pp_custom, reopen);
	unsigned int number, i;

	mutex_lock(&custom->lock);
	for_each_possible_cpu(number) {
		struct pp_custom_cpu *state = pp_trigger_find_cpu(&custom->trigger, number);
		bool came_online = state && atomic_xchg(&state->came_online, 0);
		bool period_changed = state && atomic_xchg(&state->period_changed, 0);

		for (i = 0; i < PYROPROF_MAX_TRIGGERS; i++) {
			struct pp_custom_trigger *trigger = &custom->triggers[i];

			if (trigger->active && trigger->definition.kind == PYROPROF_TRIGGER_PERF &&
			    (came_online ||
			     (period_changed && pp_custom_is_counter(&trigger->definition))))
				renew_counter(trigger, number);
		}
	}
	mutex_unlock(&custom->lock);
}

/* The kernel's wait for a grace period ends every call of the handler. */
static void remove_kprobe(struct pp_custom_trigger *trigger)
{
	if (!trigger->kprobe.pre_handler)
		return;
	unregister_kprobe(&trigger->kprobe);
	trigger->missed += trigger->kprobe.nmissed;
	memset(&trigger->kprobe, 0, sizeof(trigger->kprobe));
}

/* Only a registration resolves the symbol, so the kprobe starts disabled. */
static int insert_kprobe(struct pp_custom_trigger *trigger)
{
	struct kprobe *kprobe = &trigger->kprobe;
	int err;

	if (!IS_ENABLED(CONFIG_KPROBES))
		return -EOPNOTSUPP;
	kprobe->symbol_name = trigger->symbol;
	kprobe->pre_handler = pp_custom_on_kprobe;
	kprobe->flags = KPROBE_FLAG_DISABLED;
	err = register_kprobe(kprobe);
	if (err) {
		memset(kprobe, 0, sizeof(*kprobe));
		return err;
	}
	err = within_module_core((unsigned long)kprobe->addr, THIS_MODULE) ? -EPERM
									   : enable_kprobe(kprobe);
	if (err)
		remove_kprobe(trigger);
	return err;
}

static bool read_site(struct pp_site *site, const void *from)
{
	struct pyroprof_user_probe probe;

	memcpy(&probe, from, sizeof(probe));
	site->offset = probe.offset;
	site->semaphore = probe.semaphore;
	site->size = probe.size;
	return is_valid_operand(&probe.size,
				OPERAND(CONSTANT) | OPERAND(REGISTER) | OPERAND(MEMORY));
}

static const struct pp_watcher_ops watcher_ops = {
	.read_site = read_site,
	.site_size = sizeof(struct pyroprof_user_probe),
	.counts_once = true,
	.hit = pp_custom_on_uprobe,
};

/* Under the lock of the trigger's custom. A trigger that is active already is started afresh. */
static void set_active(struct pp_custom_trigger *trigger, bool active)
{
	unsigned int number;

	trigger->active = active;
	if (active)
		trigger->error = 0;
	if (trigger->definition.kind == PYROPROF_TRIGGER_PERF) {
		for_each_possible_cpu(number)
			renew_counter(trigger, number);
	} else if (trigger->definition.kind == PYROPROF_TRIGGER_KPROBE) {
		remove_kprobe(trigger);
		if (active)
			trigger->error = insert_kprobe(trigger);
	} else if (active) {
		trigger->error = pp_watcher_start(&trigger->watcher, &watcher_ops);
	} else {
		pp_watcher_stop(&trigger->watcher);
	}
}

static void set_all_active(struct pp_custom *custom, bool active)
{
	unsigned int i;

	mutex_lock(&custom->lock);
	custom->running = active;
	for (i = 0; i < PYROPROF_MAX_TRIGGERS; i++) {
		if (custom->triggers[i].custom)
			set_active(&custom->triggers[i], active);
	}
	mutex_unlock(&custom->lock);
}

int pp_custom_pause(struct pp_custom_trigger *trigger, bool paused)
{
	struct pp_custom *custom = trigger->custom;

	if (!custom->running || trigger->definition.kind == PYROPROF_TRIGGER_UPROBES)
		return -EINVAL;
	mutex_lock(&custom->lock);
	set_active(trigger, !paused);
	mutex_unlock(&custom->lock);
	return 0;
}

static void describe_cpu(struct pp_custom_trigger *trigger, unsigned int number,
			 struct pyroprof_trigger_state *sum)
{
	struct pp_custom_cpu *state = pp_trigger_find_cpu(&trigger->custom->trigger, number);
	struct pp_trigger_counters *counters;
	struct pp_custom_slot *slot;
	u64 hits;

	if (!state)
		return;
	counters = &state->cpu->triggers[trigger->number];
	slot = &state->slots[trigger->number];
	hits = local64_read(&counters->hits);
	sum->hits += hits;
	sum->busiest_hits = max(sum->busiest_hits, hits - slot->hits_described);
	slot->hits_described = hits;
	sum->lost += local64_read(&counters->lost);
	sum->lost_weight += local64_read(&counters->lost_weight);
	if (!cpu_online(number))
		return;
	sum->failed_cpus += slot->failed;
	/* perf puts a pinned event in this state when it finds no counter for it. */
	if (slot->counter.event && READ_ONCE(slot->counter.event->state) == PERF_EVENT_STATE_ERROR)
		sum->displaced_cpus++;
	else if (slot->counter.event)
		sum->cpus++;
}

void pp_custom_describe(struct pp_custom_trigger *trigger, struct pyroprof_trigger_state *state)
{
	unsigned int number;

	memset(state, 0, sizeof(*state));
	mutex_lock(&trigger->custom->lock);
	state->error = -trigger->error;
	/* Any CPU may be adding to the kernel's count. */
	state->missed = trigger->missed + data_race(READ_ONCE(trigger->kprobe.nmissed));
	for_each_possible_cpu(number)
		describe_cpu(trigger, number, state);
	trigger->busiest_hits += state->busiest_hits;
	state->busiest_hits = trigger->busiest_hits;
	mutex_unlock(&trigger->custom->lock);
}

static void custom_init(struct pp_trigger *trigger)
{
	mutex_init(&pp_custom_of(trigger)->lock);
	INIT_WORK(&pp_custom_of(trigger)->reopen, reopen_counters);
}

static void custom_init_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu)
{
	struct pp_custom_cpu *state = pp_trigger_cpu(trigger, cpu);
	unsigned int i;

	state->cpu = cpu;
	pp_compat_init_hard_work(&state->finish, pp_custom_finish);
	for (i = 0; i < PYROPROF_MAX_TRIGGERS; i++) {
		state->slots[i].counter.cpu = cpu;
		state->slots[i].owner = &pp_custom_of(trigger)->triggers[i];
		get_random_bytes(&state->slots[i].rng, sizeof(state->slots[i].rng));
	}
}

/* No handler is left, and custom_stop() has waited for each irq_work. */
static void custom_uninit(struct pp_trigger *trigger)
{
	struct pp_custom *custom = pp_custom_of(trigger);
	unsigned int number, i;

	for (i = 0; i < PYROPROF_MAX_TRIGGERS; i++) {
		pp_watcher_uninit(&custom->triggers[i].watcher);
		kfree(custom->triggers[i].symbol);
	}
	for_each_possible_cpu(number) {
		struct pp_custom_cpu *state = pp_trigger_find_cpu(trigger, number);

		if (state)
			kfree(state->pending);
	}
	mutex_destroy(&custom->lock);
}

static int custom_allocate_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu, int node)
{
	struct pp_custom_cpu *state = pp_trigger_cpu(trigger, cpu);
	struct pp_pending *pending;

	if (state->pending)
		return 0;
	pending = kzalloc_node(PP_PENDING_SAMPLES * sizeof(*pending), PP_GFP_SESSION, node);
	/* Pairs with the acquire in custom_hits.c: a kprobe fires on a CPU before it gets here. */
	smp_store_release(&state->pending, pending);
	return pending ? 0 : -ENOMEM;
}

static int custom_start_cpu(struct pp_trigger *trigger, struct pp_cpu *cpu, unsigned int number)
{
	struct pp_custom_cpu *state = pp_trigger_cpu(trigger, cpu);

	atomic_set(&state->came_online, 1);
	pp_counters_queue(&pp_custom_of(trigger)->reopen);
	return 0;
}

static int custom_period_changed(struct pp_trigger *trigger, struct pp_cpu *cpu,
				 unsigned int number)
{
	struct pp_custom_cpu *state = pp_trigger_cpu(trigger, cpu);

	atomic_set(&state->period_changed, 1);
	pp_counters_queue(&pp_custom_of(trigger)->reopen);
	return 0;
}

/* Lets the work that custom_start_cpu() has just queued pass, or it would open each event twice. */
static int custom_start(struct pp_trigger *trigger, struct netlink_ext_ack *extack)
{
	flush_work(&pp_custom_of(trigger)->reopen);
	set_all_active(pp_custom_of(trigger), true);
	return 0;
}

/*
 * Hotplug calls have ended, so nothing queues the work again. Every handler runs with preemption
 * off or under RCU, so after the two waits none can queue an irq_work either.
 */
static void custom_stop(struct pp_trigger *trigger)
{
	unsigned int number;

	flush_work(&pp_custom_of(trigger)->reopen);
	set_all_active(pp_custom_of(trigger), false);
	synchronize_rcu();
	pp_compat_synchronize_sched();
	for_each_possible_cpu(number) {
		struct pp_custom_cpu *state = pp_trigger_find_cpu(trigger, number);

		if (state)
			irq_work_sync(&state->finish);
	}
}

static size_t custom_memory(struct pp_trigger *trigger)
{
	size_t bytes = 0;
	unsigned int number, i;

	for (i = 0; i < PYROPROF_MAX_TRIGGERS; i++)
		bytes += pp_targets_memory(&pp_custom_of(trigger)->triggers[i].watcher.watched);
	for_each_possible_cpu(number) {
		struct pp_custom_cpu *state = pp_trigger_find_cpu(trigger, number);

		if (state && READ_ONCE(state->pending))
			bytes += PP_PENDING_SAMPLES * sizeof(*state->pending);
	}
	return bytes;
}

const struct pp_trigger_ops pp_custom_ops = {
	.types = PYROPROF_TYPE(PYROPROF_RECORD_EVENT),
	.features = PYROPROF_FEATURE_TRIGGERS |
		    (IS_ENABLED(CONFIG_KPROBES) ? PYROPROF_FEATURE_KPROBES : 0) |
		    (PP_HAS_UPROBES ? PYROPROF_FEATURE_UPROBES : 0) |
		    (PP_HAS_SEMAPHORES ? PYROPROF_FEATURE_SEMAPHORES : 0),
	.size = sizeof(struct pp_custom),
	.cpu_size = sizeof(struct pp_custom_cpu),
	.init = custom_init,
	.init_cpu = custom_init_cpu,
	.uninit = custom_uninit,
	.allocate_cpu = custom_allocate_cpu,
	.start_cpu = custom_start_cpu,
	.period_changed = custom_period_changed,
	.start = custom_start,
	.stop = custom_stop,
	.memory = custom_memory,
};
