// SPDX-License-Identifier: Apache-2.0
#include "report/top.h"

#include "pprof/value.h"
#include "report/attribute.h"

/* A few stacks, from a program's start and end, lack even main(). */
#define SHARED_FRACTION 0.99

/*
 * A row goes first if it kept a thread busy for the first fraction of the time. So that brief waits
 * do not crowd the top, it must also reach the second fraction of the busiest row, or of the time.
 */
#define URGENT_FRACTION 0.01
#define URGENT_FRACTION_OF_BUSIEST 0.1
#define URGENT_ROWS_MAX (TOP_DEFAULT_ROWS / 2)

struct part_key {
	const char *name; /* interned by the view */
	uint32_t row, kind;
};

static void top_init(struct top *top, struct view *view)
{
	*top = (struct top){ .view = view, .noise = noise_of(view->message, view->type) };
	top->has_noise = view->differential && top->noise.scale > 0;
}

void top_free(struct top *top)
{
	vec_free(&top->rows);
	vec_free(&top->part_values);
	interner_free(&top->row_index);
	interner_free(&top->part_index);
	arena_free(&top->arena);
}

/* Adds @sample to the table's total. Returns false if it has no value. */
static bool take_sample(struct top *top, const Pprof__Sample *sample, struct tally *tally)
{
	*tally = noise_tally(&top->noise, sample,
			     view_base_value(top->view, sample, top->view->type));
	tally_add(&top->total, tally);
	return tally_change(tally);
}

static void add_part(struct top *top, const struct top_row *row, enum top_part_kind kind,
		     const char *name, const struct tally *tally)
{
	const struct part_key key = { name, (uint32_t)(row - top->rows.at), kind };
	uint32_t index;

	if (!name)
		return;
	index = intern_fixed(&top->part_index, &key, sizeof(key));
	if (index == top->part_values.len)
		vec_push(&top->part_values, 0);
	top->part_values.at[index] += tally_change(tally);
}

/* Only a part that changed in the same direction as its row explains the row. */
static void choose_parts(struct top *top)
{
	for (uint32_t i = 0; i < top->part_values.len; i++) {
		const struct part_key *key = interned_fixed(&top->part_index, i, sizeof(*key));
		struct top_row *row = &top->rows.at[key->row];
		int64_t value = top->part_values.at[i],
			sign = tally_change(&row->self) < 0 ? -1 : 1;

		if (sign * value > sign * row->parts[key->kind].value)
			row->parts[key->kind] = (struct top_part){ key->name, value };
	}
}

const char *top_main_part(const struct top_row *row, enum top_part_kind kind)
{
	int64_t whole = llabs(tally_change(&row->self));

	if (!top_exceeds_noise(row))
		return NULL;
	return llabs(row->parts[kind].value) >= whole - whole / 2 ? row->parts[kind].name : NULL;
}

static const char *name_at(const struct view *view, size_t index)
{
	return view->frames.at[view->stack.at[index].frame].name;
}

/* The result is valid until the next row is added. */
static struct top_row *function_row(struct top *top, size_t index)
{
	const struct view_call *call = &top->view->stack.at[index];
	const uint32_t key[] = { call->frame, top->view->options->lines ? call->line : 0 };
	uint32_t row = intern_fixed(&top->row_index, key, sizeof(key));

	if (row == top->rows.len)
		vec_push(&top->rows, { .frame = top->view->frames.at[key[0]], .line = key[1] });
	return &top->rows.at[row];
}

/* Whether the stack reaches its root, and so says which frames the application's stacks share. */
static bool is_whole(const struct view *view)
{
	for (size_t i = 0; i < view->stack.len; i++) {
		if (!strcmp(name_at(view, i), PROFILE_FRAME_TRUNCATED))
			return false;
	}
	return true;
}

static void add_totals(struct top *top, const Pprof__Sample *sample, const struct tally *tally,
		       size_t named)
{
	struct view *view = top->view;
	enum frame_role role = attribute_role(view, view->stack.at[named].frame);
	double whole =
		role > ROLE_MARKER && is_whole(view) ? (double)llabs(tally_change(tally)) : 0;

	top->whole_stacks += whole;
	for (size_t i = 0; i < view->stack.len; i++) {
		struct top_row *row = function_row(top, i);

		if (i < named && !row->is_caller)
			row->is_caller = attribute_role(view, view->stack.at[i].frame) >=
						 MIN(role, ROLE_NATIVE) &&
					 (role >= ROLE_LIBRARY || role == ROLE_KERNEL);
		if (row->counted == sample)
			continue;
		row->counted = sample;
		row->in_whole_stacks += whole;
		tally_add(&row->total, tally);
	}
}

