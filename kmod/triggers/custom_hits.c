// SPDX-License-Identifier: GPL-2.0-only
/*
 * The handlers of custom triggers. They can run in an NMI or under any lock, so they take only the
 * kernel frames. Where interrupts were on, a timer could have captured the task as well, and the
 * rest follows at once. Otherwise a hard irq_work does it, so the ring keeps one writer.
 */
#include <linux/hardirq.h>
#include <linux/ktime.h>

#include "triggers/custom.h"

enum pending_state {
	PENDING_FREE,
	PENDING_FILLING,
	PENDING_READY,
};

/* What a handler knows of one hit. */
struct hit {
	struct pp_custom_trigger *trigger;
	struct pt_regs *regs;
	const struct pyroprof_operand *operand;
	struct perf_sample_data *data; /* NULL unless it is a perf event */
	bool at_once; /* the user stack may be copied here */
};

static bool read_field(const struct hit *hit, u64 *value)
{
	u32 size, offset = hit->operand->offset;
	const void *record = pp_compat_raw_record(hit->data, &size);

	if (offset > size || hit->operand->size > size - offset)
		return false;
	memcpy(value, record + offset, min_t(size_t, hit->operand->size, sizeof(*value)));
	return true;
}

/* Only a uprobe has such an operand, so no capture is using the CPU's cache of pages. */
static bool read_memory(struct pp_cpu *cpu, const struct hit *hit, u64 *value)
{
	const struct pyroprof_operand *operand = hit->operand;
	unsigned long address = pp_arch_register(hit->regs, operand->number) + operand->offset;

	pp_user_memory_begin(&cpu->capture.memory);
	return offset_in_page(address) + operand->size <= PAGE_SIZE &&
	       pp_user_memory_read(&cpu->capture.memory, value, address, operand->size) ==
		       PP_PAGE_READABLE;
}

static bool read_size(struct pp_cpu *cpu, const struct hit *hit, u64 *size)
{
	const struct pyroprof_operand *operand = hit->operand;
	unsigned int unused_bits = BITS_PER_BYTE * (sizeof(u64) - operand->size);
	u64 value = 0;

	switch (operand->kind) {
	case PYROPROF_OPERAND_ONE:
		/* Some tracepoints give perf a size of their own. */
		*size = hit->data && hit->trigger->definition.type != PERF_TYPE_TRACEPOINT
				? hit->data->period
				: 1;
		return true;
	case PYROPROF_OPERAND_CONSTANT:
		value = operand->offset;
		break;
	case PYROPROF_OPERAND_REGISTER:
		value = pp_arch_register(hit->regs, operand->number);
		break;
	default:
		if (!(hit->data ? read_field(hit, &value) : read_memory(cpu, hit, &value)))
			return false;
	}
	value <<= unused_bits;
	*size = operand->is_signed && (s64)value < 0 ? 0 : value >> unused_bits;
	return true;
}

/*
 * Sets the weight of @event, and returns whether it is to be sampled. A burst is sampled whole, but
 * only while the threshold is at rest, or half of the samples would go to events that weigh little.
 */
static bool choose(struct pp_custom_slot *slot, struct pp_event *event,
		   struct pp_task_cgroup *member)
{
	struct pp_cpu *cpu = slot->counter.cpu;
	u64 period_ns = READ_ONCE(cpu->sampler->config.period_ns), now = event->time;
	u64 size = clamp_t(u64, event->size, 1, PYROPROF_MAX_DRAWN_SIZE);
	bool in_burst;

	/* perf holds the rate of such an event, so the budget is only a safety net. */
	if (slot->owner->definition.kind == PYROPROF_TRIGGER_PERF &&
	    !slot->owner->definition.period)
		period_ns /= 2;
	pp_budget_relax(&slot->budget, now, period_ns, 0);
	in_burst = !slot->budget.threshold_bits &&
		   slot->burst_due < now + PYROPROF_TRIGGER_BURST * period_ns;
	event->weight = pp_budget_draw(&slot->budget, &slot->rng, size);
	if (!event->weight || !pp_sample_admit(cpu, event, &slot->rng, member))
		return false;
	if (in_burst)
		slot->burst_due = max(slot->burst_due, now) + period_ns;
	else
		pp_budget_spend(&slot->budget, now, period_ns);
	return true;
}

