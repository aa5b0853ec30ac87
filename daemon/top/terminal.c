// SPDX-License-Identifier: Apache-2.0
#include "top/terminal.h"

/* Curses' macros would refer to its variables, which a library that is loaded late cannot give. */
#define NCURSES_NOMACROS
#define NCURSES_WIDECHAR 1
#include <curses.h>
#include <signal.h>
#include <sys/ioctl.h>
#include <term.h>
#include <termios.h>
#include <unistd.h>

#include "base/library.h"

#define CALL(name) LIBRARY_FUNCTION(&ncurses, name)
#define ESCAPE_MS 50 /* how long Esc may be the start of another key */
#define FALLBACK_TERM "vt100"

static struct library ncurses = { .soname = NCURSES_SONAME };

/* Signal handlers read this. */
static struct {
	WINDOW *window;
	attr_t styles[STYLE_COUNT], bands[BAND_COUNT];
	struct termios modes; /* the shell's */
	char reset[256]; /* undoes what curses sends at its start */
	size_t reset_size;
	volatile sig_atomic_t is_taken;
} terminal;

bool terminal_is_usable(void)
{
	const char *name = getenv("TERM");

	return isatty(STDIN_FILENO) && isatty(STDOUT_FILENO) && name && *name &&
	       strcmp(name, "dumb") != 0;
}

/* endwin() is not safe in a signal handler, so its bytes are prepared beforehand. */
static void restore(void)
{
	if (terminal.is_taken && !tcsetattr(STDOUT_FILENO, TCSANOW, &terminal.modes))
		terminal.is_taken = write(STDOUT_FILENO, terminal.reset, terminal.reset_size) < 0;
}

static void on_fatal_signal(int number)
{
	restore();
	raise(number);
}

static int add_to_reset(int byte)
{
	if (terminal.reset_size < sizeof(terminal.reset))
		terminal.reset[terminal.reset_size++] = (char)byte;
	return byte;
}

static void prepare_restore(void)
{
	static char *const capabilities[] = { "sgr0", "cnorm", "rmkx", "rmcup" };
	const struct sigaction fatal = { .sa_handler = on_fatal_signal, .sa_flags = SA_RESETHAND };

	for (size_t i = 0; i < ARRAY_SIZE(capabilities); i++) {
		const char *bytes = CALL(tigetstr)(capabilities[i]);

		if (bytes)
			CALL(tputs)(bytes, 1, add_to_reset);
	}
	atexit(restore);
	for (int number = 1; number <= SIGRTMAX; number++) {
		bool is_fatal = number != SIGCHLD && number != SIGCONT && number != SIGURG &&
				number != SIGWINCH && number != SIGTSTP && number != SIGTTIN &&
				number != SIGTTOU;
		struct sigaction old;

		if (is_fatal && !sigaction(number, NULL, &old) && old.sa_handler == SIG_DFL)
			sigaction(number, &fatal, NULL);
	}
}

static attr_t color(short foreground, short background)
{
	static short pairs;

	CALL(init_pair)(++pairs, foreground, background);
	return CALL(COLOR_PAIR)(pairs);
}

static void choose_styles(void)
{
	const char *no_color = getenv("NO_COLOR");
	attr_t *styles = terminal.styles, *bands = terminal.bands;

	styles[STYLE_DIM] = styles[STYLE_OLD_BAR] = A_DIM;
	styles[STYLE_BOLD] = styles[STYLE_WARNING] = A_BOLD;
	styles[STYLE_CHOSEN] = bands[BAND_TITLE] = bands[BAND_CURSOR] = A_REVERSE;
	if ((no_color && *no_color) || !CALL(has_colors)() || CALL(start_color)() == ERR ||
	    CALL(use_default_colors)() == ERR)
		return;
	styles[STYLE_ACCENT] = styles[STYLE_BAR] = color(COLOR_GREEN, -1);
	styles[STYLE_KERNEL] = color(COLOR_CYAN, -1);
	styles[STYLE_WARNING] |= color(COLOR_RED, -1);
	styles[STYLE_CHOSEN] = bands[BAND_CURSOR] = color(COLOR_BLACK, COLOR_CYAN);
}

int terminal_open(struct error *error)
{
	tcgetattr(STDOUT_FILENO, &terminal.modes);
	/* Over ssh, TERM often names a terminal that this host does not know. */
	if (!CALL(newterm)(NULL, stdout, stdin) && !CALL(newterm)(FALLBACK_TERM, stdout, stdin))
		return fail(error, "terminfo knows neither the terminal %s nor %s (use --batch)",
			    getenv("TERM"), FALLBACK_TERM);
	prepare_restore();
	terminal.is_taken = true;
	terminal.window = CALL(newwin)(0, 0, 0, 0);
	if (!terminal.window) {
		CALL(endwin)();
		terminal.is_taken = false;
		return fail(error, "cannot draw on this terminal (use --batch)");
	}
	CALL(cbreak)();
	CALL(noecho)();
	CALL(curs_set)(0);
	CALL(set_escdelay)(ESCAPE_MS);
	CALL(keypad)(terminal.window, TRUE);
	CALL(nodelay)(terminal.window, TRUE);
	choose_styles();
	return 0;
}

