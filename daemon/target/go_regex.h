/* SPDX-License-Identifier: Apache-2.0 */
/* Translates a regex from Go's syntax into PCRE2's. Any thread. */
#pragma once

#include "base/vec.h"

struct go_regex {
	VEC(char) text; /* with its NUL */
	VEC(size_t) offsets; /* for each byte of @text, its offset in what the user wrote */
};

/* Syntax that neither engine accepts is left for PCRE2 to refuse. */
struct go_regex go_regex_translate(const char *regex);
void go_regex_free(struct go_regex *translated);
