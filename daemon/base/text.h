/* SPDX-License-Identifier: Apache-2.0 */
/* Turns untrusted bytes, such as thread and symbol names, into valid text. Any thread. */
#pragma once

#include <jansson.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#define TEXT_REPLACEMENT_SIZE 3 /* U+FFFD in UTF-8, the most that one invalid byte becomes */

/* Copies @bytes as UTF-8, with U+FFFD for invalid sequences, cut at a character to fit @size. */
void text_valid(char *text, size_t size, const char *bytes);

/* Like text_valid(), but also replaces control characters: for terminals and line formats. */
void text_printable(char *text, size_t size, const char *bytes);

/* Returns text_printable() of @bytes as a JSON string, or JSON null if @bytes is NULL or empty. */
json_t *text_json(const char *bytes);

/* Adds @text, which may be NULL, to a CRC-64 @sum. Stored files depend on the result. */
uint64_t text_checksum(uint64_t sum, const char *text);

/* How many bytes must be added, removed or replaced to make one name the other, in any case. */
size_t text_distance(const char *typed, const char *known);

/* Returns @line: the first of @file without its newline, or empty. @finish closes @file, if any. */
char *first_line(FILE *file, int (*finish)(FILE *), char *line, size_t size);
