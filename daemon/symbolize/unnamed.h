/* SPDX-License-Identifier: Apache-2.0 */
/* Finds the stripped files that leave much of an interval without names. Naming thread. */
#pragma once

#include "aggregate/interval.h"

/* Whether it is in a file that was read, and has neither a symbol nor a name from DWARF. */
bool location_is_unnamed(const struct interval_location *location);

/* Says which files those are, and how to get their names. */
void unnamed_tell(const struct interval *interval, bool servers_were_asked);
