/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The profile types that the module samples, with the record that carries each. A new event type
 * is a row here, a row in model/types.c, and a trigger in the module. Any thread.
 */
#pragma once

#include <uapi/pyroprof.h>

#include "model/event_spec.h"

struct event_type_info {
	enum pyroprof_record_type record; /* 0 if the module does not sample this type */
	uint32_t features; /* the PYROPROF_FEATURE_ bits that this type needs */
	type_set also_needs; /* the types that must be sampled with it */
};

extern const struct event_type_info event_types[TYPE_COUNT];

/* Returns TYPE_COUNT for a record that is not a sample. */
enum profile_type event_type_of_record(unsigned int record);

/* The types that a module with @features can sample. */
type_set event_types_available(uint32_t features);

/* The mask of records to ask the module for, with the bit of each trigger for SET_CGROUP. */
uint32_t event_types_records(type_set types, const struct event_list *events);
