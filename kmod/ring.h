/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The ring buffer of one CPU in one session. Its only writer is that CPU's sample path, with
 * interrupts off. Setup and teardown are for process context. The reader can overwrite every mapped
 * byte, so the ring keeps private copies of its head and size.
 */
#ifndef PYROPROF_RING_H
#define PYROPROF_RING_H

#include <linux/irq_work.h>
#include <linux/mm_types.h>
#include <linux/wait.h>

#include "cost.h"

/* The tasks that are polling a session's rings. */
struct pp_readers {
	wait_queue_head_t queue;
	struct task_struct *waker; /* this thread and @notified are used only with PREEMPT_RT */
	atomic_t notified;
	struct pp_cost __percpu *costs; /* charged for waking the readers */
};

struct pp_ring {
	struct pyroprof_ring_header *shared;
	u8 *data;
	u64 head;
	u64 since_urgent; /* bytes written after the last urgent record */
	u32 size;
	u32 padding; /* bytes skipped at the ring's end, before the reserved record */
	bool refusing; /* the last record found no room */
	struct irq_work wakeup;
	struct pp_readers *readers;
};

int pp_readers_init(struct pp_readers *readers, struct pp_cost __percpu *costs);

/* Call after pp_ring_uninit() of every ring. */
void pp_readers_uninit(struct pp_readers *readers);

int pp_ring_init(struct pp_ring *ring, u32 size, int node, struct pp_readers *readers);

/* Call once the writer has stopped, and no mapping is left. */
void pp_ring_uninit(struct pp_ring *ring);

/*
 * Reserves @size contiguous bytes, a multiple of 8. Returns them, or ERR_PTR() of -ENOSPC if the
 * ring is full, or of -EINVAL if the reader has stored an impossible tail.
 */
void *pp_ring_reserve(struct pp_ring *ring, u32 size);

/*
 * Publishes the first @size of the reserved bytes. Until an @urgent record has been read, the ring
 * counts as readable even below @watermark.
 */
void pp_ring_commit(struct pp_ring *ring, u32 size, u32 watermark, bool urgent);

/* These may be called at any time from process context. */
u64 pp_ring_used(const struct pp_ring *ring);
bool pp_ring_readable(const struct pp_ring *ring, u32 watermark);
int pp_ring_map(struct pp_ring *ring, struct vm_area_struct *vma);

#endif
