/* SPDX-License-Identifier: Apache-2.0 */
/* The seccomp filter for a process that is about to parse what strangers wrote. */
#pragma once

/*
 * From now on the caller, which has one thread and has called privileges_drop(), can only allocate,
 * use its descriptors and open files for reading. Returns -1 with errno set on failure.
 */
int seccomp_restrict(void);
