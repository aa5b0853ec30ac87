// SPDX-License-Identifier: Apache-2.0
#include "top/line.h"

#include <limits.h>
#include <stdarg.h>
#include <stdio.h>
#include <unictype.h>
#include <unistr.h>

#define REPLACEMENT 0xfffd
#define ELLIPSIS 0x2026
#define CELL_GAP 2

/* Format characters are invisible, and some of them reverse the text around them. */
static bool is_printable(ucs4_t character)
{
	char bytes[MB_LEN_MAX];
	mbstate_t state = { 0 };

	if (character < 0x80)
		return character >= ' ' && character != 0x7f;
	return wcwidth((wchar_t)character) >= 0 &&
	       wcrtomb(bytes, (wchar_t)character, &state) != (size_t)-1 &&
	       !uc_is_general_category_withtable(character, UC_CATEGORY_MASK_Cf);
}

static ucs4_t next_character(const char **text)
{
	ucs4_t character;

	*text += u8_mbtouc(&character, (const uint8_t *)*text, strnlen(*text, 4));
	return character;
}

static wchar_t printable(ucs4_t character)
{
	if (is_printable(character))
		return (wchar_t)character;
	return is_printable(REPLACEMENT) ? REPLACEMENT : L'?';
}

const char *line_symbol(const char *fancy, const char *plain)
{
	for (const char *rest = fancy; *rest;) {
		if (!is_printable(next_character(&rest)))
			return plain;
	}
	return fancy;
}

int line_measure(const char *text)
{
	int width = 0;

	while (*text)
		width += wcwidth(printable(next_character(&text)));
	return width;
}

static void add_glyph(struct line *line, enum style style, wchar_t character)
{
	vec_push(&line->glyphs, { character, style });
	line->width += wcwidth(character);
}

void line_add(struct line *line, enum style style, const char *text)
{
	while (*text)
		add_glyph(line, style, printable(next_character(&text)));
}

void line_addf(struct line *line, enum style style, const char *format, ...)
{
	va_list arguments;
	char text[1024];

	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	line_add(line, style, text);
}

void line_cut(struct line *line, int width)
{
	struct glyph last = { 0 };

	if (line->width <= width)
		return;
	while (line->glyphs.len && line->width >= width) {
		last = line->glyphs.at[--line->glyphs.len];
		line->width -= wcwidth(last.character);
	}
	if (width > 0)
		add_glyph(line, last.style, is_printable(ELLIPSIS) ? ELLIPSIS : L'~');
}

void line_pad(struct line *line, int width)
{
	while (line->width < width)
		add_glyph(line, STYLE_PLAIN, L' ');
}

void line_trim(struct line *line)
{
	while (line->glyphs.len && line->glyphs.at[line->glyphs.len - 1].character == L' ') {
		line->glyphs.len--;
		line->width--;
	}
}

void line_add_cell(struct line *line, enum style style, const char *text, int width)
{
	int end = line->width + width;

	line_add(line, style, text);
	line_cut(line, end);
	line_pad(line, end + CELL_GAP);
}

struct line *lines_add(line_list *lines)
{
	vec_push(lines, { .width = 0 });
	return &lines->at[lines->len - 1];
}

void lines_keep(line_list *lines, size_t count)
{
	for (; lines->len > count; lines->len--)
		vec_free(&lines->at[lines->len - 1].glyphs);
}

void lines_free(line_list *lines)
{
	lines_keep(lines, 0);
	vec_free(lines);
}
