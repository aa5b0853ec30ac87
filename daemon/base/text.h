/* SPDX-License-Identifier: Apache-2.0 */
/* Turns foreign bytes, such as thread and symbol names, into text. Any thread. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>

/* Copies @bytes as valid UTF-8, with U+FFFD for what is not, cut at a character to fit @size. */
void text_valid(char *text, size_t size, const char *bytes);

/* The same, and replaces control characters too: for terminals and line-based formats. */
void text_printable(char *text, size_t size, const char *bytes);

/* The same as a JSON string, or null if @bytes is NULL or empty. */
json_t *text_json(const char *bytes);

/* Adds @text, which may be NULL, to a CRC-64 @sum. Stored files depend on the result. */
uint64_t text_checksum(uint64_t sum, const char *text);
