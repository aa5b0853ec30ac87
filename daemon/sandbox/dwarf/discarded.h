/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A linker leaves the lines of a function that it discards at address 0, from where a long one
 * reaches into real code. libdw sorts all of a unit's rows together, and so would give that code
 * the discarded function's lines. Sandbox only.
 */
#pragma once

#include "sandbox/dwarf/sections.h"

/* Moves those lines of @unit to addresses that no code has. libdw must not have read them yet. */
void discarded_lines_move(Dwarf_Die *unit, const struct dwarf_sections *sections);