/* A thread that waits for a lock or a disk is held up. In any other wait it may just be idle. */
static bool is_busy(struct view *view, const Pprof__Sample *sample, const char *cause)
{
	const char *idle = view_label(view, sample, PROFILE_LABEL_IDLE);

	if (!cause)
		return false;
	return idle ? !strcmp(idle, "false") : !strcmp(cause, "lock") || !strcmp(cause, "disk");
}

static void add_stack(struct top *top, const Pprof__Sample *sample, const struct tally *tally)
{
	struct view *view = top->view;
	const char *cause = view_label(view, sample, PROFILE_LABEL_CAUSE);
	struct top_row *row;
	size_t named, callee;

	view_load_stack(view, sample);
	named = attribute_stack(view);
	callee = attribute_callee(view, named);
	add_totals(top, sample, tally, named);
	row = function_row(top, named);
	tally_add(&row->self, tally);
	row->busy += is_busy(view, sample, cause) ? tally->value[NEW] : 0;
	add_part(top, row, PART_CALLEE, callee == named ? NULL : name_at(view, callee), tally);
	add_part(top, row, PART_CAUSE, cause, tally);
	add_part(top, row, PART_HEAP, view_label(view, sample, PROFILE_LABEL_HEAP), tally);
}

static bool has_self(const struct top_row *row)
{
	return row->self.value[NEW] || row->self.value[BASE];
}

static bool is_listed(const struct top *top, const struct top_row *row)
{
	if (row->labels)
		return true;
	if (row->frame.kind == FRAME_PROCESS ||
	    (!tally_change(&row->self) && !tally_change(&row->total)))
		return false;
	if (has_self(row) || top->view->options->leaf)
		return true;
	return row->is_caller && (top->whole_stacks <= 0 ||
				  row->in_whole_stacks < SHARED_FRACTION * top->whole_stacks);
}

static int compare_sizes(const struct tally *a, const struct tally *b)
{
	return compare_u64(llabs(tally_change(b)), llabs(tally_change(a)));
}

static int compare_functions(const void *first, const void *second)
{
	const struct top_row *a = first, *b = second;
	int order = b->is_urgent - a->is_urgent;

	order = order ?: compare_sizes(&a->self, &b->self);
	order = order ?: compare_sizes(&a->total, &b->total);
	order = order ?: strcmp(a->frame.name, b->frame.name);
	order = order ?: strcmp(a->frame.file, b->frame.file);
	order = order ?: strcmp(a->frame.source, b->frame.source);
	return order ?: compare_u64(a->line, b->line);
}

static int compare_labels(const void *first, const void *second, void *top)
{
	const struct top_row *a = first, *b = second;
	int order = compare_sizes(&a->self, &b->self);

	for (size_t i = 0; !order && i < ((struct top *)top)->key_count; i++)
		order = strverscmp(a->labels[i] ?: "", b->labels[i] ?: "");
	return order;
}

/* Every row with a value of its own is one more chance for noise to look like a change. */
static void finish_rows(struct top *top)
{
	size_t kept = 0, comparisons = 0;
	double critical;

	choose_parts(top);
	vec_for_each(row, &top->rows) {
		comparisons += has_self(row);
		if (is_listed(top, row))
			top->rows.at[kept++] = *row;
	}
	top->rows.len = kept;
	critical = noise_critical_value(comparisons);
	for (size_t i = 0; top->has_noise && i < kept; i++)
		top->rows.at[i].noise = critical * noise_error(&top->noise, &top->rows.at[i].self);
}

/* Most threads are idle, and by time alone they would bury those that are held up. */
static void put_busy_first(struct top *top)
{
	const struct view *view = top->view;
	uint64_t unit_ns = value_unit_ns(view->unit);
	double span = (double)top->total.value[NEW], busiest = 0, least;
	size_t count = 0;

	if (unit_ns && view->message->duration_nanos)
		span = MIN(span, (double)view->message->duration_nanos / (double)unit_ns);
	vec_for_each(row, &top->rows)
		busiest = MAX(busiest, (double)row->busy);
	least = URGENT_FRACTION_OF_BUSIEST * MIN(busiest, span);
	least = MAX(least, URGENT_FRACTION * span);
	for (size_t i = 0; i < top->rows.len && count < URGENT_ROWS_MAX; i++) {
		struct top_row *row = &top->rows.at[i];

		row->is_urgent = row->busy > row->self.value[NEW] / 2 && (double)row->busy >= least;
		top->is_reordered |= row->is_urgent && count < i;
		count += row->is_urgent;
	}
	if (top->is_reordered)
		vec_sort(&top->rows, compare_functions);
}

