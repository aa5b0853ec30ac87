/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The collector's state, and the path of one event. A sample gets its target, and is unwound,
 * labelled and added. Side-band records go to the modules that track them. Drain thread.
 */
#pragma once

#include "aggregate/open_profiles.h"
#include "collect/deferred.h"
#include "collect/dumps.h"
#include "collect/open_waits.h"
#include "heap/heaps.h"
#include "lang/expected_files.h"
#include "lang/jit/unwinder.h"
#include "lang/labels/request_labels.h"
#include "lang/merge_frames.h"
#include "lang/walkers.h"
#include "probe/user_events.h"
#include "process/clocks.h"

struct collector {
	struct source *source;
	struct pool *pool;
	struct pool *quick; /* helpers for short jobs, which must not queue behind parsing */
	struct workers workers;
	struct binaries binaries;
	struct processes processes;
	struct threads clocks;
	struct targets targets;
	struct rules *rules;
	frame_list frames;
	struct deferred_queue deferred;
	struct open_waits open_waits;
	struct work_queue page_ins;
	struct dumps dumps;
	struct heaps heaps;
	struct user_events user_events;
	uint64_t kernel_budget, paused_events; /* the second since the interval began */
	struct walkers walkers;
	struct functions functions;
	struct jit_unwinder jit_unwinder;
	struct contexts contexts;
	struct merge_scratch merge_scratch;
	struct request_labels request_labels; /* scratch */
	packed_pairs labels; /* scratch */
	struct open_profiles profiles;
	uint32_t awaiting_exec; /* the command's pid, until its exec */
	struct expected_files expected_files;
	bool keeps_tids;
	bool notes_unwalked; /* a recording by perf says what the module would add */
	const struct runtime *unwalked; /* the first interpreter that it found running */
	uint64_t period_ns;
	uint64_t accept_after, accept_until; /* splits the time in which two sources overlap */
	uint64_t ends_at; /* the last interval's end, if sampling must go on to list open waits */
	uint64_t drained_at, swept_at, stopped_at, last_spawn_at;
};

/* The @context of each is a collector. */
void pipeline_on_event(void *context, const struct event *event);
void pipeline_on_open_wait(void *context, const struct event *event);
walk_resumer pipeline_resume;
dump_handler pipeline_on_dump;

/* Sets the collector's @labels to its @request_labels, with their base. */
void pipeline_join_labels(struct collector *collector, const struct owner *owner, uint64_t time,
			  bool *overflowed);

/* Lists in @interval each endpoint that is to be scraped for it, once. */
void scrape_list_fill(struct targets *targets, struct interval *interval);
