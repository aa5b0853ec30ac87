/* SPDX-License-Identifier: Apache-2.0 */
/* Turns an event into what this kernel needs to sample it, and explains refusals. Any thread. */
#pragma once

#include "model/event_spec.h"

#define TRIGGER_OF_TICKS (PYROPROF_MAX_TRIGGERS - 1)

int trigger_define(const struct event_spec *spec, struct pyroprof_trigger *trigger,
		   struct error *error);

/* Defines a counter of cycles to take the timer's place. It measures their rate on this thread. */
int trigger_define_ticks(struct pyroprof_trigger *trigger, struct error *error);

/* The PYROPROF_FEATURE_ bits that the module needs for @spec. */
uint32_t trigger_features(const struct event_spec *spec);

/* The cause and the remedy when an event of @kind fails to start with the errno @number. */
const char *trigger_explain(enum event_kind kind, int number);

/* Opens a counter that would sample this thread, and closes it. Returns 0 or an errno. */
int trigger_try_counter(uint32_t perf_type, uint64_t config);
