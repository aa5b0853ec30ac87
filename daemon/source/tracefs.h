/* SPDX-License-Identifier: Apache-2.0 */
/* Looks tracepoints up in tracefs, which it only reads. Any thread. */
#pragma once

#include "model/event_spec.h"

/* The directory that has the groups of tracepoints. Returns NULL on failure. */
const char *tracefs_events(struct error *error);

/* Gives the number of @spec's tracepoint, and where its record has the field to weigh by. */
int tracefs_find(const struct event_spec *spec, uint64_t *id, struct pyroprof_operand *field,
		 struct error *error);
