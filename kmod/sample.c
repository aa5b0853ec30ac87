// SPDX-License-Identifier: GPL-2.0-only
#include "sample.h"

#include <linux/sched.h>

#include "compat/compat.h"
#include "user_stack.h"

static struct pyroprof_span add_span(struct pyroprof_sample *sample, u32 size)
{
	struct pyroprof_span span = { .offset = sample->record.size, .size = size };

	sample->record.size += size;
	return span;
}

static void describe_task(struct pyroprof_sample *sample, struct pid_namespace *namespace)
{
	unsigned int i;

	/* A task runs on for a moment after it is reaped, when its leader may have been freed. */
	if (pid_alive(current)) {
		sample->pid = task_tgid_nr_ns(current, namespace);
		sample->tid = task_pid_nr_ns(current, namespace);
	}
	/* A rename can race with this. The worst result is a mix of two names. */
	for (i = 0; i < sizeof(sample->comm) - 1; i++) {
		sample->comm[i] = READ_ONCE(current->comm[i]);
		if (!sample->comm[i])
			break;
	}
	if (current->flags & PF_KTHREAD)
		sample->flags |= PYROPROF_SAMPLE_KERNEL_THREAD;
	if (!IS_ENABLED(CONFIG_IRQ_TIME_ACCOUNTING) || !in_serving_softirq())
		sample->runtime = READ_ONCE(current->se.sum_exec_runtime);
}

static void describe_kernel(struct pyroprof_sample *sample, struct pp_cpu *cpu,
			    struct pt_regs *regs)
{
	bool cut = false;
	unsigned int count = pp_arch_kernel_frames(regs, cpu->kernel_frames,
						   ARRAY_SIZE(cpu->kernel_frames), &cut);

	sample->kernel_frames = add_span(sample, count * sizeof(u64));
	if (cut)
		sample->flags |= PYROPROF_SAMPLE_KERNEL_CUT;
}

static struct pp_user_stack describe_user(struct pyroprof_sample *sample, struct pp_cpu *cpu,
					  struct pt_regs *interrupted, struct pt_regs *regs)
{
	struct pp_user_state *user = &cpu->user;
	struct pp_user_stack stack;
	unsigned int count = 0;

	pp_arch_user_state(interrupted, regs, user);
	stack = pp_user_stack_plan(user, &cpu->session->config);
	if (stack.follow_chain)
		count = pp_user_stack_chain(user, cpu->chain, ARRAY_SIZE(cpu->chain));
	sample->valid_registers = user->valid;
	sample->registers = add_span(sample, sizeof(user->registers));
	sample->chain = add_span(sample, count * sizeof(u64));
	sample->stack = add_span(sample, stack.size);
	sample->stack_address = stack.address;
	if (stack.blind)
		sample->flags |= PYROPROF_SAMPLE_STACK_BLIND;
	if (user->is_32bit)
		sample->flags |= PYROPROF_SAMPLE_32BIT;
	return stack;
}

static void count_drop(struct pp_cpu *cpu, enum pyroprof_counter cause, u64 weight)
{
	atomic64_inc(&cpu->session->drops);
	local64_inc(&cpu->counters[cause]);
	local64_add(weight, &cpu->counters[PYROPROF_COUNT_DROPPED_NS]);
}

/* Sizes and offsets come from @sample, which is ours, and never back out of the ring. */
static void write_record(struct pp_cpu *cpu, struct pyroprof_sample *sample,
			 const struct pp_user_stack *stack, const struct pp_membership *member)
{
	u8 *to = pp_ring_reserve(&cpu->ring, sample->record.size);
	enum pp_holding holding;

	if (IS_ERR(to)) {
		count_drop(cpu,
			   PTR_ERR(to) == -ENOSPC ? PYROPROF_COUNT_DROP_RING_FULL
						  : PYROPROF_COUNT_DROP_BAD_TAIL,
			   sample->weight);
		return;
	}
	memcpy(to + sample->kernel_frames.offset, cpu->kernel_frames, sample->kernel_frames.size);
	memcpy(to + sample->registers.offset, cpu->user.registers, sample->registers.size);
	memcpy(to + sample->chain.offset, cpu->chain, sample->chain.size);
	if (!pp_user_stack_copy(stack, to + sample->stack.offset))
		sample->flags |= PYROPROF_SAMPLE_STACK_HOLES;
	memcpy(to, sample, sizeof(*sample));
	holding = pp_groups_note_sample(&cpu->session->groups, member);
	pp_ring_commit(&cpu->ring, cpu->session->config.watermark, holding == PP_HOLDING_BEGUN);

	local64_inc(&cpu->counters[PYROPROF_COUNT_SAMPLES]);
	local64_add(stack->size, &cpu->counters[PYROPROF_COUNT_STACK_BYTES]);
	if (holding == PP_HOLDING_FAILED)
		local64_inc(&cpu->counters[PYROPROF_COUNT_CGROUP_MISSES]);
}

static void capture(struct pp_cpu *cpu, struct pt_regs *regs, u64 time, u64 weight,
		    const struct pp_membership *member)
{
	struct pyroprof_sample sample = {
		.record = { sizeof(sample), PYROPROF_RECORD_CPU_SAMPLE, sizeof(sample) },
		.time = time,
		.weight = weight,
		.stride = member->stride,
		.cgroup = member->id,
		.drops = atomic64_read(&cpu->session->drops),
	};
	struct pt_regs *user_regs = pp_user_regs();
	struct pp_user_stack stack = {};

	describe_task(&sample, cpu->session->pid_namespace);
	if (member->withheld)
		sample.flags |= PYROPROF_SAMPLE_WITHHELD;
	if (!member->withheld && !user_mode(regs))
		describe_kernel(&sample, cpu, regs);
	if (!member->withheld && user_regs && sample.pid)
		stack = describe_user(&sample, cpu, regs, user_regs);
	write_record(cpu, &sample, &stack, member);
}

void pp_sample_take(struct pp_cpu *cpu, struct pt_regs *regs, u64 time, u64 weight)
{
	struct pp_membership member;

	rcu_read_lock();
	if (pp_groups_admit(&cpu->session->groups, &cpu->dice, &member)) {
		weight *= member.stride;
		/* The ring and the scratch space have room for one writer, and a read can fault. */
		if (local_inc_return(&cpu->sampling) == 1)
			capture(cpu, regs, time, weight, &member);
		else
			count_drop(cpu, PYROPROF_COUNT_DROP_NESTED, weight);
		local_dec(&cpu->sampling);
	}
	rcu_read_unlock();
}
