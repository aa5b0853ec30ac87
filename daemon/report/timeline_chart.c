// SPDX-License-Identifier: Apache-2.0
#include "report/timeline_chart.h"

#include <math.h>
#include <sys/ioctl.h>
#include <time.h>
#include <unistd.h>

#include "pprof/value.h"

#define SCREEN_DEFAULT 100
#define SCREEN_MIN 50
#define SCREEN_MAX 400
#define NUMBER_WIDTH 11 /* with the blank before it */
#define NAME_WIDTH_MAX 40
#define HEIGHT 6
#define LEVELS 8 /* in one character */
#define CELLS_MAX 4 /* for one bucket */
#define MARKED_SPIKES 9

struct glyphs {
	const char *levels[LEVELS + 1];
	const char *peak, *gap, *axis, *tick;
};

static const struct glyphs unicode = {
	{ " ", "▁", "▂", "▃", "▄", "▅", "▆", "▇", "█" }, "░", "·", "─", "┬"
};
static const struct glyphs ascii = {
	{ " ", "_", "_", ".", "-", "=", "+", "*", "#" }, ":", "?", "-", "+"
};

struct chart {
	FILE *out;
	struct words *words;
	const struct summary_table *table;
	const struct glyphs *glyphs;
	int margin; /* the columns of names, on the left */
	int cells; /* the columns of one bucket */
	int width; /* of all buckets */
};

/* The terminal's locale need not be installed here, so only its name is looked at. */
static const struct glyphs *choose_glyphs(void)
{
	static const char *const variables[] = { "LC_ALL", "LC_CTYPE", "LANG" };

	for (size_t i = 0; i < ARRAY_SIZE(variables); i++) {
		const char *name = getenv(variables[i]);

		if (name && *name)
			return strcasestr(name, "utf-8") || strcasestr(name, "utf8") ? &unicode
										     : &ascii;
	}
	return &ascii;
}

static int screen_width(void)
{
	long width = strtol(getenv("COLUMNS") ?: "", NULL, 10);
	struct winsize size;

	if (width <= 0 && !ioctl(STDOUT_FILENO, TIOCGWINSZ, &size))
		width = size.ws_col;
	return width > 0 ? (int)MIN(MAX(width, SCREEN_MIN), SCREEN_MAX) : SCREEN_DEFAULT;
}

/* This comes before the table, so it looks at every group and not only at those with a row. */
static int names_width(struct words *words)
{
	int width = MAX(words_width(words_keys(words)), NUMBER_WIDTH - 1);
	int most = MIN(screen_width() / 4, NAME_WIDTH_MAX);

	for (uint32_t group = 0; group < words->timeline->state->groups && width < most; group++)
		width = MAX(width, words_width(words_group(words, group)));
	return MIN(width, most);
}

static int widest_chart(int margin)
{
	return screen_width() - margin - 1 - 2 * NUMBER_WIDTH;
}

void chart_table(struct words *words, struct summary_table *table)
{
	timeline_table(words->timeline, widest_chart(names_width(words)), table);
}

static double highest(const struct summary_table *table, const struct summary_series *series)
{
	double peak = 0;

	for (size_t i = 0; i < table->buckets; i++)
		peak = MAX(peak, series->peaks[i]);
	return peak;
}

static void put_bucket(const struct chart *chart, const char *glyph)
{
	for (int i = 0; i < chart->cells; i++)
		fputs(glyph, chart->out);
}

/* Anything above zero shows. */
static int level_of(double value, double top, int levels)
{
	return value > 0 ? (int)MIN(MAX(lround(value / top * levels), 1), levels) : 0;
}

static const char *bar_glyph(const struct chart *chart, size_t bucket, int row, double top)
{
	const struct summary_table *table = chart->table;
	double peak = table->all.peaks[bucket], mean = table->all.values[bucket];
	int level;

	if (table->covered[bucket] <= 0)
		return row ? " " : chart->glyphs->gap;
	if (!chart->words->timeline->state->is_gauge)
		mean = MIN(mean / table->covered[bucket], peak);
	level = level_of(mean, top, HEIGHT * LEVELS) - row * LEVELS;
	if (level <= 0 && level_of(peak, top, HEIGHT * LEVELS) - row * LEVELS >= LEVELS / 2)
		return chart->glyphs->peak;
	return chart->glyphs->levels[MIN(MAX(level, 0), LEVELS)];
}

static void draw_bars(const struct chart *chart)
{
	double top = highest(chart->table, &chart->table->all);

	for (int row = HEIGHT; row--;) {
		bool has_scale = row == HEIGHT - 1 || row == HEIGHT / 2 - 1;
		size_t end = chart->table->buckets;

		while (end && *bar_glyph(chart, end - 1, row, top) == ' ')
			end--;
		fprintf(chart->out, "%*s ", chart->margin,
			has_scale ? words_rate(chart->words, top * (row + 1) / HEIGHT) : "");
		for (size_t i = 0; i < end; i++)
			put_bucket(chart, bar_glyph(chart, i, row, top));
		fputc('\n', chart->out);
	}
}

static int column_of(const struct chart *chart, uint64_t second)
{
	return (int)((second - chart->table->start) / chart->table->step) * chart->cells;
}

/* The seconds between two ticks, which leave room for the first one's time. */
static uint64_t tick_seconds(const struct chart *chart)
{
	static const uint64_t choices[] = { 5,	 10,   15,   30,   60,	  120,	 300,  600,
					    900, 1800, 3600, 7200, 10800, 21600, 43200 };
	uint64_t step = chart->table->step;

	for (size_t i = 0; i < ARRAY_SIZE(choices); i++) {
		if (choices[i] / step * chart->cells >= sizeof("00:00:00") + 1)
			return choices[i];
	}
	return roundup((sizeof("00-00") + 2) * step, 86400);
}

