/* SPDX-License-Identifier: Apache-2.0 */
/*
 * A line of styled text, measured in a terminal's columns. Whatever is added becomes characters
 * that the locale can print, so no name can move the cursor or reorder the line. Main thread.
 */
#pragma once

#include <wchar.h>

#include "base/vec.h"

enum style {
	STYLE_PLAIN,
	STYLE_DIM,
	STYLE_BOLD,
	STYLE_ACCENT,
	STYLE_KERNEL,
	STYLE_WARNING,
	STYLE_CHOSEN,
	STYLE_BAR, /* of a chart; no band covers these two, since bars would read upside down */
	STYLE_OLD_BAR,
	STYLE_COUNT,
};

/* A style for a whole line, to the terminal's edge, in place of its characters' own. */
enum band {
	BAND_NONE,
	BAND_TITLE,
	BAND_CURSOR,
	BAND_COUNT,
};

struct glyph {
	wchar_t character;
	enum style style;
};

/* A zeroed one is empty. */
struct line {
	VEC(struct glyph) glyphs;
	int width;
	enum band band;
};

typedef VEC(struct line) line_list;

/* Returns @fancy, which is UTF-8, if the locale can print it, and otherwise @plain. */
const char *line_symbol(const char *fancy, const char *plain);

/* Texts are UTF-8, and need not be valid. */
int line_measure(const char *text);
void line_add(struct line *line, enum style style, const char *text);
void line_addf(struct line *line, enum style style, const char *format, ...) PRINTF_LIKE(3);

/* Cuts the line to @width, with a mark if that loses anything. */
void line_cut(struct line *line, int width);
void line_pad(struct line *line, int width);

/* Removes the blanks at the end. */
void line_trim(struct line *line);

/* Adds @text in exactly @width columns, and then a gap. */
void line_add_cell(struct line *line, enum style style, const char *text, int width);

/* Appends an empty line. The result is valid until the next one. */
struct line *lines_add(line_list *lines);

/* Removes all but the first @count. */
void lines_keep(line_list *lines, size_t count);
void lines_free(line_list *lines);
