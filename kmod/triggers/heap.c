// SPDX-License-Identifier: GPL-2.0-only
#include "triggers/heap.h"

#include <linux/ktime.h>

#include "compat/scheduler.h"
#include "compat/tracepoint.h"
#include "compat/uprobe.h"

#define CALL_BUCKET_BITS 9
#define BLOCK_BUCKET_BITS 13

/*
 * The lowest sampling threshold, as a power of two in bytes, doubles with every BLOCKS_PER_DOUBLING
 * live sampled blocks. So even a leak cannot fill the table.
 */
#define MIN_THRESHOLD_BITS 8
#define BLOCKS_PER_DOUBLING 2048

#define EXIT_TRACEPOINT "sched_process_exit"

/*
 * No allocator nests its calls deeper than this. If calls seem to, the outer one has already been
 * left by an exception or a longjmp().
 */
#define MAX_NESTED 4

struct heap_cpu {
	struct pp_budget budget;
	u32 calls; /* every PP_HITS_PER_NOTE of these are reported in one note */
};

struct call {
	unsigned long sp; /* the same at the function's entry and at its return instruction */
	unsigned long out; /* where the block's address is stored; 0 if it is returned */
	u64 size;
	unsigned int nested;
};

struct block {
	u64 time;
	atomic_t pid; /* in the session's PID namespace; whoever swaps in 0 releases the slot */
};

static u64 key_of(unsigned long address)
{
	return (address + current->tgid * 0x61c8864680b583ebULL) ?: 1;
}

static bool release_block(struct pp_heap *heap, struct block *block, int pid)
{
	if (!pid || atomic_cmpxchg(&block->pid, pid, 0) != pid)
		return false;
	pp_slots_release(&heap->blocks, block);
	atomic_dec(&heap->block_count);
	return true;
}

static pid_t own_pid(struct pp_heap *heap)
{
	return task_tgid_nr_ns(current, heap->trigger.sampler->pid_namespace);
}

static bool forget_address(struct pp_heap *heap, unsigned long address)
{
	struct block *block = address ? pp_slots_find(&heap->blocks, key_of(address)) : NULL;

	return block && release_block(heap, block, own_pid(heap));
}

/* An existing entry for @address is stale: its process exited, or its free was missed. */
static bool remember_address(struct pp_heap *heap, unsigned long address, u64 time)
{
	pid_t pid = own_pid(heap);
	struct block *block;

	forget_address(heap, address);
	block = pid ? pp_slots_claim(&heap->blocks, key_of(address)) : NULL;
	if (!block) {
		pp_sampler_count_miss(heap->trigger.sampler);
		return false;
	}
	atomic_inc(&heap->block_count);
	WRITE_ONCE(block->time, time);
	/* Pairs with pp_heap_forget(), which must not see the time of the slot's last owner. */
	atomic_set_release(&block->pid, pid);
	return true;
}

static u64 size_asked(enum pyroprof_role role, struct pt_regs *regs)
{
	switch (role) {
	case PYROPROF_ROLE_MALLOC:
		return pp_arch_argument(regs, 0);
	case PYROPROF_ROLE_CALLOC:
		return pp_arch_argument(regs, 0) * pp_arch_argument(regs, 1);
	case PYROPROF_ROLE_POSIX_MEMALIGN:
		return pp_arch_argument(regs, 2);
	default:
		return pp_arch_argument(regs, 1);
	}
}

/* Only the outermost call is sampled, since memalign() may return part of an inner call's block. */
static void enter(struct pp_heap *heap, enum pyroprof_role role, struct pt_regs *regs)
{
	struct pp_slots *calls = &heap->calls;
	struct call *call = pp_slots_find(calls, (unsigned long)current);

	if (call && user_stack_pointer(regs) < call->sp && call->nested++ < MAX_NESTED)
		return;
	call = call ?: pp_slots_claim(calls, (unsigned long)current);
	if (!call) {
		pp_sampler_count_miss(heap->trigger.sampler);
		return;
	}
	*call = (struct call){
		.sp = user_stack_pointer(regs),
		.out = role == PYROPROF_ROLE_POSIX_MEMALIGN ? pp_arch_argument(regs, 0) : 0,
		.size = size_asked(role, regs),
	};
}

