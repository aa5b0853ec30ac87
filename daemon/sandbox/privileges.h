/* SPDX-License-Identifier: Apache-2.0 */
/* For a process that is about to read what strangers wrote. It has one thread. */
#pragma once

#include <sys/resource.h>

#include "base/log.h"

/* Becomes nobody, with no capabilities and no way back. Returns -1 with errno set on failure. */
int privileges_drop(void);

void privileges_limit(int resource, rlim_t most);
