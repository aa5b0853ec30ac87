// SPDX-License-Identifier: Apache-2.0
#include "heap/ended.h"

#include <time.h>

#include "pprof/value.h"

void ended_add(ended_list *list, uint32_t pid, struct blocks *blocks, const struct growth *growth,
	       const char *why)
{
	vec_push(list, { pid, *blocks, *growth, why, clock_ns(CLOCK_REALTIME), why != NULL });
	*blocks = (struct blocks){ 0 };
}

static void let_go(ended_list *list, size_t index, bool keep)
{
	if (keep) {
		list->at[index].is_alive = false;
		return;
	}
	blocks_clear(&list->at[index].blocks);
	vec_remove(list, index);
}

void ended_forget(ended_list *list, uint32_t pid, bool keep)
{
	for (size_t i = list->len; i--;) {
		if (list->at[i].pid == pid && list->at[i].is_alive)
			let_go(list, i, keep);
	}
}

void ended_sweep(ended_list *list, struct processes *processes, bool keep)
{
	for (size_t i = list->len; i--;) {
		if (list->at[i].is_alive && !processes_find(processes, list->at[i].pid))
			let_go(list, i, keep);
	}
}

static void explain(const struct ended_watch *watch, struct interval *interval)
{
	time_t seconds = (time_t)(watch->time / NS_PER_SEC);
	char size[VALUE_TEXT_SIZE], when[32];
	struct tm parts;

	strftime(when, sizeof(when), "%F %T UTC", gmtime_r(&seconds, &parts));
	interval_add_note(
		interval,
		"the watch of %s (process %u) ended at %s, since %s: the %s in use then are kept here, though they may have been freed since",
		watch->growth.comm, watch->pid, when, watch->why,
		value_format((int64_t)blocks_in_use(&watch->blocks), "bytes", size));
}

void ended_report(const ended_list *list, struct interval *interval)
{
	vec_for_each(watch, list) {
		blocks_report(&watch->blocks, interval);
		if (watch->why)
			explain(watch, interval);
		else
			growth_report(&watch->growth, watch->pid, true,
				      blocks_in_use(&watch->blocks), interval);
	}
}

void ended_mark(const ended_list *list, uint64_t now)
{
	vec_for_each(watch, list)
		blocks_mark(&watch->blocks, now);
}

void ended_free(ended_list *list)
{
	vec_for_each(watch, list)
		blocks_clear(&watch->blocks);
	vec_free(list);
}
