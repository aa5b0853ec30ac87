/* SPDX-License-Identifier: Apache-2.0 */
/* One profile less another, matched by function name. One thread at a time. */
#pragma once

#include "base/log.h"
#include "profile/profile.h"

/*
 * The result has the samples of @after, and those of @base scaled to the same duration, negated and
 * labelled as pprof's -diff_base does it. Returns NULL if their types differ.
 */
struct profile *profile_difference(struct profile *after, struct profile *base,
				   struct error *error);
