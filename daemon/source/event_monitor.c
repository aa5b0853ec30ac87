// SPDX-License-Identifier: Apache-2.0
#include "source/event_monitor.h"

#include <errno.h>
#include <inttypes.h>

#include "source/triggers.h"

#define BUDGET_SECONDS 5 /* a burst may use this many seconds' worth */
#define PAUSE_SECONDS 60

/* One trigger, at one check. */
struct check {
	struct monitored_event *event;
	const struct backend *backend;
	void *state;
	unsigned int number;
	const char *text;
	struct pyroprof_trigger_state found;
	uint64_t now;
};

static void pause_if_hot(struct event_monitor *monitor, const struct check *check, uint64_t budget)
{
	struct monitored_event *event = check->event;
	double seconds = (double)(check->found.busiest_hits - event->hits) / (double)budget;

	event->paid_until =
		MAX(event->paid_until, monitor->checked_at) + (uint64_t)(seconds * NS_PER_SEC);
	if (event->paid_until < check->now + BUDGET_SECONDS * NS_PER_SEC)
		return;
	check->backend->pause_event(check->state, check->number, true);
	event->paid_until = 0;
	event->resume_at = check->now + PAUSE_SECONDS * NS_PER_SEC;
	monitor->pauses++;
	fail(&event->note,
	     "%s is paused for %d s, and its events are not counted: it came over %" PRIu64
	     " times a second on one CPU (raise event_budget or --event-budget)",
	     check->text, PAUSE_SECONDS, budget);
	if (!event->noted_at)
		log_warning("%s", event->note.text);
}

static void check_counters(const struct check *check, enum event_kind kind)
{
	const struct pyroprof_trigger_state *found = &check->found;
	struct monitored_event *event = check->event;

	if (found->missed > event->missed) {
		fail(&event->note, "the kernel missed %" PRIu64 " hits of %s inside other probes",
		     (uint64_t)found->missed, check->text);
		event->noted_at = check->now;
	}
	/* After a reload, it was the session before this one that had the counter. */
	if (found->displaced_cpus && !event->has_retried) {
		event->has_retried = true;
		check->backend->pause_event(check->state, check->number, false);
		return;
	}
	if (!found->displaced_cpus && !found->failed_cpus && !(found->error && kind == KIND_KPROBE))
		return;
	event->resume_at = check->now + PAUSE_SECONDS * NS_PER_SEC;
	fail(&event->note, "%s is not counted on %u of the CPUs: %s", check->text,
	     kind == KIND_KPROBE ? cpu_count() : found->displaced_cpus + found->failed_cpus,
	     trigger_explain(kind, found->displaced_cpus ? EBUSY : (int)found->error));
	if (!event->noted_at)
		log_warning("%s", event->note.text);
}

/* Returns the event of trigger @number, if it is sampled and its probes are in the kernel. */
static const struct event_spec *spec_at(const struct source_config *config, unsigned int number)
{
	static const struct event_spec ticks = { .text = "the CPU's counter of cycles" };
	const struct event_spec *spec = config->events.at[number];

	if (number == TRIGGER_OF_TICKS)
		return config->ticks_by_cycles ? &ticks : NULL;
	return spec && config->types & TYPE_BIT(spec->type) &&
			       !(KIND_BIT(spec->kind) & KINDS_IN_USER)
		       ? spec
		       : NULL;
}

void event_monitor_check(struct event_monitor *monitor, const struct backend *backend, void *state,
			 const struct source_config *config, uint64_t budget)
{
	uint64_t now = now_ns();

	for (unsigned int number = 0; number < PYROPROF_MAX_TRIGGERS; number++) {
		const struct event_spec *spec = spec_at(config, number);
		struct monitored_event *event = &monitor->events[number];
		struct check check = { event, backend, state, number, .now = now };

		if (spec && event->resume_at && now > event->resume_at) {
			backend->pause_event(state, number, false);
			event->resume_at = 0;
			event->noted_at = now;
		}
		if (!spec || !backend->event_state(state, number, &check.found))
			continue;
		check.text = spec->text;
		if (!event->resume_at)
			check_counters(&check, spec->kind);
		/* A counter's overflows are held to the rate, or by perf's own throttle. */
		if (!event->resume_at && budget && (spec->kind != KIND_COUNTER || spec->period))
			pause_if_hot(monitor, &check, budget);
		event->hits = check.found.busiest_hits;
		event->missed = check.found.missed;
		if (event->resume_at)
			event->noted_at = now;
	}
	monitor->checked_at = now;
}

const char *event_monitor_note(const struct event_monitor *monitor,
			       const struct source_config *config, enum profile_type type,
			       uint64_t since)
{
	for (unsigned int number = 0; number < PYROPROF_MAX_TRIGGERS; number++) {
		const struct monitored_event *event = &monitor->events[number];
		const struct event_spec *spec = spec_at(config, number);

		if (spec && spec->type == type && (event->resume_at || event->noted_at > since))
			return event->note.text;
	}
	return NULL;
}
