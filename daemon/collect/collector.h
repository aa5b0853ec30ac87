/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The drain thread's loop, which turns a source's events into intervals. It never waits on a
 * target's file: a sample that needs one waits instead, in a queue of bounded size.
 */
#pragma once

#include <jansson.h>

#include "aggregate/interval.h"
#include "target/settings.h"

struct collector;

/* Keeps stack bytes out of core dumps, and allows many descriptors. Children inherit both. */
void collector_prepare_process(void);

/* Starts sampling. Borrows @targeting and @debug_directories. Returns NULL on failure. */
struct collector *collector_open(const struct source_config *config,
				 const struct targeting *targeting,
				 const text_list *debug_directories, struct error *error);
void collector_close(struct collector *collector);

/* Waits up to @most_ns or 2 s for work, and does it. Returns true, early, if @fd is readable. */
bool collector_poll(struct collector *collector, int fd, uint64_t most_ns);

/* Whether a process may still lack its uprobes or its interpreter's walker. */
bool collector_is_attaching(const struct collector *collector);

/* Starts on the probes of the command, which is about to run the file @program. It may hang. */
void collector_expect(struct collector *collector, const char *program);

/* Fails if the files of an event on a user function were found, and do not have that function. */
int collector_check_probes(const struct collector *collector, struct error *error);

/* Sets the size past which an interval's new stacks are cut, as in interval_add_within(). */
void collector_limit_size(struct collector *collector, size_t size);

/* Tells threads of one name apart. That multiplies the samples of a pool, so the daemon does not.
 */
void collector_keep_tids(struct collector *collector);

/* Discards the open interval, and begins another. */
void collector_begin_again(struct collector *collector);

/*
 * Starts adding the unfinished waits, and reading the profiles that runtimes keep, ahead of
 * collector_take(). A stop or a switch does so too.
 */
void collector_close_interval(struct collector *collector);
bool collector_is_closing_interval(const struct collector *collector);

/* Stops sampling, and finishes the samples that were taken, unless @fd becomes readable. */
void collector_stop(struct collector *collector, int fd);

/* Seals the open interval, hands it over, and begins the next. */
struct interval *collector_take(struct collector *collector);

/* Whether samples wait for their files, so that they would go into the next interval. */
bool collector_has_deferred(const struct collector *collector);

/* Whether the kernel's symbols are being read, so that an interval taken now would lack them. */
bool collector_is_reading_kallsyms(const struct collector *collector);

/*
 * Like collector_take(), and the next interval is sampled by @config, which has the same scope. No
 * moment is missed or counted twice. Returns NULL, and changes nothing, on failure.
 */
struct interval *collector_switch(struct collector *collector, const struct source_config *config,
				  const struct targeting *targeting, struct error *error);

/* Like collector_switch() when only the rate changes. Heaps stay watched. */
struct interval *collector_change_rate(struct collector *collector,
				       const struct source_config *config,
				       const struct targeting *targeting, struct error *error);

/* Borrows @targeting in place of the previous one, for all later samples. */
void collector_retarget(struct collector *collector, const struct targeting *targeting);

/* As targets_list(). */
json_t *collector_targets(struct collector *collector);

/* Begins another CPU interval, for @service or NULL for all. End it before closing. */
struct open_profile *collector_begin_profile(struct collector *collector, const char *service);
struct interval *collector_end_profile(struct collector *collector,
				       struct open_profile *open_profile);

/*
 * Ends *@open_profile unless it is NULL, and at the same moment begins one of all types in its
 * place.
 * @with_heaps adds the heap blocks that are in use to the one that ends.
 */
struct interval *collector_renew_profile(struct collector *collector,
					 struct open_profile **open_profile, bool with_heaps);

/* The open interval. Its losses are filled in only when it is taken. */
struct interval *collector_peek(const struct collector *collector);
uint64_t collector_began_at(const struct collector *collector);

/* The profile types that the source delivers. */
type_set collector_types(const struct collector *collector);

/* See source_fallback(). */
const struct error *collector_fallback(const struct collector *collector);
