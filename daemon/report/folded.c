// SPDX-License-Identifier: Apache-2.0
/* Writes folded stacks, such as "process;root;leaf 12". A difference has the base's value first. */
#include <inttypes.h>

#include "pprof/value.h"
#include "report/coverage.h"
#include "report/view.h"

#define FOLDED_MAX (1024 * MIB)

struct folded_line {
	int64_t value[2]; /* the profile's, and its base's */
	char stack[];
};

struct folded {
	struct arena arena;
	struct table index;
	VEC(struct folded_line *) lines;
	VEC(char) text; /* of the stack being added */
	size_t size; /* of all the lines */
};

/* The format has no escapes, so a semicolon in a name, as in Rust's [u8; 4], becomes a colon. */
static void append_name(struct folded *folded, const char *name)
{
	size_t length = strlen(name);
	char *at;

	vec_reserve(&folded->text, length + 1);
	at = memcpy(folded->text.at + folded->text.len, name, length + 1);
	while ((at = strchr(at, ';')))
		*at = ':';
	folded->text.len += length;
	folded->text.at[folded->text.len++] = ';';
}

static bool add_stack(struct folded *folded, struct view *view, int64_t value, int64_t base)
{
	struct folded_line *line;
	size_t length;

	folded->text.len = 0;
	vec_for_each(call, &view->stack) {
		append_name(folded, view->frames.at[call->frame].name);
		if (folded->size + folded->text.len > FOLDED_MAX)
			return false;
	}
	length = folded->text.len - 1;
	line = table_get(&folded->index, folded->text.at, length);
	if (!line) {
		line = arena_alloc(&folded->arena, sizeof(*line) + length + 1);
		memcpy(line->stack, folded->text.at, length);
		table_put(&folded->index, line->stack, length, line);
		vec_push(&folded->lines, line);
		folded->size += length;
	}
	line->value[0] += value;
	line->value[1] += base;
	return true;
}

static int compare_lines(const void *a, const void *b)
{
	return strcmp((*(struct folded_line *const *)a)->stack,
		      (*(struct folded_line *const *)b)->stack);
}

/* Returns the period if the chosen sample type is the period's type and is a time; otherwise 0. */
static int64_t time_period(const struct view *view)
{
	const Pprof__ValueType *type = view->message->sample_type[view->type];
	const Pprof__ValueType *period = view->message->period_type;

	if (period && period->type == type->type && period->unit == type->unit &&
	    value_unit_ns(view->unit))
		return view->message->period;
	return 0;
}

/*
 * Turns times into whole periods. Each line gets one, so that none vanishes. The other periods are
 * shared by how far each line exceeds one, and rounding errors are carried to the next line.
 */
static void count_periods(struct folded *folded, size_t side, int64_t period)
{
	unsigned __int128 total = 0, excess = 0, running = 0, given = 0, spare;
	size_t count = 0;

	vec_for_each(line, &folded->lines) {
		total += (*line)->value[side];
		excess += MAX((*line)->value[side] - period, 0);
		count += (*line)->value[side] > 0;
	}
	spare = (total + period / 2) / period;
	spare -= MIN(spare, count);
	vec_for_each(line, &folded->lines) {
		int64_t *value = &(*line)->value[side];
		unsigned __int128 due;

		running += MAX(*value - period, 0);
		due = excess ? (running * spare + excess / 2) / excess : 0;
		*value = (*value > 0) + (int64_t)(due - given);
		given = due;
	}
}

static int collect(struct folded *folded, struct view *view, struct error *error)
{
	for (size_t i = 0; i < view->message->n_sample; i++) {
		const Pprof__Sample *sample = view->message->sample[i];
		int64_t value = view_value(sample, view->type);
		int64_t base = view_base_value(view, sample, view->type);

		if (!value && !base)
			continue;
		view_load_stack(view, sample);
		if (!add_stack(folded, view, value, base))
			return fail(error, "the stacks are over the limit of %zu MiB of text (%s)",
				    FOLDED_MAX / MIB, "write .pb.gz, or narrow with --label");
	}
	return 0;
}

/*
 * The format has no comments, but tools that draw a difference skip a line that does not end in a
 * number. Servers that ingest plain stacks may not, so only a difference gets notes.
 */
static void write_notes(FILE *out, const struct view *view)
{
	const struct coverage_notes notes = coverage_notes(view->message);

	for (size_t i = 0; view->differential && i < notes.count; i++)
		fprintf(out, "# %s.\n", notes.lines[i]);
}

int folded_write(FILE *out, struct view *view, struct error *error)
{
	struct folded folded = { 0 };
	int64_t period = time_period(view);
	int result = collect(&folded, view, error);

	if (!result) {
		write_notes(out, view);
		vec_sort(&folded.lines, compare_lines);
		for (size_t side = 0; side < 2 && period > 0; side++)
			count_periods(&folded, side, period);
		vec_for_each(line, &folded.lines) {
			fputs((*line)->stack, out);
			if (view->differential)
				fprintf(out, " %" PRId64, (*line)->value[1]);
			fprintf(out, " %" PRId64 "\n", (*line)->value[0]);
		}
	}
	vec_free(&folded.lines);
	vec_free(&folded.text);
	table_free(&folded.index);
	arena_free(&folded.arena);
	return result;
}
