/* SPDX-License-Identifier: Apache-2.0 */
/* The interface of a source of samples. source.c has the table of backends. Drain thread. */
#pragma once

#include "source/source.h"
#include "source/streams.h"

struct backend {
	const char *name;
	const char *limits; /* for the warning when "auto" falls back to this backend */

	type_set types;
	unsigned int event_kinds; /* KIND_BIT()s */
	/* Starts sampling into @streams. May narrow @config->types. Returns its state or NULL. */
	void *(*open)(struct source_config *config, struct streams *streams, struct error *error);
	/* Optional. Sees each event in time order, may change it, and returns false to drop it. */
	bool (*filter)(void *state, struct event *event);
	void (*cpu_online)(void *state, unsigned int cpu);
	void (*stop)(void *state);
	void (*losses)(void *state, enum profile_type type, struct losses *losses);
	/* For the event with that @number in the config. The first may fail. */
	bool (*event_state)(void *state, unsigned int number, struct pyroprof_trigger_state *found);
	void (*pause_event)(void *state, unsigned int number, bool paused);
	unsigned int budget_divisor; /* how many times more than usual each hit of an event costs */
	void (*close)(void *state);
	struct control *(*control)(void *state); /* optional */
};

/* Limits @config->types to @possible, with a warning. For a one-off recording it fails instead. */
int backend_narrow(struct source_config *config, type_set possible, const char *why,
		   struct error *error);

/* The same for one event, which cannot be sampled for the reason @why. */
int backend_drop_event(struct source_config *config, const struct event_spec *spec, const char *why,
		       struct error *error);

/* The same for the counter that was to replace the timer. */
int backend_keep_timer(struct source_config *config, const char *why, struct error *error);

extern const struct backend module_backend, perf_backend;
