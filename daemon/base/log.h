/* SPDX-License-Identifier: Apache-2.0 */
/*
 * Messages for the user, on standard error, from any thread. A message names the thing, the cause
 * and the remedy. Control characters are replaced, so a target's names cannot drive the terminal.
 */
#pragma once

#include "base/util.h"

void log_info(const char *format, ...) PRINTF_LIKE(1);
void log_warning(const char *format, ...) PRINTF_LIKE(1);
void log_error(const char *format, ...) PRINTF_LIKE(1);

/* A line that the next message overwrites. Shown only on a terminal. */
void log_progress(const char *format, ...) PRINTF_LIKE(1);
void log_progress_end(void); /* erases that line */

/* A failure that the caller may report, or recover from. */
struct error {
	char text[512];
};

/* Returns -1, so that a function can end with `return fail(...)`. */
int fail(struct error *error, const char *format, ...) PRINTF_LIKE(2);
