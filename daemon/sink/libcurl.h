/* SPDX-License-Identifier: Apache-2.0 */
/* Loads and initializes libcurl when one of its functions is first called. Any thread. */
#pragma once

/* Does so now, for a process that is about to lose the right to read the library. */
void libcurl_load(void);