static unsigned long result_of(struct pp_user_memory *memory, const struct call *call,
			       enum pyroprof_role role, struct pt_regs *regs)
{
	unsigned long value = regs_return_value(regs);

	if (role == PYROPROF_ROLE_HAND_OVER)
		return pp_arch_argument(regs, 0);
	if (!call->out)
		return value;
	if ((int)value || !IS_ALIGNED(call->out, sizeof(value)))
		return 0;
	pp_user_memory_begin(memory);
	return pp_user_memory_read(memory, &value, call->out, sizeof(value)) == PP_PAGE_READABLE
		       ? value
		       : 0;
}

/* Handles a return instruction. Returns whether it ends a call that enter() recorded. */
static bool leave(struct pp_heap *heap, struct pp_cpu *cpu, enum pyroprof_role role,
		  struct pt_regs *regs)
{
	struct pp_event event = { .type = PYROPROF_RECORD_ALLOCATION,
				  .task = current,
				  .regs = regs };
	struct heap_cpu *state = pp_trigger_cpu(&heap->trigger, cpu);
	struct call *call = pp_slots_find(&heap->calls, (unsigned long)current);
	unsigned int doublings = atomic_read(&heap->block_count) / BLOCKS_PER_DOUBLING;
	unsigned long address;

	if (!call || user_stack_pointer(regs) != call->sp)
		return false;
	address = result_of(&cpu->capture.memory, call, role, regs);
	event.size = call->size;
	event.time = ktime_get_mono_fast_ns();
	pp_slots_release(&heap->calls, call);
	if (!address || !pp_sampler_covers(cpu->sampler, smp_processor_id()) ||
	    !pp_sample_choose(cpu, &event, &state->budget, MIN_THRESHOLD_BITS + doublings))
		return true;
	if (remember_address(heap, address, event.time))
		event.block = address;
	if (!pp_sample_take(cpu, &event))
		forget_address(heap, event.block);
	return true;
}

/*
 * A block is forgotten at the entry of free() or realloc(), and not at the return. By then, another
 * thread may have been given the same address.
 */
static void hit(struct pp_heap *heap, struct pp_cpu *cpu, enum pyroprof_role role,
		struct pt_regs *regs)
{
	struct heap_cpu *state = pp_trigger_cpu(&heap->trigger, cpu);
	bool frees = role == PYROPROF_ROLE_FREE || role == PYROPROF_ROLE_REALLOC;

	/* A return that ends no recorded call still cost a trap, so it is counted below. */
	if (role < PYROPROF_ROLE_FREE && leave(heap, cpu, role, regs))
		return;
	if (frees && forget_address(heap, pp_arch_argument(regs, 0)))
		pp_sample_write_note(cpu, PYROPROF_RECORD_FREE, 0, pp_arch_argument(regs, 0));
	if (role > PYROPROF_ROLE_FREE)
		enter(heap, role, regs);
	if (++state->calls % PP_HITS_PER_NOTE == 0)
		pp_sample_write_note(cpu, PYROPROF_RECORD_HEAP_CALLS, 0, PP_HITS_PER_NOTE);
}

static void on_hit(struct pp_watcher *watcher, const struct pp_site *site, struct pt_regs *regs)
{
	struct pp_heap *heap = container_of(watcher, struct pp_heap, watcher);
	struct pp_cost __percpu *costs = heap->trigger.sampler->costs;
	bool timed = pp_cost_probe_begin(costs);
	unsigned long flags;
	struct pp_cpu *cpu;

	local_irq_save(flags);
	cpu = pp_sampler_cpu(heap->trigger.sampler, smp_processor_id());
	if (cpu)
		hit(heap, cpu, site->role, regs);
	local_irq_restore(flags);
	pp_cost_probe_end(costs, timed);
}

