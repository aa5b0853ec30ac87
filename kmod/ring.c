// SPDX-License-Identifier: GPL-2.0-only
#include "ring.h"

#include <linux/kthread.h>
#include <linux/vmalloc.h>
#include <uapi/pyroprof.h>

#include "compat/compat.h"
#include "memory.h"

static int run_waker(void *data)
{
	struct pp_readers *readers = data;

	for (;;) {
		set_current_state(TASK_INTERRUPTIBLE);
		if (kthread_should_stop())
			break;
		if (!atomic_xchg(&readers->notified, 0)) {
			schedule();
			continue;
		}
		__set_current_state(TASK_RUNNING);
		wake_up_interruptible(&readers->queue);
	}
	__set_current_state(TASK_RUNNING);
	return 0;
}

/*
 * Waking a reader takes locks, which the sample path must not, so an irq_work does it. With
 * PREEMPT_RT those locks can sleep, as can the locks of workqueues on older kernels, so a thread is
 * needed. It is our own thread because the kernel's irq_work thread is bound to this CPU, where a
 * real-time task can keep it from ever running.
 */
static void on_notified(struct irq_work *work)
{
	struct pp_readers *readers = container_of(work, struct pp_ring, wakeup)->readers;

	pp_cost_begin(readers->costs);
	if (!PP_PREEMPT_RT)
		wake_up_interruptible(&readers->queue);
	else if (!atomic_xchg(&readers->notified, 1))
		wake_up_process(readers->waker);
	pp_cost_end(readers->costs);
}

int pp_readers_init(struct pp_readers *readers, struct pp_cost __percpu *costs)
{
	readers->costs = costs;
	init_waitqueue_head(&readers->queue);
	if (PP_PREEMPT_RT)
		readers->waker = kthread_run(run_waker, readers, KBUILD_MODNAME "-wake");
	return IS_ERR(readers->waker) ? PTR_ERR(readers->waker) : 0;
}

void pp_readers_uninit(struct pp_readers *readers)
{
	if (readers->waker)
		kthread_stop(readers->waker);
}

int pp_ring_init(struct pp_ring *ring, u32 size, int node, struct pp_readers *readers)
{
	ring->shared = pp_memory_alloc(PAGE_SIZE + size, node);
	if (!ring->shared)
		return -ENOMEM;
	ring->data = (u8 *)ring->shared + PAGE_SIZE;
	ring->size = size;
	ring->since_urgent = size;
	ring->readers = readers;
	if (PP_PREEMPT_RT)
		pp_compat_init_hard_work(&ring->wakeup, on_notified);
	else
		init_irq_work(&ring->wakeup, on_notified);
	return 0;
}

void pp_ring_uninit(struct pp_ring *ring)
{
	irq_work_sync(&ring->wakeup);
	pp_memory_free(ring->shared, PAGE_SIZE + ring->size);
}

u64 pp_ring_used(const struct pp_ring *ring)
{
	/* Pairs with the reader's release: it has finished with all data before the tail. */
	u64 tail = smp_load_acquire(&ring->shared->tail);

	return READ_ONCE(ring->head) - tail;
}

/* A ring that has refused a record is readable too, since that can happen below the watermark. */
bool pp_ring_readable(const struct pp_ring *ring, u32 watermark)
{
	u64 after_urgent = READ_ONCE(ring->refusing) ? 0 : READ_ONCE(ring->since_urgent);

	return pp_ring_used(ring) >= min_t(u64, after_urgent + 1, watermark);
}

/* A CPU that is going down runs its irq_works once more, and never those that they queue. */
static void notify(struct pp_ring *ring, u32 watermark)
{
	if (cpu_online(raw_smp_processor_id()) && pp_ring_readable(ring, watermark) &&
	    pp_compat_has_sleeper(&ring->readers->queue))
		irq_work_queue(&ring->wakeup);
}

static void write_padding(struct pp_ring *ring, u32 offset)
{
	*(struct pyroprof_record *)(ring->data + offset) = (struct pyroprof_record){
		.size = ring->padding,
		.type = PYROPROF_RECORD_PADDING,
		.fixed_size = sizeof(struct pyroprof_record),
	};
}

void *pp_ring_reserve(struct pp_ring *ring, u32 size)
{
	u32 offset = ring->head & (ring->size - 1);
	u64 used = pp_ring_used(ring);

	if (used > ring->size)
		return ERR_PTR(-EINVAL);
	ring->padding = size > ring->size - offset ? ring->size - offset : 0;
	WRITE_ONCE(ring->refusing, used + ring->padding + size > ring->size);
	if (!ring->refusing) {
		if (!ring->padding)
			return ring->data + offset;
		write_padding(ring, offset);
		return ring->data;
	}
	/*
	 * A record of over half the ring might never fit from this offset. So commit the padding,
	 * and let the next record start at offset 0.
	 */
	if (ring->padding + size > ring->size && used + ring->padding <= ring->size) {
		write_padding(ring, offset);
		pp_ring_commit(ring, 0, 1, false);
	}
	notify(ring, 1);
	return ERR_PTR(-ENOSPC);
}

void pp_ring_commit(struct pp_ring *ring, u32 size, u32 watermark, bool urgent)
{
	size += ring->padding;
	WRITE_ONCE(ring->head, ring->head + size);
	WRITE_ONCE(ring->since_urgent, urgent ? 0 : ring->since_urgent + size);
	/* Pairs with the reader's acquire: the record is whole before the head passes it. */
	smp_store_release(&ring->shared->head, ring->head);
	notify(ring, watermark);
}

int pp_ring_map(struct pp_ring *ring, struct vm_area_struct *vma)
{
	if (!(vma->vm_flags & VM_SHARED) || vma->vm_end - vma->vm_start != PAGE_SIZE + ring->size)
		return -EINVAL;
	vm_flags_set(vma, VM_DONTCOPY | VM_DONTDUMP | VM_DONTEXPAND);
	return remap_vmalloc_range(vma, ring->shared, 0);
}
