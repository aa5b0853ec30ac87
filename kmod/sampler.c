// SPDX-License-Identifier: GPL-2.0-only
#include "sampler.h"

#include <linux/hardirq.h>
#include <linux/ktime.h>
#include <linux/sched.h>

#include "compat/compat.h"
#include "user_stack.h"

static struct pyroprof_span add_span(struct pyroprof_sample *sample, u32 size)
{
	struct pyroprof_span span = { .offset = sample->record.size, .size = size };

	sample->record.size += size;
	return span;
}

static void describe_task(struct pyroprof_sample *sample, struct task_struct *task,
			  struct pid_namespace *namespace)
{
	unsigned int i;

	/* A task runs briefly after it is reaped, when its group leader may have been freed. */
	if (pid_alive(task)) {
		sample->pid = task_tgid_nr_ns(task, namespace);
		sample->tid = task_pid_nr_ns(task, namespace);
	}
	/* A rename can race with this. The worst result is a mix of two names. */
	for (i = 0; i < sizeof(sample->comm) - 1; i++) {
		sample->comm[i] = READ_ONCE(task->comm[i]);
		if (!sample->comm[i])
			break;
	}
	if (task->flags & PF_KTHREAD)
		sample->flags |= PYROPROF_SAMPLE_KERNEL_THREAD;
	if (!IS_ENABLED(CONFIG_IRQ_TIME_ACCOUNTING) || !in_serving_softirq())
		sample->runtime = READ_ONCE(task->se.sum_exec_runtime);
}

static void describe_kernel(struct pyroprof_sample *sample, struct pp_kernel_stack *kernel,
			    const struct pp_event *event)
{
	if (event->kernel)
		*kernel = *event->kernel;
	else
		pp_kernel_stack_take(kernel, event->task, event->regs);
	sample->kernel_frames = add_span(sample, kernel->count * sizeof(u64));
	if (kernel->truncated)
		sample->flags |= PYROPROF_SAMPLE_KERNEL_CUT;
}

static void describe_runtimes(struct pyroprof_sample *sample, struct pp_cpu *cpu,
			      const struct pp_event *event)
{
	u32 size = 0;

	sample->layout = pp_walkers_mm_hash(event->task->mm);
	sample->thread_pointer = pp_arch_thread_pointer(event->task);
	if (!(event->flags & (PYROPROF_SAMPLE_OPEN | PYROPROF_SAMPLE_LATE)))
		cpu->items = pp_walkers_run(&cpu->sampler->walkers, cpu->walk_space, sample,
					    &cpu->capture, &size);
	sample->items = add_span(sample, size);
}

/*
 * Looks for the far part of the stack only while the ring has plenty of room, since the outermost
 * frames are not worth dropping a sample for. A record may need as much again in padding.
 */
static void find_far_stack(struct pp_cpu *cpu, const struct pp_user_stack *stack, u32 size)
{
	u64 used = pp_ring_used(&cpu->ring);

	if (used > cpu->ring.size / 2)
		return;
	pp_user_stack_find_far(&cpu->capture, stack);
	size += cpu->capture.far_count * sizeof(struct pyroprof_stack_block);
	if (used + 2 * (size + sizeof(cpu->capture.swapped)) > cpu->ring.size)
		cpu->capture.far_count = 0;
}

static struct pp_user_stack describe_user(struct pyroprof_sample *sample, struct pp_cpu *cpu,
					  const struct pp_event *event, struct pt_regs *regs)
{
	struct pp_capture *capture = &cpu->capture;
	struct pp_user_state *user = &capture->user;
	struct pp_user_stack stack = {};
	unsigned int count = 0;

	pp_arch_user_state(event->task, event->regs, regs, user);
	if (!(event->flags & PYROPROF_SAMPLE_LATE))
		stack = pp_user_stack_plan(capture, event->task, &cpu->sampler->config);
	if (event->flags & PYROPROF_SAMPLE_OPEN) {
		sample->unread_stack = stack.size;
		stack.size = 0;
	} else if (capture->deadline.spent) {
		sample->flags |= PYROPROF_SAMPLE_LATE;
		stack.size = 0;
	} else if (stack.follow_chain) {
		count = pp_user_stack_chain(capture);
	}
	sample->valid_registers = user->valid;
	sample->registers = add_span(sample, sizeof(user->registers));
	sample->chain = add_span(sample, count * sizeof(u64));
	sample->stack_address = stack.address;
	sample->far_top = stack.far_top;
	if (stack.top_unknown)
		sample->flags |= PYROPROF_SAMPLE_STACK_BLIND;
	if (user->is_32bit)
		sample->flags |= PYROPROF_SAMPLE_32BIT;
	else if (cpu->walk_space)
		describe_runtimes(sample, cpu, event);
	if (stack.size && stack.far_room)
		find_far_stack(cpu, &stack, sample->record.size + stack.size);
	return stack;
}