/* Releases the slot of a thread that was killed, or lost its uprobes, inside an allocator call. */
static void on_exit(void *data, PP_EXIT_PARAMETERS)
{
	struct pp_heap *heap = data;
	bool timed = pp_cost_probe_begin(heap->trigger.sampler->costs);
	struct call *call = pp_slots_find(&heap->calls, (unsigned long)task);

	if (call)
		pp_slots_release(&heap->calls, call);
	pp_cost_probe_end(heap->trigger.sampler->costs, timed);
}

int pp_heap_forget(struct pp_heap *heap, u32 pid, u64 before)
{
	struct block *blocks = heap->blocks.values;
	unsigned int i;

	if (!heap->watcher.running)
		return -EINVAL;
	for (i = 0; i < pp_slots_count(&heap->blocks); i++) {
		/* Pairs with the release in remember_address(). */
		if (atomic_read_acquire(&blocks[i].pid) == pid &&
		    READ_ONCE(blocks[i].time) < before)
			release_block(heap, &blocks[i], pid);
	}
	return 0;
}

static bool read_site(struct pp_site *site, const void *from)
{
	struct pyroprof_probe probe;

	memcpy(&probe, from, sizeof(probe));
	site->offset = probe.offset;
	site->role = probe.role;
	return probe.role < __PYROPROF_ROLE_COUNT;
}

/* Two copies of a probe count no block twice, since each hit consumes the state that it finds. */
static const struct pp_watcher_ops watcher_ops = {
	.read_site = read_site,
	.site_size = sizeof(struct pyroprof_probe),
	.hit = on_hit,
};

static void free_tables(struct pp_heap *heap)
{
	pp_slots_uninit(&heap->calls);
	pp_slots_uninit(&heap->blocks);
}

/* The trigger has stopped, and no request is under way. After this, no probe uses its state. */
static void heap_uninit(struct pp_trigger *trigger)
{
	struct pp_heap *heap = pp_heap_of(trigger);

	pp_watcher_uninit(&heap->watcher);
	if (!heap->calls.keys)
		return;
	pp_compat_tracepoint_detach(EXIT_TRACEPOINT, on_exit, heap);
	pp_compat_tracepoint_wait();
	free_tables(heap);
}

static int make_tables(struct pp_heap *heap)
{
	int err;

	if (!PP_HAS_UPROBES)
		return -EOPNOTSUPP;
	if (heap->calls.keys)
		return 0;
	check_trace_callback_type_sched_process_exit(on_exit);
	err = pp_slots_init(&heap->calls, CALL_BUCKET_BITS, sizeof(struct call));
	err = err ?: pp_slots_init(&heap->blocks, BLOCK_BUCKET_BITS, sizeof(struct block));
	err = err ?: pp_compat_tracepoint_attach(EXIT_TRACEPOINT, on_exit, heap);
	if (err)
		free_tables(heap);
	return err;
}

static int heap_start(struct pp_trigger *trigger, struct netlink_ext_ack *extack)
{
	struct pp_heap *heap = pp_heap_of(trigger);
	int err = make_tables(heap) ?: pp_watcher_start(&heap->watcher, &watcher_ops);

	if (err)
		NL_SET_ERR_MSG(extack, "heaps cannot be watched");
	return err;
}

static void heap_stop(struct pp_trigger *trigger)
{
	pp_watcher_stop(&pp_heap_of(trigger)->watcher);
}

static size_t heap_memory(struct pp_trigger *trigger)
{
	struct pp_heap *heap = pp_heap_of(trigger);

	return pp_targets_memory(&heap->watcher.watched) + pp_slots_memory(&heap->calls) +
	       pp_slots_memory(&heap->blocks);
}

const struct pp_trigger_ops pp_heap_ops = {
	.types = PYROPROF_TYPE(PYROPROF_RECORD_ALLOCATION),
	.features = PP_HAS_UPROBES ? PYROPROF_FEATURE_HEAP : 0,
	.size = sizeof(struct pp_heap),
	.cpu_size = sizeof(struct heap_cpu),
	.uninit = heap_uninit,
	.start = heap_start,
	.stop = heap_stop,
	.memory = heap_memory,
};
