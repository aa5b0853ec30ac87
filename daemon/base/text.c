// SPDX-License-Identifier: Apache-2.0
#include "base/text.h"

#include <ctype.h>
#include <limits.h>
#include <lzma.h>
#include <stdbool.h>
#include <string.h>
#include <unistr.h>

#include "base/util.h"

#define REPLACEMENT 0xfffd

static bool is_control(ucs4_t c)
{
	return c < 0x20 || (c >= 0x7f && c < 0xa0) || c == 0x2028 || c == 0x2029;
}

static void convert(char *text, size_t size, const char *bytes, bool printable)
{
	const char *end = bytes + strlen(bytes);
	size_t used = 0;

	while (bytes < end) {
		ucs4_t c;
		int length;

		bytes += u8_mbtouc(&c, (const uint8_t *)bytes, end - bytes);
		if (printable && is_control(c))
			c = REPLACEMENT;
		length = u8_uctomb((uint8_t *)text + used, c, (int)(size - 1 - used));
		if (length < 0)
			break;
		used += length;
	}
	text[used] = '\0';
}

void text_valid(char *text, size_t size, const char *bytes)
{
	convert(text, size, bytes, false);
}

void text_printable(char *text, size_t size, const char *bytes)
{
	convert(text, size, bytes, true);
}

json_t *text_json(const char *bytes)
{
	char text[4096];

	text_printable(text, sizeof(text), bytes ?: "");
	return *text ? json_string(text) : json_null();
}

uint64_t text_checksum(uint64_t sum, const char *text)
{
	return lzma_crc64((const uint8_t *)(text ?: ""), strlen(text ?: "") + 1, sum);
}

size_t text_distance(const char *typed, const char *known)
{
	size_t row[NAME_MAX + 1], length = strnlen(known, NAME_MAX);

	for (size_t j = 0; j <= length; j++)
		row[j] = j;
	for (size_t i = 0; typed[i] && i < NAME_MAX; i++) {
		size_t diagonal = row[0]++;

		for (size_t j = 1; j <= length; j++) {
			size_t replace = diagonal + (tolower((uint8_t)typed[i]) !=
						     tolower((uint8_t)known[j - 1]));

			diagonal = row[j];
			row[j] = MIN(replace, MIN(row[j], row[j - 1]) + 1);
		}
	}
	return row[length];
}

char *first_line(FILE *file, int (*finish)(FILE *), char *line, size_t size)
{
	if (!file || !fgets(line, (int)size, file))
		*line = '\0';
	line[strcspn(line, "\n")] = '\0';
	if (file)
		finish(file);
	return line;
}
