/* SPDX-License-Identifier: Apache-2.0 */
/*
 * The terminal on standard input and output, through ncurses, which is loaded on first use. While
 * it is open, exit() and every fatal signal that can be caught restore it. Main thread.
 */
#pragma once

#include "base/log.h"
#include "top/line.h"

/* A key is one of these, or else a byte. */
enum {
	PRESS_NONE = 256,
	PRESS_UP,
	PRESS_DOWN,
	PRESS_LEFT,
	PRESS_RIGHT,
	PRESS_PAGE_UP,
	PRESS_PAGE_DOWN,
	PRESS_HOME,
	PRESS_END,
	PRESS_ENTER,
	PRESS_ESCAPE,
	PRESS_BACKSPACE,
	PRESS_OTHER,
};

struct size {
	int width, height;
};

/* Whether both streams are a terminal, and one that can move its cursor. */
bool terminal_is_usable(void);

int terminal_open(struct error *error);
void terminal_close(void);

/* Gives the terminal back to the shell until the next terminal_draw(), which redraws it all. */
void terminal_release(void);

/* Follows any change of size. */
struct size terminal_size(void);

/* Each line of @screen must fit. */
void terminal_draw(const line_list *screen);

/* Returns PRESS_NONE if no key is waiting. */
int terminal_key(void);