void pp_sample_count_loss(struct pp_cpu *cpu, enum pyroprof_record_type type, u64 weight)
{
	local64_inc(&cpu->counters[PYROPROF_COUNT_LOST_OF(type)]);
	local64_add(weight, &cpu->counters[PYROPROF_COUNT_LOST_OF(type) + 1]);
}

static void count_drop(struct pp_cpu *cpu, enum pyroprof_record_type type, u32 trigger,
		       enum pyroprof_counter cause, u64 weight)
{
	if (type == PYROPROF_RECORD_EVENT) {
		local64_inc(&cpu->triggers[trigger].lost);
		local64_add(weight, &cpu->triggers[trigger].lost_weight);
		return;
	}
	if (type != PYROPROF_RECORD_CPU_SAMPLE) {
		pp_sample_count_loss(cpu, type, weight);
		return;
	}
	atomic64_inc(&cpu->sampler->drops);
	local64_inc(&cpu->counters[cause]);
	local64_add(weight, &cpu->counters[PYROPROF_COUNT_DROPPED_NS]);
}

void pp_sample_count_drop(struct pp_cpu *cpu, const struct pp_event *event, u32 divisor)
{
	count_drop(cpu, event->type, event->trigger, PYROPROF_COUNT_DROP_NESTED,
		   event->weight * divisor);
}

/* Sizes and offsets are read from @sample, never from the ring, which the reader can overwrite. */
static bool write_record(struct pp_cpu *cpu, struct pyroprof_sample *sample,
			 const struct pp_user_stack *stack, const struct pp_task_cgroup *member)
{
	struct pp_capture *capture = &cpu->capture;
	/*
	 * The stack copies come last in the record, since they may end early. Each page that they
	 * touch may add an entry to the list of swapped pages.
	 */
	u32 max_swapped = stack->size ? min_t(u32, stack->size / PAGE_SIZE + 3, PP_MAX_SWAPPED)
				      : capture->swapped_count;
	u32 max_copied = stack->size + max_swapped * sizeof(u64) +
			 capture->far_count * sizeof(struct pyroprof_stack_block);
	u8 *to = pp_ring_reserve(&cpu->ring, sample->record.size + max_copied);
	enum pp_tracking tracking;

	if (IS_ERR(to)) {
		count_drop(cpu, sample->record.type, sample->trigger,
			   PTR_ERR(to) == -ENOSPC ? PYROPROF_COUNT_DROP_RING_FULL
						  : PYROPROF_COUNT_DROP_BAD_TAIL,
			   sample->weight);
		if (sample->items.size)
			pp_walk_space_forget_keys(cpu->walk_space);
		return false;
	}
	memcpy(to + sample->kernel_frames.offset, capture->kernel.frames,
	       sample->kernel_frames.size);
	memcpy(to + sample->registers.offset, capture->user.registers, sample->registers.size);
	memcpy(to + sample->chain.offset, capture->chain, sample->chain.size);
	if (sample->items.size)
		memcpy(to + sample->items.offset, cpu->items, sample->items.size);
	sample->stack =
		add_span(sample, pp_user_stack_copy(capture, stack, to + sample->record.size));
	sample->swapped = add_span(sample, min(capture->swapped_count, max_swapped) * sizeof(u64));
	memcpy(to + sample->swapped.offset, capture->swapped, sample->swapped.size);
	sample->far_stack =
		add_span(sample, pp_user_stack_copy_far(capture, stack, to + sample->record.size));
	sample->flags |= capture->flags;
	memcpy(to, sample, sizeof(*sample));
	tracking = pp_cgroups_note_sample(&cpu->sampler->cgroups, member);
	pp_ring_commit(&cpu->ring, sample->record.size, cpu->sampler->config.watermark,
		       tracking == PP_TRACKING_BEGUN || capture->urgent || sample->swapped.size);

	local64_inc(&cpu->counters[PYROPROF_COUNT_SAMPLES]);
	local64_add(sample->stack.size + sample->far_stack.size,
		    &cpu->counters[PYROPROF_COUNT_STACK_BYTES]);
	if (tracking == PP_TRACKING_FAILED)
		local64_inc(&cpu->counters[PYROPROF_COUNT_CGROUP_MISSES]);
	return true;
}