void terminal_release(void)
{
	if (terminal.is_taken)
		CALL(endwin)();
	terminal.is_taken = false;
}

void terminal_close(void)
{
	terminal_release();
	CALL(delwin)(terminal.window);
}

struct size terminal_size(void)
{
	struct size size = { CALL(getmaxx)(terminal.window), CALL(getmaxy)(terminal.window) };
	struct winsize now;

	if (ioctl(STDOUT_FILENO, TIOCGWINSZ, &now) || !now.ws_row || !now.ws_col ||
	    (now.ws_row == size.height && now.ws_col == size.width))
		return size;
	CALL(resize_term)(now.ws_row, now.ws_col);
	CALL(wresize)(terminal.window, now.ws_row, now.ws_col);
	CALL(clearok)(terminal.window, TRUE);
	return (struct size){ now.ws_col, now.ws_row };
}

static void draw_line(const struct line *line, int width)
{
	typeof(waddnwstr) *add = CALL(waddnwstr);
	typeof(wattrset) *set = CALL(wattrset);

	vec_for_each(glyph, &line->glyphs) {
		bool in_band = line->band && glyph->style < STYLE_BAR;

		set(terminal.window,
		    (int)(in_band ? terminal.bands[line->band] : terminal.styles[glyph->style]));
		add(terminal.window, &glyph->character, 1);
	}
	set(terminal.window, (int)terminal.bands[line->band]);
	for (int column = line->width; line->band && column < width; column++)
		add(terminal.window, L" ", 1);
	set(terminal.window, A_NORMAL);
}

void terminal_draw(const line_list *screen)
{
	CALL(werase)(terminal.window);
	for (size_t row = 0; row < screen->len; row++) {
		if (CALL(wmove)(terminal.window, (int)row, 0) != ERR)
			draw_line(&screen->at[row], CALL(getmaxx)(terminal.window));
	}
	/* After endwin(), curses would set the keypad's mode again only once a key had come. */
	if (!terminal.is_taken) {
		terminal.is_taken = true;
		CALL(keypad)(terminal.window, TRUE);
	}
	CALL(wrefresh)(terminal.window);
}

/*
 * Reads what follows an Esc that curses did not know as the start of a key, as when TERM is wrong.
 * Byte by byte, PgUp's "Esc [ 5 ~" would go back, pause, and change the type.
 */
static int read_sequence(void)
{
	static const struct {
		const char *text;
		int key;
	} sequences[] = {
		{ "A", PRESS_UP },	   { "B", PRESS_DOWN }, { "C", PRESS_RIGHT },
		{ "D", PRESS_LEFT },	   { "H", PRESS_HOME }, { "F", PRESS_END },
		{ "1~", PRESS_HOME },	   { "4~", PRESS_END }, { "5~", PRESS_PAGE_UP },
		{ "6~", PRESS_PAGE_DOWN },
	};
	int byte = CALL(wgetch)(terminal.window);
	char text[16] = "";

	if (byte != '[' && byte != 'O') {
		if (byte != ERR)
			CALL(ungetch)(byte);
		return PRESS_ESCAPE;
	}
	for (size_t length = 0; length + 1 < sizeof(text); length++) {
		byte = CALL(wgetch)(terminal.window);
		text[length] = (char)byte;
		if (byte < ' ' || byte >= '@')
			break;
	}
	for (size_t i = 0; i < ARRAY_SIZE(sequences); i++) {
		if (!strcmp(sequences[i].text, text))
			return sequences[i].key;
	}
	return PRESS_OTHER;
}

int terminal_key(void)
{
	static const int keys[][2] = {
		{ ERR, PRESS_NONE },
		{ KEY_UP, PRESS_UP },
		{ KEY_DOWN, PRESS_DOWN },
		{ KEY_LEFT, PRESS_LEFT },
		{ KEY_RIGHT, PRESS_RIGHT },
		{ KEY_PPAGE, PRESS_PAGE_UP },
		{ KEY_NPAGE, PRESS_PAGE_DOWN },
		{ KEY_HOME, PRESS_HOME },
		{ KEY_END, PRESS_END },
		{ KEY_ENTER, PRESS_ENTER },
		{ '\n', PRESS_ENTER },
		{ '\r', PRESS_ENTER },
		{ KEY_BACKSPACE, PRESS_BACKSPACE },
		{ '\b', PRESS_BACKSPACE },
		{ 0x7f, PRESS_BACKSPACE },
	};
	int key = CALL(wgetch)(terminal.window);

	if (key == '\033')
		return read_sequence();
	for (size_t i = 0; i < ARRAY_SIZE(keys); i++) {
		if (keys[i][0] == key)
			return keys[i][1];
	}
	return key < PRESS_NONE ? key : PRESS_OTHER;
}
