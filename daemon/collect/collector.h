/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The drain thread's pipeline, from a source's events to an interval. It never waits on a
 * target's file: a sample that needs one waits instead, in a queue of bounded size.
 */
#pragma once

#include "profile/interval.h"

struct collector;

/* Starts sampling. Borrows @debug_directories. Returns NULL on failure. */
struct collector *collector_open(const struct source_config *config,
				 const directory_list *debug_directories, struct error *error);
void collector_close(struct collector *collector);

/*
 * Waits for work, and does it. The wait ends when @fd is readable, which it returns, and takes at
 * most @most_ns or a tenth of a second.
 */
bool collector_poll(struct collector *collector, int fd, uint64_t most_ns);

/* Stops sampling, and finishes the samples that were taken, unless @fd becomes readable. */
void collector_stop(struct collector *collector, int fd);

/* Seals the open interval, hands it over, and begins the next. */
struct interval *collector_take(struct collector *collector);

/* Of the open interval. It has no losses before it is taken. */
const struct tally *collector_tally(const struct collector *collector);
