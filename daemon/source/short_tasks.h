/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Samples of the short-lived tasks in a process tree, for the perf source. Drain thread.
 *
 * A new task's timer starts a whole period, so a task that ends sooner is never sampled. While that
 * would miss much of the tree's time, each task that forks gets a second, faster timer, which its
 * children inherit. That timer's samples are thinned at random to the rate that was asked for, and
 * take the place of the first timer's. No event is ever opened on a task outside the tree.
 */
#pragma once

#include "source/perf_set.h"

struct short_tasks;

/* @samples is the tree's running perf set. The faster timers copy its settings. */
struct short_tasks *short_tasks_new(const struct perf_set *samples);

/* Takes every event in time order, and returns false to drop it. May change a sample's weight. */
bool short_tasks_filter(struct short_tasks *tasks, struct event *event);

void short_tasks_stop(struct short_tasks *tasks);
void short_tasks_free(struct short_tasks *tasks);
