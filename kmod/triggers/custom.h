/* SPDX-License-Identifier: GPL-2.0-only */
/*
 * The triggers that the reader defines: perf events, kernel functions and uprobes. custom.c starts
 * and stops them, in process context. custom_hits.c has their handlers, which are on the sample
 * path and can run in an NMI.
 */
#ifndef PYROPROF_CUSTOM_H
#define PYROPROF_CUSTOM_H

#include <linux/irq_work.h>
#include <linux/kprobes.h>
#include <linux/mutex.h>

#include "triggers/counter.h"
#include "triggers/trigger.h"
#include "triggers/watcher.h"

/* How many samples can wait on one CPU for its interrupts to be turned on. */
#define PP_PENDING_SAMPLES 16

struct pp_custom_trigger {
	/* These change only while the session is stopped. */
	struct pp_custom *custom; /* NULL until the trigger is added */
	struct pyroprof_trigger definition;
	char *symbol;
	u32 number;

	/* These are under the lock of @custom. */
	bool active; /* started, and not paused */
	int error;
	struct kprobe kprobe; /* registered if it has a handler */
	u64 missed; /* by earlier registrations */
	u64 busiest_hits;

	struct pp_watcher watcher;
};

struct pp_custom {
	struct pp_trigger trigger;
	struct mutex lock; /* taken after the session's lock, and before the CPU hotplug lock */
	bool running; /* changed under both of those first two */
	struct work_struct reopen;
	struct pp_custom_trigger triggers[PYROPROF_MAX_TRIGGERS];
};

/* One trigger's state on one CPU. */
struct pp_custom_slot {
	struct pp_counter
		counter; /* its event, and @failed, are under the lock of @owner's custom */
	struct pp_custom_trigger *owner;
	bool failed;
	u64 hits_described; /* likewise */
	local_t busy; /* not 0 while a handler is using the fields below */
	struct pp_budget budget;
	u64 burst_due; /* like the budget's, for events that are sampled whole */
	u64 rng;
	u32 unreported_hits;
};

struct pp_pending {
	local_t state;
	bool may_skid;
	struct pp_deferred deferred;
};

struct pp_custom_cpu {
	struct pp_cpu *cpu;
	struct pp_pending *pending; /* PP_PENDING_SAMPLES of them; NULL until the trigger runs */
	struct irq_work finish;
	local_t working; /* not 0 inside a handler or the irq_work */
	atomic_t came_online, period_changed; /* since the counters were last opened */
	struct pp_custom_slot slots[PYROPROF_MAX_TRIGGERS];
};

static inline struct pp_custom *pp_custom_of(struct pp_trigger *trigger)
{
	return container_of(trigger, struct pp_custom, trigger);
}

/* Whether the event overflows after many occurrences, at an address that is only near its cause. */
static inline bool pp_custom_is_counter(const struct pyroprof_trigger *definition)
{
	return definition->kind == PYROPROF_TRIGGER_PERF &&
	       (definition->period != 1 || (definition->type != PERF_TYPE_TRACEPOINT &&
					    definition->type != PERF_TYPE_SOFTWARE));
}

/* These run commands, under the session's lock. @symbol may be NULL. */
int pp_custom_add(struct pp_custom *custom, u32 number, const struct pyroprof_trigger *definition,
		  const char *symbol);
void pp_custom_describe(struct pp_custom_trigger *trigger, struct pyroprof_trigger_state *state);
int pp_custom_pause(struct pp_custom_trigger *trigger, bool paused);

/* Returns NULL if no trigger has @number. */
struct pp_custom_trigger *pp_custom_find(struct pp_custom *custom, u32 number);

/* The handlers, for custom.c to register. */
void pp_custom_on_overflow(struct perf_event *event, struct perf_sample_data *data,
			   struct pt_regs *regs);
int pp_custom_on_kprobe(struct kprobe *kprobe, struct pt_regs *regs);
void pp_custom_on_uprobe(struct pp_watcher *watcher, const struct pp_site *site,
			 struct pt_regs *regs);
void pp_custom_finish(struct irq_work *work);

#endif
