// SPDX-License-Identifier: Apache-2.0
#include "source/event_types.h"

const struct event_type_info event_types[TYPE_COUNT] = {
	[TYPE_CPU] = { PYROPROF_RECORD_CPU_SAMPLE, 0, 0 },
	[TYPE_BLOCK] = { PYROPROF_RECORD_BLOCK, PYROPROF_FEATURE_WAITS, 0 },
	[TYPE_MUTEX] = { PYROPROF_RECORD_MUTEX, PYROPROF_FEATURE_WAITS, 0 },
	[TYPE_RUNQUEUE] = { PYROPROF_RECORD_RUNQUEUE, PYROPROF_FEATURE_WAITS, 0 },
	[TYPE_FAULTS] = { PYROPROF_RECORD_FAULT, PYROPROF_FEATURE_FAULTS, 0 },
	/* A process gets its heap probes once a CPU sample has shown that it is a target. */
	[TYPE_HEAP] = { PYROPROF_RECORD_ALLOCATION, PYROPROF_FEATURE_HEAP, TYPE_BIT(TYPE_CPU) },
	/* It has no samples, but a session needs some type. */
	[TYPE_GOROUTINE] = { 0, 0, TYPE_BIT(TYPE_CPU) },
};

enum profile_type event_type_of_record(unsigned int record)
{
	for_each_type(type) {
		if (record && event_types[type].record == record)
			return type;
	}
	return TYPE_COUNT;
}

type_set event_types_available(uint32_t features)
{
	type_set types = TYPE_BIT(TYPE_GOROUTINE);

	for_each_type(type) {
		if (event_types[type].record && !(event_types[type].features & ~features))
			types |= TYPE_BIT(type);
	}
	return types | (TYPES_IN_WALL & ~types ? 0 : TYPE_BIT(TYPE_WALL));
}

uint32_t event_types_records(type_set types, const struct event_list *events)
{
	type_set needed = types_of_samples(types);
	uint32_t records = 0;

	for (size_t i = 0; i < events->len; i++) {
		if (types & TYPE_BIT(events->at[i]->type))
			records |= PYROPROF_TYPE(PYROPROF_RECORD_EVENT) | PYROPROF_TRIGGER_TYPE(i);
	}
	/* As for heaps, a CPU sample shows that a process is a target. */
	if (types & event_list_types(events, KINDS_IN_USER))
		needed |= TYPE_BIT(TYPE_CPU);
	for_each_type(type)
		needed |= types & TYPE_BIT(type) ? event_types[type].also_needs : 0;
	for_each_type(type) {
		if (needed & TYPE_BIT(type) && event_types[type].record)
			records |= 1U << event_types[type].record;
	}
	return records;
}
