/* SPDX-License-Identifier: Apache-2.0 */
/* Parsing that the subcommands share. Each parser reports a bad value itself and returns false. */
#pragma once

#include "base/util.h"

/* Reports bad usage of @command, with a pointer to its help, and returns EXIT_USAGE. */
int usage_error(const char *command, const char *format, ...) PRINTF_LIKE(2);

/* Reports what getopt_long() meant by returning '?' or ':'. Its option string starts with ':'. */
int usage_bad_option(const char *command, int result, char **argv);

bool parse_number(const char *option, const char *text, uint64_t min, uint64_t max,
		  uint64_t *number);

/* Takes bytes, or a number with K, M or G, which count in 1024s; "64KiB" and "64kB" also do. */
bool parse_size(const char *option, const char *text, uint64_t min, uint64_t max, uint64_t *size);

/* Takes "30" (seconds), "1.5s", "250ms", "2m30s", "1h" or "7d". */
bool parse_duration(const char *option, const char *text, uint64_t *ns);
