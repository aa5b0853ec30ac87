/* SPDX-License-Identifier: Apache-2.0 */
/*
 * An event that the user names with -e or in the config: a counter, a tracepoint or a function.
 * Parsing reads nothing of the host's, so a report can use the same words. Main thread; but a
 * parsed event never changes and is never freed, so any thread may read it.
 */
#pragma once

#include <uapi/pyroprof.h>

#include "model/types.h"

/* Exceptions, managed allocations and the CPU's counter take the other triggers. */
#define EVENTS_MAX (PYROPROF_MAX_TRIGGERS - 3)
#define EVENT_TEXT_MAX 512
#define EVENT_SIZE_MAX (UINT64_C(1) << 44) /* a larger weight counts as this, so that sums fit */
#define EVENT_ARGUMENTS_MAX 6 /* those in registers on every architecture */
#define USDT_ARGUMENTS_MAX 12

enum event_kind {
	KIND_COUNTER,
	KIND_TRACEPOINT,
	KIND_KPROBE,
	KIND_UPROBE,
	KIND_USDT,
	KIND_EXCEPTIONS,
	KIND_ALLOC,
};

#define KIND_BIT(kind) (1U << (kind))
/* Any file may have the functions of these, since they are those of whichever runtime it holds. */
#define KINDS_OF_RUNTIMES (KIND_BIT(KIND_EXCEPTIONS) | KIND_BIT(KIND_ALLOC))
#define KINDS_IN_USER (KIND_BIT(KIND_UPROBE) | KIND_BIT(KIND_USDT) | KINDS_OF_RUNTIMES)

/* The argument of a function that its events are weighed by. */
struct event_argument {
	uint8_t number; /* from 1; or 0 for none */
	uint8_t size, is_signed;
};

struct event_spec {
	const char *text; /* as the user gave it */
	enum event_kind kind;
	enum profile_type type;

	uint32_t perf_type; /* these three are a counter's */
	uint64_t config, period; /* a period of 0 follows the rate */

	const char *place; /* a tracepoint's group, or a file; or "" */
	const char *function; /* or a tracepoint's name, or USDT's PROVIDER:NAME; or "" */
	const char *field; /* of a tracepoint, to weigh by; or NULL */
	struct event_argument argument;
};

/* Whether it is a counter that the kernel steps one event at a time, such as context-switches. */
bool is_software_event(const struct event_spec *spec);

/* The index of an event is the number of its trigger in the module. */
struct event_list {
	const struct event_spec *at[PYROPROF_MAX_TRIGGERS];
	size_t len;
};

/* A counter that perf has a name for. */
struct counter_name {
	char name[32];
	const char *alias; /* or NULL */
	uint32_t perf_type;
	uint64_t config;
};

extern const struct event_spec exceptions_event, alloc_event;

/* The same @text always gives the same pointer. Returns NULL on failure. */
const struct event_spec *event_spec_parse(const char *text, struct error *error);

/* Parses @text, and adds it unless it is there already. Two events may not share a name. */
int event_list_add(struct event_list *list, const char *text, struct error *error);

/* The types of those events in @list whose kinds are among the KIND_BIT()s of @kinds. */
type_set event_list_types(const struct event_list *list, unsigned int kinds);

/* Whether sampling the tracepoint GROUP:NAME would fire it again. */
bool tracepoint_feeds_itself(const char *name);

/* Gives counter number @index, or returns false past the last. */
bool counter_name_at(size_t index, struct counter_name *counter);
