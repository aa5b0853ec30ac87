/* SPDX-License-Identifier: Apache-2.0 */
/*
 * What watches had seen when they ended. If it were dropped, a leak would look cured. Drain thread.
 */
#pragma once

#include "heap/blocks.h"
#include "heap/growth.h"

struct ended_watch {
	uint32_t pid;
	struct blocks blocks;
	struct growth growth;
	const char *why; /* NULL if the process has ended too */
	uint64_t time; /* by the wall clock */
	bool is_alive; /* the process */
};

typedef VEC(struct ended_watch) ended_list;

/* Takes over @blocks, and leaves them empty. */
void ended_add(ended_list *list, uint32_t pid, struct blocks *blocks, const struct growth *growth,
	       const char *why);

/* The process has gone, or has been replaced by an exec. With @keep, its blocks stay for good. */
void ended_forget(ended_list *list, uint32_t pid, bool keep);

/* The same for each process that is no longer known. */
void ended_sweep(ended_list *list, struct processes *processes, bool keep);

/* As blocks_report(), with a note for each; and as blocks_mark(). */
void ended_report(const ended_list *list, struct interval *interval);
void ended_mark(const ended_list *list, uint64_t now);

void ended_free(ended_list *list);
