/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the variables of Go's runtime that its dump starts from. Sandbox only. */
#pragma once

#include "lang/go/go.h"
#include "sandbox/lang/walker_program.h"

/* Sets PART_DUMP, unless the version is too old. */
void go_variables_find(struct walker_program *steps, const struct go_offsets *row);
