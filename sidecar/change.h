/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Turns what an endpoint gave into what happened in one interval. Samples keep their labels in the
 * two types in which Go records a program's own: CPU and goroutines.
 */
#pragma once

#include "pprof/profile.h"

/* For a profile that is of one interval already. */
struct profile *change_as_given(enum profile_type type, const Pprof__Profile *now);

/*
 * For one that counts from its process's start. With no @before, only what is in use is known. If
 * the process has started again, all that it has counted is new.
 */
struct profile *change_since(enum profile_type type, const Pprof__Profile *now,
			     const Pprof__Profile *before);
