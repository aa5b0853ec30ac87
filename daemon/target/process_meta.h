/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the per-process meta labels that the rules use, such as the command line. Drain thread. */
#pragma once

#include "process/processes.h"
#include "target/relabel.h"

/* The per-process labels that @rules use, as a bit mask for the functions below. */
unsigned int process_meta_wanted(const relabel_rules *rules);

bool process_meta_includes(const char *name);

/* Prepares to read the @wanted labels. Reading some of them can hang. */
struct meta_read *process_meta_new(unsigned int wanted, const struct process *process,
				   const char *root);

/* Starts the read, unless it was started before. Does not wait for a stuck process. */
void process_meta_start(struct meta_read *read, struct proc_reader *reader);

/* Whether the read hangs, but began so recently that it may still end soon. */
bool process_meta_is_due(const struct meta_read *read);

/* If the read is done, adds its labels to @meta and returns true. */
bool process_meta_take(const struct meta_read *read, packed_pairs *meta);

void process_meta_free(struct meta_read *read);

/* Sets each of the @wanted labels to relabel_varies. */
void process_meta_vary(unsigned int wanted, pair_list *meta);
