/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the CPython thread states that the sampled thread is running. Sandbox only. */
#pragma once

#include "lang/python/python.h"
#include "sandbox/lang/walker_program.h"

enum {
	THREAD = SLOT_FIRST_OWN, /* the state that was found */
	FLOOR, /* where on the stack the search for states goes on */
	FRAME,
	CODE,
	OBJECT,
	SIZE,
	FIRST_LEVEL, /* the first of two slots for each level of the HAMT */
	LABELLED = FIRST_LEVEL, /* at first, THREAD if its labels can be trusted; else 0 */
};

/*
 * The steps that the next statement adds run for each running state, innermost first. There are
 * several if one interpreter has called another. The steps must not change THREAD or FLOOR. @head
 * is the address of the variable that points to the first interpreter.
 */
#define for_each_running_state(steps, of, head) \
	for (size_t loop = python_state_open(steps, of, head); loop; loop = step_close(steps, loop))

size_t python_state_open(struct walker_program *steps, const struct python_offsets *of,
			 uint64_t head);