static bool choose_tick(struct pp_custom_slot *slot, struct pp_event *event,
			struct pp_task_cgroup *member)
{
	struct pp_cpu *cpu = slot->counter.cpu;

	event->type = PYROPROF_RECORD_CPU_SAMPLE;
	event->trigger = 0;
	event->size = 0;
	event->weight = READ_ONCE(cpu->sampler->config.period_ns);
	/* No CPU's speed varies this much, so the period must be far too short. */
	if (event->time < slot->burst_due)
		return false;
	slot->burst_due = event->time + event->weight / 16;
	return pp_sampler_wants(cpu->sampler, event->type) &&
	       pp_sample_admit(cpu, event, &slot->rng, member);
}

/* An NMI may claim one in between, so this needs a compare-and-exchange even on its own CPU. */
static struct pp_pending *claim(struct pp_pending *all)
{
	unsigned int i;

	for (i = 0; i < PP_PENDING_SAMPLES; i++) {
		if (local_cmpxchg(&all[i].state, PENDING_FREE, PENDING_FILLING) == PENDING_FREE)
			return &all[i];
	}
	return NULL;
}

/* At its entry a function has no frame yet, which hides its caller from some unwinders. */
static void add_caller(struct pp_kernel_stack *stack, struct pt_regs *regs)
{
	u64 caller = pp_arch_return_address(regs);

	if (!caller || !stack->count || (stack->count > 1 && stack->frames[1] == caller))
		return;
	if (stack->count < ARRAY_SIZE(stack->frames))
		stack->count++;
	else
		stack->truncated = true;
	memmove(stack->frames + 2, stack->frames + 1, (stack->count - 2) * sizeof(u64));
	stack->frames[1] = caller;
}

static void finish(struct pp_cpu *cpu, struct pp_pending *pending)
{
	pp_sample_finish(cpu, &pending->deferred, pending->may_skid);
	/* An NMI that finds it free must find us done with it. */
	barrier();
	local_set(&pending->state, PENDING_FREE);
}

void pp_custom_finish(struct irq_work *work)
{
	struct pp_custom_cpu *state = container_of(work, struct pp_custom_cpu, finish);
	unsigned int i;

	local_inc(&state->working);
	for (i = 0; i < PP_PENDING_SAMPLES; i++) {
		if (local_read(&state->pending[i].state) == PENDING_READY) {
			barrier(); /* pairs with the one in sample() */
			finish(state->cpu, &state->pending[i]);
		}
	}
	local_dec(&state->working);
}

static void sample(struct pp_custom_cpu *state, const struct hit *hit, const struct pp_event *event,
		   const struct pp_task_cgroup *member)
{
	/* Pairs with the release in custom_allocate_cpu(). */
	struct pp_pending *all = smp_load_acquire(&state->pending);
	struct pp_pending *pending = all ? claim(all) : NULL;

	if (!pending) {
		pp_sample_count_drop(state->cpu, event, member->divisor);
		return;
	}
	pp_sample_defer(state->cpu, event, member, &pending->deferred);
	if (hit->trigger->definition.kind == PYROPROF_TRIGGER_KPROBE)
		add_caller(&pending->deferred.kernel, hit->regs);
	pending->may_skid = pp_custom_is_counter(&hit->trigger->definition);
	if (hit->at_once) {
		finish(state->cpu, pending);
		return;
	}
	barrier(); /* the irq_work must find it whole */
	local_set(&pending->state, PENDING_READY);
	irq_work_queue(&state->finish);
}

/* An interrupt on top of the idle task is real work, unless it is the event's own. */
static bool is_idle(bool is_counter)
{
	return is_idle_task(current) && !in_serving_softirq() &&
	       hardirq_count() <= (is_counter || in_nmi() ? HARDIRQ_OFFSET : 0);
}

static bool is_wanted(struct pp_custom_cpu *state, const struct hit *hit)
{
	bool is_counter = pp_custom_is_counter(&hit->trigger->definition);
	unsigned int number = smp_processor_id();
	struct pp_cpu *cpu = state->cpu;

	/* A probe that our own work reaches is no event of the task's. */
	if ((!is_counter && (local_read(&cpu->sampling) || local_read(&state->working))) ||
	    is_idle(is_counter))
		return false;
	/* A kprobe still fires on a CPU that is going down, after its last irq_work has run. */
	return cpu_online(number) && pp_sampler_covers(cpu->sampler, number);
}