void top_of_functions(struct top *top, struct view *view)
{
	struct tally tally;

	top_init(top, view);
	for (size_t i = 0; i < view->message->n_sample; i++) {
		if (take_sample(top, view->message->sample[i], &tally))
			add_stack(top, view->message->sample[i], &tally);
	}
	finish_rows(top);
	vec_sort(&top->rows, compare_functions);
	if (!view->differential && !view->options->leaf)
		put_busy_first(top);
}

static struct top_row *label_row(struct top *top, const Pprof__Sample *sample, const char **values)
{
	size_t size = top->key_count * sizeof(*values);
	uint32_t row;

	for (size_t i = 0; i < top->key_count; i++)
		values[i] = view_label(top->view, sample, top->keys[i]);
	row = intern_fixed(&top->row_index, values, size);
	if (row == top->rows.len)
		vec_push(&top->rows, { .labels = arena_copy(&top->arena, values, size) });
	return &top->rows.at[row];
}

void top_of_labels(struct top *top, struct view *view, const char *const *keys, size_t key_count,
		   bool functions)
{
	const char **values = xzalloc(key_count * sizeof(*values));

	top_init(top, view);
	top->keys = keys;
	top->key_count = key_count;
	for (size_t i = 0; i < view->message->n_sample; i++) {
		const Pprof__Sample *sample = view->message->sample[i];
		struct top_row *row;
		struct tally tally;

		if (!take_sample(top, sample, &tally))
			continue;
		row = label_row(top, sample, values);
		tally_add(&row->self, &tally);
		if (!functions)
			continue;
		view_load_stack(view, sample);
		add_part(top, row, PART_FUNCTION, name_at(view, attribute_stack(view)), &tally);
	}
	free(values);
	finish_rows(top);
	if (top->rows.len)
		qsort_r(top->rows.at, top->rows.len, sizeof(*top->rows.at), compare_labels, top);
}

void top_of_view(struct top *top, struct view *view)
{
	static const char *const no_key[] = { "" };
	const text_list *by = &view->options->by;

	if (view->options->labels)
		top_of_labels(top, view, no_key, 1, false);
	else if (by->len)
		top_of_labels(top, view, by->at, by->len, true);
	else
		top_of_functions(top, view);
}

void top_explain_lines(const struct top *top, size_t count)
{
	size_t missing = 0;

	for (size_t i = 0; top->view->options->lines && i < MIN(count, top->rows.len); i++)
		missing += top->rows.at[i].frame.kind == FRAME_USER && !top->rows.at[i].line;
	if (!missing)
		return;
	log_info(
		"rows with no line: %zu; lines need debug information (build with -g, or install it)",
		missing);
	log_info(
		"a daemon also spaces out its reads of it, so code that has only just begun to run is stored without lines (look at a later time, or use pyroprof record)");
}

static int compare_texts(const void *a, const void *b)
{
	return strcmp(*(const char *const *)a, *(const char *const *)b);
}

void top_label_keys(const Pprof__Profile *message, text_list *keys)
{
	bool *seen = xzalloc(message->n_string_table * sizeof(*seen));

	for (size_t i = 0; i < message->n_sample; i++) {
		for (size_t j = 0; j < message->sample[i]->n_label; j++) {
			int64_t index = message->sample[i]->label[j]->key;
			const char *key = message->string_table[index];

			if (!seen[index] && strcmp(key, PROFILE_LABEL_BASE) != 0 &&
			    strcmp(key, PROFILE_LABEL_TIME) != 0)
				vec_push(keys, key);
			seen[index] = true;
		}
	}
	free(seen);
	vec_sort(keys, compare_texts);
}

const char *top_file(const struct top_row *row)
{
	if (row->frame.kind == FRAME_KERNEL)
		return "[kernel]";
	return role_of_file(row->frame.file) ? "" : row->frame.file;
}