static void begin_sample(struct pyroprof_sample *sample, struct pp_cpu *cpu,
			 const struct pp_event *event, const struct pp_task_cgroup *member)
{
	*sample = (struct pyroprof_sample){
		.record = { sizeof(*sample), event->type, sizeof(*sample) },
		.time = event->time,
		.weight = event->weight * member->divisor,
		.flags = event->flags | (member->withheld ? PYROPROF_SAMPLE_WITHHELD : 0),
		.stride = member->divisor,
		.cgroup = member->id,
		.drops = atomic64_read(&cpu->sampler->drops),
		.event_size = event->size,
		.block = event->block,
		.trigger = event->trigger,
	};
	describe_task(sample, event->task, cpu->sampler->pid_namespace);
}

static bool capture(struct pp_cpu *cpu, struct pyroprof_sample *sample,
		    const struct pp_event *event, const struct pp_task_cgroup *member)
{
	struct pt_regs *user_regs = event->user_gone ? NULL : pp_user_regs(event->task);
	struct pp_user_stack stack = {};
	bool written;

	pp_capture_begin(&cpu->capture);
	if (!member->withheld && !(event->regs && user_mode(event->regs)))
		describe_kernel(sample, &cpu->capture.kernel, event);
	if (!member->withheld && user_regs && sample->pid)
		stack = describe_user(sample, cpu, event, user_regs);
	written = write_record(cpu, sample, &stack, member);
	pp_deadline_end(&cpu->capture.deadline);
	return written;
}

/*
 * The ring and the scratch space allow one writer, but a capture can nest: a read of user memory
 * can fault, and so fire another trigger.
 */
static bool capture_alone(struct pp_cpu *cpu, struct pyroprof_sample *sample,
			  const struct pp_event *event, const struct pp_task_cgroup *member)
{
	bool written = false;

	if (local_inc_return(&cpu->sampling) == 1)
		written = capture(cpu, sample, event, member);
	else
		pp_sample_count_drop(cpu, event, member->divisor);
	local_dec(&cpu->sampling);
	return written;
}

static bool admit(struct pp_cpu *cpu, const struct pp_event *event, u64 *rng,
		  struct pp_task_cgroup *member)
{
	u32 type = event->type == PYROPROF_RECORD_EVENT ? PYROPROF_TRIGGER_TYPE(event->trigger)
							: PYROPROF_TYPE(event->type);

	return pp_cgroups_admit(&cpu->sampler->cgroups, event->task, type, rng, member);
}

bool pp_sample_take(struct pp_cpu *cpu, const struct pp_event *event)
{
	struct pp_task_cgroup member;
	struct pyroprof_sample sample;
	bool written = false;

	pp_cost_begin(cpu->sampler->costs);
	rcu_read_lock();
	if (admit(cpu, event, &cpu->rng, &member)) {
		begin_sample(&sample, cpu, event, &member);
		written = capture_alone(cpu, &sample, event, &member);
	}
	rcu_read_unlock();
	pp_cost_end(cpu->sampler->costs);
	return written;
}

bool pp_sample_admit(struct pp_cpu *cpu, const struct pp_event *event, u64 *rng,
		     struct pp_task_cgroup *member)
{
	bool admitted;

