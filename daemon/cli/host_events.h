/* SPDX-License-Identifier: Apache-2.0 */
/* The events that this host can sample. Main thread. */
#pragma once

#include "cli/doctor.h"

/* For `record -e list`. */
void host_events_print(void);

/* For doctor: which kinds of event the kernel has, and what it lacks for the others. */
void host_events_check(struct findings *findings);
