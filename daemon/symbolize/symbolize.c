// SPDX-License-Identifier: Apache-2.0
#include "symbolize/symbolize.h"

#include <inttypes.h>
#include <stdio.h>

#include "symbolize/causes.h"
#include "symbolize/idle.h"

#define DELETED " (deleted)"
#define UNKNOWN_EXTENT (UINT64_C(1) << 40)

/* The labels of an owner's latest sample. Only these can make those of the next one differ. */
struct owner_labels {
	const char *cause; /* NULL before the first sample */
	bool is_idle;
	struct profile_labels labels;
};

/* What one of the interval's stacks became in the profile. */
struct named_stack {
	const char *cause; /* NULL until the stack is named */
	uint32_t index; /* INTERNER_NONE if its samples are left out */
	bool is_idle;
};

struct symbolize_state {
	const struct interval *interval;
	struct profile *profile;
	struct compact_profile *compact; /* the same profile */
	const struct symbolizer *symbolizer;
	pair_list texts;
	VEC(struct profile_label) labels;
	struct owner_labels *owners; /* by the index of the interval's owner */
	struct named_stack *stacks; /* by the index of the interval's stack */
	uint64_t *location_ids; /* by the index of the interval's location */
	uint8_t *classes; /* likewise; NULL unless the samples are waits */
	struct idle_finder *idle; /* NULL unless they are wall samples */
	double carried[2]; /* the rounding remainder of event counts; [1] is for in-use values */
	VEC(struct profile_line) lines;
	VEC(uint64_t) stack;
	struct time_runs times;
};

static uint64_t add_marker(struct profile *profile, uint64_t mapping, const char *name)
{
	return profile_add_location(profile, mapping, 0, &(struct profile_line){ .name = name }, 1);
}

/* To keep KASLR secret, addresses are offsets into the kernel's text, and 0 in modules. */
static uint64_t add_kernel_location(struct profile *profile, const struct file_tables *tables,
				    uint64_t address)
{
	const struct profile_mapping mapping = { .file = PROFILE_KERNEL_FILE,
						 .limit = UNKNOWN_EXTENT };
	uint64_t id = profile_add_mapping(profile, &mapping), start, offset;
	const char *name = tables ? tables_function(tables, address, &start) : NULL;

	if (!name)
		return add_marker(profile, id, "[kernel]");
	offset = address - tables->info.segments[0].address;
	return profile_add_location(profile, id,
				    offset < tables->info.segments[0].size ? offset : 0,
				    &(struct profile_line){ .name = name, .system_name = name }, 1);
}

static uint64_t add_mapping(struct symbolize_state *state, const struct interval_mapping *file,
			    const char *path, const struct segment *segment)
{
	struct profile_mapping mapping = { .file = path, .limit = UNKNOWN_EXTENT };

	if (segment) {
		mapping.build_id = file->tables->info.debug_id.build_id;
		mapping.start = segment->address;
		mapping.limit = segment->address + segment->size;
		mapping.file_offset = segment->offset;
		mapping.has_lines = state->symbolizer->lines && file->tables->info.has_dwarf &&
				    !file->tables->dwarf_failed && !file->tables->dwarf_gone;
		mapping.has_lines |= state->symbolizer->lines && go_lines_known(file->tables);
	}
	return profile_add_mapping(state->profile, &mapping);
}

/* Addresses are ELF virtual addresses, as addr2line takes them, or file offsets without tables. */
static uint64_t add_file_location(struct symbolize_state *state,
				  const struct interval_mapping *file, const char *path,
				  uint64_t offset)
{
	const struct segment *segment = tables_segment(file->tables, offset);
	uint64_t address = segment ? segment_address(segment, offset) : offset, start = address;
	const char *symbol = segment ? symbol_of(file->tables, address, &start) : NULL;
	const struct address_lines *known =
		segment ? address_lines_of(file->tables, address) : NULL;
	char nameless[NAME_MAX + 32];

	state->lines.len = 0;
	if (known)
		vec_append(&state->lines, known->lines, known->count);
	else
		vec_push(&state->lines, { .name = symbol ?: "", .system_name = symbol });
	vec_for_each(line, &state->lines) {
		if (*line->name)
			continue;
		snprintf(nameless, sizeof(nameless), "%.*s+0x%" PRIx64, NAME_MAX, basename(path),
			 offset - (address - start));
		line->name = nameless;
	}
	return profile_add_location(state->profile, add_mapping(state, file, path, segment),
				    address, state->lines.at, state->lines.len);
}

