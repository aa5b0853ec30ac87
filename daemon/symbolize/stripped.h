/* SPDX-License-Identifier: Apache-2.0 */
/* Finds debug files for an interval's stripped files. Only for the thread that symbolizes. */
#pragma once

#include "symbolize/debuginfod.h"
#include "symbolize/symbolize.h"

/*
 * Attaches the debug files that debuginfod has delivered, and requests the others without waiting.
 * The helpers of @symbolizer must have debuginfod's cache among their debug directories.
 */
void stripped_fetch(struct debuginfod *client, const struct interval *interval,
		    const struct symbolizer *symbolizer);

/*
 * Logs the files that leave much of the interval without names, and how to get those names. @logged
 * has the paths that earlier calls have logged, which it borrows from their intervals.
 */
void stripped_log(const struct interval *interval, bool servers_were_asked, struct table *logged);
