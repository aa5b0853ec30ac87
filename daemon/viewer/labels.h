/* SPDX-License-Identifier: Apache-2.0 */
/* Reads the labels that the page's user has picked. Any thread. */
#pragma once

#include "report/filter.h"

/*
 * Fills the zeroed @filter from @lines, which are each KEY=VALUE. If one would read as another
 * operator, or there are too many, it returns false and leaves @filter empty. The page applies
 * them all to a range again, so that only costs time.
 */
bool labels_filter(struct filter *filter, const char *lines);
