/* SPDX-License-Identifier: Apache-2.0 */
/* The three forms of a Python code object's line table. Any thread. */
#pragma once

#include "runtime/runtime.h"

/* @place is the frame's last instruction: in bytes, or in 3.10 in units of two. */
int32_t python_line_at(const struct line_table *table, int32_t place);