static uint64_t add_script_location(struct symbolize_state *state,
				    const struct interval_mapping *file, uint64_t number)
{
	const struct profile_mapping mapping = { .file = file->path,
						 .limit = UNKNOWN_EXTENT,
						 .has_lines = true };
	const struct profile_line line = {
		.name = file->script.name,
		.file = file->script.file,
		.line = state->symbolizer->lines ? (int64_t)number : 0,
		.start_line = file->script.first_line,
	};

	return profile_add_location(state->profile, profile_add_mapping(state->profile, &mapping),
				    0, &line, 1);
}

static void symbolize_mapping(struct symbolize_state *state,
			      struct interval_location *const *locations, size_t count)
{
	const struct interval_mapping *file = locations[0]->mapping;
	address_list addresses = { 0 };

	for (size_t i = 0; i < count && file->kind == BINARY_FILE; i++) {
		uint64_t offset = locations[i]->frame.offset;
		const struct segment *segment = tables_segment(file->tables, offset);

		if (segment)
			vec_push(&addresses, segment_address(segment, offset));
	}
	if (addresses.len)
		address_lines_find(state->symbolizer->pool, file, &addresses,
				   state->symbolizer->lines);
	vec_free(&addresses);
}

/* @locations are all in one mapping. */
static void add_all_locations(struct symbolize_state *state,
			      struct interval_location *const *locations, size_t count)
{
	const struct interval_mapping *file = locations[0]->mapping;
	size_t length = strlen(file->path) - (ends_with(file->path, DELETED) ? strlen(DELETED) : 0);
	char *path = xasprintf("%.*s", (int)length, file->path);

	for (size_t i = 0; i < count; i++) {
		uint64_t offset = locations[i]->frame.offset,
			 *id = &state->location_ids[locations[i]->index];

		if (file->kind == BINARY_KERNEL)
			*id = add_kernel_location(state->profile, file->tables, offset);
		else if (file->kind == BINARY_SCRIPT)
			*id = add_script_location(state, file, offset);
		else if (file->kind == BINARY_ANONYMOUS)
			*id = add_marker(state->profile, add_mapping(state, file, path, NULL),
					 path);
		else
			*id = add_file_location(state, file, path, offset);
	}
	free(path);
}

/* pprof takes the first mapping for the main program, so libraries and the kernel go last. */
static int compare_locations(const void *left, const void *right)
{
	const struct interval_location *a = *(struct interval_location *const *)left,
				       *b = *(struct interval_location *const *)right;

	if (a->mapping == b->mapping)
		return compare_u64(a->frame.offset, b->frame.offset);
	return compare_u64(a->mapping->kind, b->mapping->kind) ?:
		       compare_u64(!!strstr(a->mapping->path, ".so"), !!strstr(b->mapping->path, ".so")) ?:
		       compare_u64(a->mapping->index, b->mapping->index);
}

/*
 * Makes three passes over the mappings, so that peaks of memory do not add up. Reading DWARF takes
 * a helper the most, so it comes first, and the profile grows only once the helpers have finished.
 */
