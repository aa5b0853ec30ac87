/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * Samples waits for the kernel's own locks, through the contention tracepoints. This needs the
 * thread slots and the context switch probe of waits.c, which therefore starts and stops it.
 * Functions are for the sample path unless their comment says otherwise.
 *
 * A wait ends with the lock held, and perhaps with other CPUs spinning on it, so only the kernel
 * stack is captured then. The rest of the sample is deferred until the thread returns to user mode,
 * since its user stack cannot change before that.
 *
 * Where no user-return notifier can be used, an irq_work copies the user stack instead. If the lock
 * keeps interrupts off, that happens after its release, and otherwise at once.
 */
#ifndef PYROPROF_CONTENTION_H
#define PYROPROF_CONTENTION_H

#include <linux/irq_work.h>

#include "compat/user_return.h"
#include "slots.h"

#define PP_MAX_DEFERRED 16 /* waits of one thread, each with a different kernel stack */

struct pp_thread;
struct pp_waits;
struct pp_waits_cpu;

struct pp_contention {
	struct pp_slots deferred; /* has no table unless contention is being sampled */
	unsigned int probe_count; /* how many probes are attached */
};

/* Only its own CPU changes this, with interrupts off. */
struct pp_contention_cpu {
	struct irq_work work; /* registers @notifier, or records the deferred waits itself */
	struct user_return_notifier notifier;
	bool registered;
};

/*
 * Process context. Start before @waits is armed, and stop after it is disarmed. Call
 * pp_contention_uninit() once no probe is running. The last two are safe without a start.
 */
void pp_contention_init_cpu(struct pp_contention_cpu *cpu);
int pp_contention_start(struct pp_waits *waits);
void pp_contention_stop(struct pp_waits *waits);
void pp_contention_uninit(struct pp_waits *waits);

/* For every context switch. The notifier must fire only for the task that registered it. */
static inline void pp_contention_switch_out(struct pp_contention_cpu *cpu)
{
	if (!cpu->registered)
		return;
	user_return_notifier_unregister(&cpu->notifier);
	WRITE_ONCE(cpu->registered, false);
}

/* For a switch to a thread that has deferred waits. */
static inline void pp_contention_switch_in(struct pp_contention_cpu *cpu)
{
	irq_work_queue(&cpu->work);
}

/* Records the deferred waits of @task, which is current or kept asleep. Interrupts must be off. */
void pp_contention_record(struct pp_waits_cpu *state, struct task_struct *task,
			  struct pp_thread *thread);

/* Discards the deferred waits of @task. They are counted as lost, unless @state is NULL. */
void pp_contention_abandon(struct pp_waits *waits, struct pp_waits_cpu *state,
			   struct task_struct *task, struct pp_thread *thread);

#endif
