/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Go's frames, and its switches between a goroutine's stack and its thread's own, the system stack.
 * A sample copies the stack that the thread is on, and Go's walker reads the other. Drain thread.
 */
#pragma once

#include "unwind/cursor.h"

/* Fills in @rule for its address in @function, and returns its kind. */
enum rule_kind go_rule(const struct pclntab *table, const struct go_function *function,
		       uint64_t address, struct rule *rule);

/* As step_to_caller(), for the kinds of rule that are Go's own. */
enum walk_end go_step(struct cursor *cursor);

/* Makes @cursor read another copy that holds its stack pointer. Returns false if there is none. */
bool go_find_stack(struct cursor *cursor);

/* Likewise for a frame pointer chain from the walker that starts at @cursor's frame pointer. */
bool go_find_chain(struct cursor *cursor);