static void add_locations(struct symbolize_state *state)
{
	enum {
		WITH_DWARF,
		WITHOUT_DWARF,
		ADD
	};
	VEC(struct interval_location *) all = { 0 };

	vec_append(&all, state->interval->locations.at, state->interval->locations.len);
	vec_sort(&all, compare_locations);
	for (int pass = WITH_DWARF; pass <= ADD; pass++) {
		for (size_t first = 0, end = 0; first < all.len; first = end) {
			const struct file_tables *tables = all.at[first]->mapping->tables;

			while (end < all.len && all.at[end]->mapping == all.at[first]->mapping)
				end++;
			if (pass == ADD)
				add_all_locations(state, all.at + first, end - first);
			else if (tables &&
				 pass == (tables->info.has_dwarf ? WITH_DWARF : WITHOUT_DWARF))
				symbolize_mapping(state, all.at + first, end - first);
			tables_page_out(tables);
		}
	}
	vec_free(&all);
}

static void push_marker(struct symbolize_state *state, const char *name)
{
	vec_push(&state->stack, add_marker(state->profile, 0, name));
}

static const char *or_unknown(const char *name)
{
	return *name ? name : PROFILE_FRAME_UNKNOWN;
}

/* Lost samples have no @owner. */
static struct profile_labels add_labels(struct symbolize_state *state, const struct owner *owner,
					uint32_t labels, const char *cause, bool is_idle)
{
	enum profile_type type = state->interval->type;
	pair_list *texts = &state->texts;

	texts->len = state->labels.len = 0;
	if (owner && !owner->kernel_thread)
		pairs_set(texts, PROFILE_LABEL_PROCESS, or_unknown(owner->process));
	if (owner && state->symbolizer->with_threads)
		pairs_set(texts, PROFILE_LABEL_THREAD, or_unknown(owner->thread));
	pairs_unpack(texts, &state->interval->label_sets.at[labels]->packed);
	pairs_set(texts, PROFILE_LABEL_ENDPOINT, NULL);
	if (!state->symbolizer->with_threads)
		pairs_set(texts, PROFILE_LABEL_EXECUTABLE, NULL);
	if (type != TYPE_CPU)
		pairs_set(texts, PROFILE_LABEL_TYPE, profile_types[type].series);
	if (type == TYPE_BLOCK || type == TYPE_WALL)
		pairs_set(texts, PROFILE_LABEL_CAUSE, cause);
	if (type == TYPE_HEAP && !pairs_get(texts, PROFILE_LABEL_HEAP))
		pairs_set(texts, PROFILE_LABEL_HEAP, PROFILE_NATIVE_HEAP);
	if (type == TYPE_WALL)
		pairs_set(texts, PROFILE_LABEL_IDLE, is_idle ? "true" : "false");
	if (owner && owner->pid && !pairs_get(texts, PROFILE_LABEL_PID))
		vec_push(&state->labels, { .key = PROFILE_LABEL_PID, .number = owner->pid });
	if (owner && owner->tid && !pairs_get(texts, PROFILE_LABEL_TID))
		vec_push(&state->labels, { .key = PROFILE_LABEL_TID, .number = owner->tid });
	vec_for_each(text, texts)
		vec_push(&state->labels, { .key = text->name, .text = text->value });
	return profile_add_labels(state->profile, state->labels.at, state->labels.len);
}

static struct profile_labels labels_of(struct symbolize_state *state, uint32_t index,
				       const char *cause, bool is_idle)
{
	const struct labeled_owner *owner = interval_owner(state->interval, index);
	struct owner_labels *known = &state->owners[index];

	if (known->cause != cause || known->is_idle != is_idle)
		*known = (struct owner_labels){ cause, is_idle,
						add_labels(state, &owner->owner, owner->labels,
							   cause, is_idle) };
	return known->labels;
}

static void add_values(struct symbolize_state *state, struct compact_sample sample,
		       struct amount amount, bool in_use)
{
	int64_t values[TYPE_COLUMNS_MAX] = { 0 }, *pair = values + (in_use ? 2 : 0);
	double *carried = &state->carried[in_use];

	if (profile_types[state->interval->type].column_count == 1) {
		values[0] = (int64_t)amount.weight;
	} else {
		pair[0] = (int64_t)(amount.count + *carried + 0.5);
		pair[1] = (int64_t)amount.weight;
		*carried += amount.count - (double)pair[0];
	}
	compact_add_sample(state->compact, sample, values);
}

