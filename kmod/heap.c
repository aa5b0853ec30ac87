// SPDX-License-Identifier: GPL-2.0-only
#include "heap.h"

#include <linux/ktime.h>

#include "allocator_queue.h"
#include "compat/scheduler.h"
#include "compat/tracepoint.h"
#include "compat/uprobe.h"
#include "sample.h"

#define CALL_BUCKET_BITS 9
#define BLOCK_BUCKET_BITS 13

/* The bar doubles with every so many live samples, so that even a leak cannot fill the table. */
#define MIN_THRESHOLD_BITS 8
#define BLOCKS_PER_DOUBLING 2048

#define CALLS_PER_NOTE 256
#define EXIT_TRACEPOINT "sched_process_exit"

/* No allocator nests deeper. A call that seems to has left by an exception or a longjmp(). */
#define MAX_NESTED 4

struct call {
	unsigned long sp; /* the same at the entry and at the return */
	unsigned long out; /* where the block's address is stored; 0 if it is returned */
	u64 size;
	unsigned int nested;
};

struct block {
	u64 time;
	atomic_t pid; /* in the session's namespace; whoever takes it to 0 releases the slot */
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

static pid_t own_pid(struct pp_session *session)
{
	return task_tgid_nr_ns(current, session->pid_namespace);
}

static bool forget_address(struct pp_session *session, unsigned long address)
{
	struct pp_heap *heap = &session->heap;
	struct block *block = address ? pp_slots_find(&heap->blocks, key_of(address)) : NULL;

	return block && release_block(heap, block, own_pid(session));
}

/* A slot that is already there is a former process's, or one whose release went unseen. */
static bool remember_address(struct pp_session *session, unsigned long address, u64 time)
{
	pid_t pid = own_pid(session);
	struct pp_heap *heap = &session->heap;
	struct block *block;

	forget_address(session, address);
	block = pid ? pp_slots_claim(&heap->blocks, key_of(address)) : NULL;
	if (!block) {
		pp_session_count_miss(session);
		return false;
	}
	atomic_inc(&heap->block_count);
	WRITE_ONCE(block->time, time);
	/* Pairs with pp_heap_forget(), which must not see the last owner's time. */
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

/* The outermost call counts, as an aligned one may return part of what an inner one did. */
static void enter(struct pp_session *session, enum pyroprof_role role, struct pt_regs *regs)
{
	struct pp_slots *calls = &session->heap.calls;
	struct call *call = pp_slots_find(calls, (unsigned long)current);

	if (call && user_stack_pointer(regs) < call->sp && call->nested++ < MAX_NESTED)
		return;
	call = call ?: pp_slots_claim(calls, (unsigned long)current);
	if (!call) {
		pp_session_count_miss(session);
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

/* Returns whether it ends a call. */
static bool leave(struct pp_cpu *cpu, enum pyroprof_role role, struct pt_regs *regs)
{
	struct pp_event event = { .type = PYROPROF_RECORD_ALLOCATION,
				  .task = current,
				  .regs = regs };
	struct pp_heap *heap = &cpu->session->heap;
	struct call *call = pp_slots_find(&heap->calls, (unsigned long)current);
	unsigned int doublings = atomic_read(&heap->block_count) / BLOCKS_PER_DOUBLING;
	unsigned long address;

	if (!call || user_stack_pointer(regs) != call->sp)
		return false;
	address = result_of(&cpu->capture.memory, call, role, regs);
	event.size = call->size;
	event.time = ktime_get_mono_fast_ns();
	pp_slots_release(&heap->calls, call);
	if (!address || !pp_session_samples(cpu->session, smp_processor_id()) ||
	    !pp_sample_choose(cpu, &event, MIN_THRESHOLD_BITS + doublings))
		return true;
	if (remember_address(cpu->session, address, event.time))
		event.block = address;
	if (!pp_sample_take(cpu, &event))
		forget_address(cpu->session, event.block);
	return true;
}

/* A block is given up at the entry: by the return, another thread may have its address. */
static void hit(struct pp_cpu *cpu, enum pyroprof_role role, struct pt_regs *regs)
{
	bool frees = role == PYROPROF_ROLE_FREE || role == PYROPROF_ROLE_REALLOC;

	/* A return that ends no call of ours has cost the process a trap all the same. */
	if (role < PYROPROF_ROLE_FREE && leave(cpu, role, regs))
		return;
	if (frees && forget_address(cpu->session, pp_arch_argument(regs, 0)))
		pp_sample_write_heap_note(cpu, PYROPROF_RECORD_FREE, pp_arch_argument(regs, 0));
	if (role > PYROPROF_ROLE_FREE)
		enter(cpu->session, role, regs);
	if (++cpu->heap_calls % CALLS_PER_NOTE == 0)
		pp_sample_write_heap_note(cpu, PYROPROF_RECORD_HEAP_CALLS, CALLS_PER_NOTE);
}

void pp_heap_hit(struct pp_session *session, enum pyroprof_role role, struct pt_regs *regs)
{
	unsigned long flags;
	struct pp_cpu *cpu;

	local_irq_save(flags);
	cpu = pp_session_cpu(session, smp_processor_id());
	if (cpu)
		hit(cpu, role, regs);
	local_irq_restore(flags);
}

/* A thread may be killed inside a call, or have lost its probes there. */
static void on_exit(void *data, PP_EXIT_PARAMETERS)
{
	struct pp_heap *heap = data;
	struct call *call = pp_slots_find(&heap->calls, (unsigned long)task);

	if (call)
		pp_slots_release(&heap->calls, call);
}

int pp_heap_watch(struct pp_session *session, pid_t pid, bool wanted)
{
	if (!session->heap.running)
		return -EINVAL;
	return pp_targets_set_process(&session->heap.watched, pid, session->pid_namespace, wanted);
}

int pp_heap_forget(struct pp_heap *heap, u32 pid, u64 before)
{
	struct block *blocks = heap->blocks.values;
	unsigned int i;

	if (!heap->running)
		return -EINVAL;
	for (i = 0; i < pp_slots_count(&heap->blocks); i++) {
		/* Pairs with remember_address(). */
		if (atomic_read_acquire(&blocks[i].pid) == pid &&
		    READ_ONCE(blocks[i].time) < before)
			release_block(heap, &blocks[i], pid);
	}
	return 0;
}

void pp_heap_init(struct pp_heap *heap)
{
	/* With no process marked, that matches none. */
	heap->watched.has_tree = true;
}

static void free_tables(struct pp_heap *heap)
{
	pp_targets_uninit(&heap->watched);
	pp_slots_uninit(&heap->calls);
	pp_slots_uninit(&heap->blocks);
}

void pp_heap_uninit(struct pp_heap *heap)
{
	if (heap->queue)
		pp_allocator_queue_close(heap->queue);
	if (!heap->calls.keys)
		return;
	pp_compat_tracepoint_detach(EXIT_TRACEPOINT, on_exit, heap);
	pp_compat_tracepoint_wait();
	free_tables(heap);
}

static int make_tables(struct pp_heap *heap)
{
	int err = pp_slots_init(&heap->calls, CALL_BUCKET_BITS, sizeof(struct call));

	check_trace_callback_type_sched_process_exit(on_exit);
	err = err ?: pp_slots_init(&heap->blocks, BLOCK_BUCKET_BITS, sizeof(struct block));
	err = err ?: pp_targets_follow_forks(&heap->watched);
	err = err ?: pp_compat_tracepoint_attach(EXIT_TRACEPOINT, on_exit, heap);
	if (err)
		free_tables(heap);
	return err;
}

int pp_heap_start(struct pp_session *session)
{
	struct pp_heap *heap = &session->heap;
	int err;

	if (!pp_session_wants(session, PYROPROF_RECORD_ALLOCATION))
		return 0;
	if (!PP_HAS_UPROBES)
		return -EOPNOTSUPP;
	/* Since the stop, any of the probes may have left, and blocks have been freed unseen. */
	if (heap->calls.keys)
		return -EBUSY;
	heap->queue = heap->queue ?: pp_allocator_queue_create(session);
	err = heap->queue ? make_tables(heap) : -ENOMEM;
	heap->running = !err;
	return err;
}

void pp_heap_stop(struct pp_session *session)
{
	if (!session->heap.running)
		return;
	session->heap.running = false;
	pp_allocator_queue_stop(session->heap.queue);
}
