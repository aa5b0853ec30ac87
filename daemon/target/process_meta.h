/* SPDX-License-Identifier: Apache-2.0 */
/* The facts that differ among the processes of a cgroup. Only those that a rule reads are read. */
#pragma once

#include "process/processes.h"
#include "target/relabel.h"

/* A set of facts for the functions below; 0 if there is none. */
unsigned int process_meta_wanted(const relabel_rules *rules);

bool process_meta_includes(const char *name);

/* Prepares to read the @wanted facts. Some, such as the command line, can hang. */
struct meta_read *process_meta_new(unsigned int wanted, const struct process *process,
				   const char *root);

/* Reads them, unless that has been started. It does not wait for a stuck process. */
void process_meta_start(struct meta_read *read, struct proc_reader *reader);

/* Whether the read hangs, but began so lately that it may well end soon. */
bool process_meta_is_due(const struct meta_read *read);

/* Adds them to @meta, and returns true, if they have come. */
bool process_meta_take(const struct meta_read *read, packed_pairs *meta);

/* Takes NULL. */
void process_meta_free(struct meta_read *read);

/* Sets each to relabel_varies. */
void process_meta_vary(unsigned int wanted, pair_list *meta);