/* @root names a stack that has no user frames. Returns the stack's index in the profile. */
static uint32_t add_stack(struct symbolize_state *state, const struct stack *stack,
			  const char *root)
{
	const struct stack_key *key = &stack->key;

	state->stack.len = 0;
	for (size_t i = state->classes ? causes_own_frames(stack, state->classes) : 0;
	     i < key->depth; i++) {
		uint32_t location = stack->locations[i];

		/* Without kernel symbols, the kernel's frames collapse into one. */
		if (!i || i >= key->kernel_depth ||
		    state->interval->locations.at[location]->mapping->tables)
			vec_push(&state->stack, state->location_ids[location]);
		if (i + 1 == key->kernel_depth && key->kernel_cut)
			push_marker(state, PROFILE_FRAME_TRUNCATED);
	}
	if (key->user_cut && key->depth == key->kernel_depth)
		push_marker(state, PROFILE_FRAME_UNKNOWN);
	if (key->user_cut)
		push_marker(state, PROFILE_FRAME_TRUNCATED);
	if (key->hints & HINT_STALLED)
		push_marker(state, PROFILE_FRAME_STALLED);
	else if (root)
		push_marker(state, root);
	return profile_add_stack(state->profile, state->stack.at, state->stack.len);
}

static const struct named_stack *name_stack(struct symbolize_state *state, uint32_t index)
{
	const struct stack *stack = interval_stack(state->interval, index);
	struct named_stack *named = &state->stacks[index];
	enum profile_type type = state->interval->type;

	if (named->cause)
		return named;
	named->cause =
		type == TYPE_BLOCK || type == TYPE_WALL ? causes_name(stack, state->classes) : "";
	named->is_idle = state->idle && idle_finder_test(state->idle, stack, named->cause);
	named->index = type == TYPE_MUTEX && causes_is_idle(stack, state->classes)
			       ? INTERNER_NONE
			       : add_stack(state, stack, NULL);
	return named;
}

static struct profile_labels times_of(struct symbolize_state *state, uint32_t sample)
{
	const struct interval *interval = state->interval;
	struct amount amount = interval->amounts.at[sample];
	uint64_t end = (interval->start_ns % NS_PER_SEC + interval->duration_ns) / NS_PER_SEC + 1;
	const struct stack *stack =
		interval_stack(interval, interval_sample(interval, sample)->stack);
	bool has_ticks = interval->type == TYPE_CPU || stack->key.hints & HINT_RUNNING;
	double tick = has_ticks ? (double)amount.weight / MAX(amount.count, 1) : 0;

	sample_times_get(&interval->times, sample, TIMES_LOOKBACK + end, tick, &state->times);
	state->labels.len = 0;
	vec_for_each(run, &state->times.runs) {
		run->second += (int64_t)(interval->start_ns / NS_PER_SEC) - TIMES_LOOKBACK;
		vec_push(&state->labels,
			 { .key = PROFILE_LABEL_TIME, .number = time_run_label(*run) });
	}
	return profile_add_labels(state->profile, state->labels.at, state->labels.len);
}

static void add_sample(struct symbolize_state *state, uint32_t number)
{
	const struct interval_sample *sample = interval_sample(state->interval, number);
	const struct labeled_owner *owner = interval_owner(state->interval, sample->owner);
	const struct stack *stack = interval_stack(state->interval, sample->stack);
	const struct named_stack *named;
	const struct label_set *labels = state->interval->label_sets.at[owner->labels];
	struct compact_sample added;
	bool is_idle;

	if (labels->replaced)
		return;
	named = name_stack(state, sample->stack);
	added.stack = named->index;
	/* A thread in a span is serving a request, wherever it waits. */
	is_idle = named->is_idle && !packed_get(&labels->packed, PROFILE_LABEL_SPAN);
	if (added.stack == INTERNER_NONE || (is_idle && state->symbolizer->without_idle))
		return;
	/* A kernel thread's name is its root frame. It also stands for an empty stack, index 0. */
	if (owner->owner.kernel_thread || !added.stack)
		added.stack = add_stack(state, stack, or_unknown(owner->owner.thread));
	added.labels = labels_of(state, sample->owner, named->cause, is_idle).index;
	added.times = times_of(state, number).index;
	add_values(state, added, state->interval->amounts.at[number], stack->key.in_use);
}