static void handle_wanted(struct pp_custom_cpu *state, const struct hit *hit)
{
	struct pp_custom_slot *slot = &state->slots[hit->trigger->number];
	struct pp_event event = { .type = PYROPROF_RECORD_EVENT,
				  .trigger = hit->trigger->number,
				  .task = current,
				  .regs = hit->regs,
				  .weight = 1 };
	bool ticks = hit->trigger->definition.flags & PYROPROF_TRIGGER_TICKS;
	struct pp_task_cgroup member;

	if (!pp_compat_rcu_is_usable() || !pp_targets_match(&state->cpu->sampler->targets, current))
		return;
	if (local_inc_return(&slot->busy) == 1 && read_size(state->cpu, hit, &event.size)) {
		event.time = ktime_get_mono_fast_ns();
		if (ticks ? choose_tick(slot, &event, &member) : choose(slot, &event, &member))
			sample(state, hit, &event, &member);
	} else {
		pp_sample_count_drop(state->cpu, &event, 1);
	}
	local_dec(&slot->busy);
}

/* Interrupts are off. Returns this CPU's state, or NULL if it has none. */
static struct pp_custom_cpu *handle(const struct hit *hit)
{
	struct pp_custom_cpu *state =
		pp_trigger_find_cpu(&hit->trigger->custom->trigger, smp_processor_id());
	u64 began;

	if (!state)
		return NULL;
	local64_inc(&state->cpu->triggers[hit->trigger->number].hits);
	if (!is_wanted(state, hit))
		return state;
	local_inc(&state->working);
	/* The accounts of cost.h are not safe in an NMI. */
	began = in_nmi() ? ktime_get_mono_fast_ns() : 0;
	handle_wanted(state, hit);
	if (began)
		local64_add(max(ktime_get_mono_fast_ns(), began) - began,
			    &state->cpu->counters[PYROPROF_COUNT_TIMED_NS]);
	local_dec(&state->working);
	return state;
}

static void report_hit(struct pp_custom_cpu *state, u32 number)
{
	if (++state->slots[number].unreported_hits % PP_HITS_PER_NOTE == 0)
		pp_sample_write_note(state->cpu, PYROPROF_RECORD_UPROBE_HITS, number,
				     PP_HITS_PER_NOTE);
}

static void on_hit(struct hit *hit)
{
	const struct pyroprof_trigger *definition = &hit->trigger->definition;
	struct pp_cost __percpu *costs = hit->trigger->custom->trigger.sampler->costs;
	struct pp_custom_cpu *state;
	unsigned long flags;
	bool timed;

	hit->at_once = !in_nmi() &&
		       (!irqs_disabled() || definition->flags & PYROPROF_TRIGGER_BEFORE_SWITCH);
	timed = !in_nmi() && pp_cost_probe_begin(costs);
	local_irq_save(flags);
	state = handle(hit);
	if (state && definition->kind == PYROPROF_TRIGGER_UPROBES)
		report_hit(state, hit->trigger->number);
	local_irq_restore(flags);
	pp_cost_probe_end(costs, timed);
}

void pp_custom_on_overflow(struct perf_event *event, struct perf_sample_data *data,
			   struct pt_regs *regs)
{
	struct pp_custom_trigger *trigger =
		container_of(event->overflow_handler_context, struct pp_custom_slot, counter)
			->owner;

	on_hit(&(struct hit){ trigger, regs, &trigger->definition.size, data });
}

int pp_custom_on_kprobe(struct kprobe *kprobe, struct pt_regs *regs)
{
	struct pp_custom_trigger *trigger = container_of(kprobe, struct pp_custom_trigger, kprobe);
	struct pt_regs entry = *regs;

	/* x86 points one byte further, which could be past a push that has yet to happen. */
	instruction_pointer_set(&entry, (unsigned long)kprobe->addr);
	on_hit(&(struct hit){ trigger, &entry, &trigger->definition.size });
	return 0;
}

void pp_custom_on_uprobe(struct pp_watcher *watcher, const struct pp_site *site,
			 struct pt_regs *regs)
{
	on_hit(&(struct hit){ container_of(watcher, struct pp_custom_trigger, watcher), regs,
			      &site->size });
}
