/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Bounds what libdw allocates for one unwind rule. A table may name register 100,000,000, or save
 * its state without end, and libdw has neither a limit nor a hook. So the program has a malloc() of
 * its own, which is the C library's but between these two calls on the same thread.
 */
#pragma once

void libdw_limit_begin(void);
void libdw_limit_end(void);