static void add_lost(struct symbolize_state *state, const char *cause, struct amount amount)
{
	struct compact_sample sample = { 0 };
	uint64_t marker;

	if (!amount.count && !amount.weight)
		return;
	marker = add_marker(state->profile, 0, PROFILE_FRAME_LOST);
	sample.stack = profile_add_stack(state->profile, &marker, 1);
	sample.labels = add_labels(state, NULL, state->interval->lost_labels, cause, false).index;
	add_values(state, sample, amount, false);
}

static void add_losses(struct symbolize_state *state)
{
	const struct interval *interval = state->interval;
	const struct losses *losses = &interval->stats.losses;
	uint64_t cpu = interval->lost_ns.cpu, runqueue = interval->lost_ns.runqueue;

	if (!losses_total(losses))
		return;
	add_lost(state, CAUSE_CPU, (struct amount){ 0, cpu });
	add_lost(state, CAUSE_RUNQUEUE, (struct amount){ 0, runqueue });
	/* A wall profile has no column for a count. */
	add_lost(state, "other",
		 (struct amount){ interval->type == TYPE_WALL ? 0 : (double)losses_total(losses),
				  losses->weight - cpu - runqueue });
}

static void add_comment(struct symbolize_state *state, char *text)
{
	profile_add_comment(state->profile, text);
	free(text);
}

struct profile *symbolize_interval(const struct interval *interval,
				   const struct symbolizer *symbolizer)
{
	struct symbolize_state state = {
		.interval = interval,
		.profile = profile_new_of(interval->type, (int64_t)interval->period_ns),
		.symbolizer = symbolizer,
		.owners = xzalloc((interval->owners.count + 1) * sizeof(struct owner_labels)),
		.stacks = xzalloc((interval->stacks.count + 1) * sizeof(struct named_stack)),
		.location_ids = xreallocarray(NULL, interval->locations.len + 1, sizeof(uint64_t)),
	};
	char *stats = stats_format(&interval->stats);

	state.compact = profile_compact(state.profile);
	profile_set_time(state.profile, (int64_t)interval->start_ns,
			 (int64_t)interval->duration_ns);
	add_comment(&state, xasprintf("pyroprof %s, %s source: %s", PYROPROF_VERSION,
				      interval->source, stats));
	if (interval->cpus_left_out)
		add_comment(&state, xasprintf("CPUs left out: %s", interval->cpus_left_out));
	vec_for_each(note, &interval->notes)
		add_comment(&state, xasprintf(PROFILE_NOTE "%s", *note));
	add_locations(&state);
	if ((interval->type >= TYPE_BLOCK && interval->type <= TYPE_RUNQUEUE) ||
	    interval->type == TYPE_WALL)
		state.classes = causes_classify(interval, profile_tables(state.profile),
						state.location_ids, symbolizer->lock_functions);
	if (interval->type == TYPE_WALL)
		state.idle = idle_finder_new(interval, state.profile, state.location_ids,
					     symbolizer->idle_functions);
	if (interval->type == TYPE_WALL && symbolizer->without_idle)
		profile_add_comment(state.profile, "idle threads are left out");
	for (uint32_t i = 0; i < interval->samples.count; i++)
		add_sample(&state, i);
	add_losses(&state);

	free(stats);
	free(state.owners);
	free(state.stacks);
	free(state.location_ids);
	free(state.classes);
	idle_finder_free(state.idle);
	vec_free(&state.texts);
	vec_free(&state.labels);
	vec_free(&state.lines);
	vec_free(&state.stack);
	time_runs_free(&state.times);
	return state.profile;
}
