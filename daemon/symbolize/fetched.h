/* SPDX-License-Identifier: Apache-2.0 */
/* Gives an interval's images their debug files from debuginfod. Naming thread. */
#pragma once

#include "symbolize/debuginfod.h"
#include "symbolize/symbolize.h"

/*
 * Uses the files that have come, asks for the others, and waits for no server. The helpers of
 * @symbolizer must have the cache among their directories.
 */
void fetched_attach(struct debuginfod *client, const struct interval *interval,
		    const struct symbolizer *symbolizer);