static uint64_t local_seconds(uint64_t second)
{
	time_t moment = (time_t)second;
	struct tm parts;

	return second + (localtime_r(&moment, &parts) ? parts.tm_gmtoff : 0);
}

static void draw_axis(const struct chart *chart)
{
	uint64_t every = tick_seconds(chart), second = chart->table->start;
	const char *times = "";
	int column = 0;

	fprintf(chart->out, "%*s ", chart->margin, "0");
	for (;; second += every / 2) {
		const char *format = every < 60 ? "%T" : "%R";
		int tick;

		second += (every - local_seconds(second) % every) % every;
		tick = second < chart->table->end ? column_of(chart, second) : chart->width;
		for (; column < tick; column++)
			fputs(chart->glyphs->axis, chart->out);
		if (tick == chart->width)
			break;
		if (*times && tick <= (int)strlen(times))
			continue;
		if (every >= 86400 || local_seconds(second) % 86400 == 0)
			format = "%m-%d";
		times = words_format(chart->words, "%-*s%s", tick, times,
				     words_time(chart->words, format, second));
		fputs(chart->glyphs->tick, chart->out);
		column++;
	}
	fprintf(chart->out, "\n%*s %s\n", chart->margin, "", times);
}

/* Each spike's number stands under its start. A larger one hides a smaller. */
static void draw_marks(const struct chart *chart)
{
	const spike_list *spikes = &chart->words->timeline->spikes;
	char marks[SCREEN_MAX];
	int length = 0;

	memset(marks, ' ', sizeof(marks));
	for (size_t i = MIN(spikes->len, MARKED_SPIKES); i--;) {
		int column = column_of(chart, spikes->at[i].start);

		marks[column] = (char)('1' + i);
		length = MAX(length, column + 1);
	}
	if (length)
		fprintf(chart->out, "%*s %.*s\n", chart->margin, "spike", length, marks);
}

static void draw_row(const struct chart *chart, const char *name,
		     const struct summary_series *series, double top)
{
	const struct summary_table *table = chart->table;

	fprintf(chart->out, "%s ", words_fit(chart->words, name, chart->margin));
	for (size_t i = 0; i < table->buckets; i++) {
		int level = level_of(series->peaks[i], top, LEVELS);

		put_bucket(chart, table->covered[i] > 0 ? chart->glyphs->levels[level]
							: chart->glyphs->gap);
	}
	fprintf(chart->out, " %*s %*s\n", NUMBER_WIDTH - 1,
		words_amount(chart->words, series->total), NUMBER_WIDTH - 1,
		words_rate(chart->words, highest(table, series)));
}

/*
 * The groups share one scale, so that a small one's noise does not look like a spike. The sum of
 * the rest does not set it, since on a large host that would flatten them all.
 */
static void draw_rows(const struct chart *chart)
{
	const struct summary_table *table = chart->table;
	struct words *words = chart->words;
	double top = 0;

	vec_for_each(series, &table->series)
		top = MAX(top, highest(table, series));
	fprintf(chart->out, "\n%s %*s %*s %*s\n",
		words_fit(words, words_keys(words), chart->margin), chart->width, "",
		NUMBER_WIDTH - 1, words->timeline->state->is_gauge ? "MEAN" : "TOTAL",
		NUMBER_WIDTH - 1, "PEAK");
	vec_for_each(series, &table->series)
		draw_row(chart, words_group(words, series->group), series, top);
	if (table->rest_groups)
		draw_row(chart, words_format(words, "(%zu more)", table->rest_groups), &table->rest,
			 MAX(top, highest(table, &table->rest)));
}

static const char *name_quantity(struct words *words)
{
	const struct summary_state *state = words->timeline->state;

	if (!value_unit_ns(state->unit))
		return words_format(words, "%s%s", state->sample_type,
				    state->is_gauge ? "" : " per second");
	if (!strcmp(state->sample_type, "cpu"))
		return "CPUs in use";
	return words_format(words, "Threads (seconds of %s per second)", state->sample_type);
}

static void draw_caption(const struct chart *chart)
{
	const struct summary_table *table = chart->table;
	bool has_gap = false;

	for (size_t i = 0; i < table->buckets; i++)
		has_gap |= table->covered[i] <= 0;
	fprintf(chart->out, "\n%s, in steps of %s", name_quantity(chart->words),
		words_duration(chart->words, table->step));
	if (table->step > 1)
		fprintf(chart->out, "   %s mean  %s busiest second", chart->glyphs->levels[LEVELS],
			chart->glyphs->peak);
	if (has_gap)
		fprintf(chart->out, "  %s no profile", chart->glyphs->gap);
	fputc('\n', chart->out);
}

void chart_write(FILE *out, struct words *words, const struct summary_table *table)
{
	struct chart chart = { .out = out, .words = words, .table = table };

	chart.glyphs = choose_glyphs();
	chart.margin = names_width(words);
	chart.cells = MIN(MAX(widest_chart(chart.margin) / (int)table->buckets, 1), CELLS_MAX);
	chart.width = chart.cells * (int)table->buckets;
	draw_caption(&chart);
	draw_bars(&chart);
	draw_axis(&chart);
	draw_marks(&chart);
	draw_rows(&chart);
}