	rcu_read_lock();
	admitted = admit(cpu, event, rng, member);
	rcu_read_unlock();
	return admitted;
}

void pp_sample_defer(struct pp_cpu *cpu, const struct pp_event *event,
		     const struct pp_task_cgroup *member, struct pp_deferred *deferred)
{
	struct pt_regs *user = task_pt_regs(current);

	deferred->event = *event;
	deferred->event.regs = &deferred->regs;
	deferred->event.kernel = &deferred->kernel;
	deferred->event.user_gone = pp_arch_may_be_entering(event->regs);
	deferred->member = *member;
	deferred->regs = *event->regs;
	deferred->user_ip = instruction_pointer(user);
	deferred->user_sp = user_stack_pointer(user);
	begin_sample(&deferred->sample, cpu, event, member);
	deferred->kernel.count = 0;
	if (!member->withheld && !user_mode(event->regs))
		pp_kernel_stack_take(&deferred->kernel, current, event->regs);
}

static bool is_where_it_was(const struct pp_deferred *deferred)
{
	struct pt_regs *user = task_pt_regs(current);

	return instruction_pointer(user) == deferred->user_ip &&
	       user_stack_pointer(user) == deferred->user_sp;
}

/*
 * No reference to the task was taken. It is compared only with one that has run on this CPU since,
 * with interrupts off or about to be taken, so the address cannot have been reused.
 */
void pp_sample_finish(struct pp_cpu *cpu, struct pp_deferred *deferred, bool may_skid)
{
	struct pyroprof_sample *sample = &deferred->sample;
	struct pp_event *event = &deferred->event;
	bool is_current = event->task == current;

	pp_cost_begin(cpu->sampler->costs);
	event->user_gone |= !is_current || (!may_skid && !is_where_it_was(deferred));
	if (event->user_gone && !(sample->flags & PYROPROF_SAMPLE_KERNEL_THREAD))
		sample->flags |= PYROPROF_SAMPLE_MOVED_ON;
	/* Records are in the order of their times, and others may have been written meanwhile. */
	sample->time = ktime_get_mono_fast_ns();
	rcu_read_lock();
	pp_cgroups_renew(is_current ? current : NULL, &deferred->member);
	capture_alone(cpu, sample, event, &deferred->member);
	rcu_read_unlock();
	pp_cost_end(cpu->sampler->costs);
}

/* The cgroup is checked last, as it costs the most. An event that it rejects spends no budget. */
bool pp_sample_choose(struct pp_cpu *cpu, struct pp_event *event, struct pp_budget *budget,
		      unsigned int min_bits)
{
	struct pp_sampler *sampler = cpu->sampler;
	u64 period_ns = READ_ONCE(sampler->config.period_ns);
	struct pp_task_cgroup member;

	if (!event->size || !pp_sampler_wants(sampler, event->type) ||
	    !pp_targets_match(&sampler->targets, event->task))
		return false;
	pp_budget_relax(budget, event->time, period_ns, min_bits);
	event->weight = pp_budget_draw(budget, &cpu->rng, event->size);
	if (!event->weight || !pp_sample_admit(cpu, event, &cpu->rng, &member))
		return false;
	pp_budget_spend(budget, event->time, period_ns);
	return true;
}

void pp_sample_write_note(struct pp_cpu *cpu, enum pyroprof_record_type type, u32 trigger,
			  u64 value)
{
	struct pyroprof_heap_note note = {
		.record = { sizeof(note), type, sizeof(note) },
		.time = ktime_get_mono_fast_ns(),
		.value = value,
		.pid = task_tgid_nr_ns(current, cpu->sampler->pid_namespace),
	};
	void *to = pp_ring_reserve(&cpu->ring, sizeof(note));

	if (IS_ERR(to)) {
		/* A trigger's hits are in its counters anyway. */
		if (type != PYROPROF_RECORD_UPROBE_HITS)
			pp_sample_count_loss(cpu, type, 0);
		return;
	}
	note.trigger = trigger;
	memcpy(to, &note, sizeof(note));
	pp_ring_commit(&cpu->ring, sizeof(note), cpu->sampler->config.watermark, false);
}
