// SPDX-License-Identifier: Apache-2.0
#include "symbolize/symbolize.h"

#include <inttypes.h>
#include <stdio.h>

#include "symbolize/causes.h"

#define DELETED " (deleted)"
#define UNKNOWN_EXTENT (UINT64_C(1) << 40)
#define RECENT_MAX 8192

/* A cache entry for a stack's labels, which the same thread's next stack is likely to share. */
struct recent {
	struct owner owner;
	uint32_t set;
	const char *cause; /* NULL in an unused entry */
	struct profile_labels labels;
};

struct namer {
	const struct interval *interval;
	struct profile *profile;
	const struct symbolizer *symbolizer;
	pair_list texts;
	VEC(struct profile_label) labels;
	struct recent *recent;
	uint64_t *location_ids; /* by the index of the interval's location */
	uint8_t *clues; /* likewise; NULL unless the samples are waits */
	double carried[2]; /* the rounding remainder of event counts; [1] is for in-use values */
	VEC(struct profile_line) lines;
	VEC(uint64_t) stack;
	size_t stack_count;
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

static uint64_t add_mapping(struct namer *namer, const struct interval_mapping *file,
			    const char *path, const struct segment *segment)
{
	struct profile_mapping mapping = { .file = path, .limit = UNKNOWN_EXTENT };

	if (segment) {
		mapping.build_id = file->tables->info.debug_id.build_id;
		mapping.start = segment->address;
		mapping.limit = segment->address + segment->size;
		mapping.file_offset = segment->offset;
		mapping.has_lines = namer->symbolizer->lines && file->tables->info.has_dwarf &&
				    !file->tables->dwarf_failed && !file->tables->dwarf_gone;
		mapping.has_lines |= namer->symbolizer->lines && go_lines_known(file->tables);
	}
	return profile_add_mapping(namer->profile, &mapping);
}

/* Addresses are ELF virtual addresses, as addr2line takes them, or file offsets without tables. */
static uint64_t add_file_location(struct namer *namer, const struct interval_mapping *file,
				  const char *path, uint64_t offset)
{
	const struct segment *segment = tables_segment(file->tables, offset);
	uint64_t address = segment ? segment_address(segment, offset) : offset, start = address;
	const char *symbol = segment ? symbol_of(file->tables, address, &start) : NULL;
	const struct address_lines *known =
		segment ? address_lines_of(file->tables, address) : NULL;
	char nameless[NAME_MAX + 32];

	namer->lines.len = 0;
	if (known)
		vec_append(&namer->lines, known->lines, known->count);
	else
		vec_push(&namer->lines, { .name = symbol ?: "", .system_name = symbol });
	vec_for_each(line, &namer->lines) {
		if (*line->name)
			continue;
		snprintf(nameless, sizeof(nameless), "%.*s+0x%" PRIx64, NAME_MAX, basename(path),
			 offset - (address - start));
		line->name = nameless;
	}
	return profile_add_location(namer->profile, add_mapping(namer, file, path, segment),
				    address, namer->lines.at, namer->lines.len);
}

static uint64_t add_script_location(struct namer *namer, const struct interval_mapping *file,
				    uint64_t number)
{
	const struct profile_mapping mapping = { .file = file->path,
						 .limit = UNKNOWN_EXTENT,
						 .has_lines = true };
	const struct profile_line line = {
		.name = file->script.name,
		.file = file->script.file,
		.line = namer->symbolizer->lines ? (int64_t)number : 0,
		.start_line = file->script.first_line,
	};

	return profile_add_location(namer->profile, profile_add_mapping(namer->profile, &mapping),
				    0, &line, 1);
}

static void symbolize_mapping(struct namer *namer, struct interval_location *const *locations,
			      size_t count)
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
		address_lines_find(namer->symbolizer->pool, file, &addresses,
				   namer->symbolizer->lines);
	vec_free(&addresses);
}

/* Reading DWARF takes a helper the most memory, so it is done before other names are cached. */
static void describe_from_dwarf(struct namer *namer, struct interval_location *const *locations,
				size_t count)
{
	if (locations[0]->mapping->tables && locations[0]->mapping->tables->info.has_dwarf)
		symbolize_mapping(namer, locations, count);
}

static void describe_from_symbols(struct namer *namer, struct interval_location *const *locations,
				  size_t count)
{
	if (locations[0]->mapping->tables && !locations[0]->mapping->tables->info.has_dwarf)
		symbolize_mapping(namer, locations, count);
}

/* @locations are all in one mapping. */
static void add_all_locations(struct namer *namer, struct interval_location *const *locations,
			      size_t count)
{
	const struct interval_mapping *file = locations[0]->mapping;
	size_t length = strlen(file->path) - (ends_with(file->path, DELETED) ? strlen(DELETED) : 0);
	char *path = xasprintf("%.*s", (int)length, file->path);

	for (size_t i = 0; i < count; i++) {
		uint64_t offset = locations[i]->frame.offset,
			 *id = &namer->location_ids[locations[i]->index];

		if (file->kind == BINARY_KERNEL)
			*id = add_kernel_location(namer->profile, file->tables, offset);
		else if (file->kind == BINARY_SCRIPT)
			*id = add_script_location(namer, file, offset);
		else if (file->kind == BINARY_ANONYMOUS)
			*id = add_marker(namer->profile, add_mapping(namer, file, path, NULL),
					 path);
		else
			*id = add_file_location(namer, file, path, offset);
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

typedef VEC(struct interval_location *) location_list;

static void for_each_mapping(struct namer *namer, const location_list *locations,
			     void (*visit)(struct namer *, struct interval_location *const *,
					   size_t))
{
	for (size_t first = 0, end = 0; first < locations->len; first = end) {
		while (end < locations->len &&
		       locations->at[end]->mapping == locations->at[first]->mapping)
			end++;
		visit(namer, locations->at + first, end - first);
		tables_page_out(locations->at[first]->mapping->tables);
	}
}

/* The helpers have finished before the profile grows, so that the two peaks do not add up. */
static void add_locations(struct namer *namer)
{
	location_list locations = { 0 };

	vec_append(&locations, namer->interval->locations.at, namer->interval->locations.len);
	vec_sort(&locations, compare_locations);
	for_each_mapping(namer, &locations, describe_from_dwarf);
	for_each_mapping(namer, &locations, describe_from_symbols);
	for_each_mapping(namer, &locations, add_all_locations);
	vec_free(&locations);
}

static void push_marker(struct namer *namer, const char *name)
{
	vec_push(&namer->stack, add_marker(namer->profile, 0, name));
}

static const char *or_unknown(const char *name)
{
	return *name ? name : PROFILE_FRAME_UNKNOWN;
}

/* Lost samples have no @owner. */
static struct profile_labels add_labels(struct namer *namer, const struct owner *owner,
					uint32_t labels, const char *cause)
{
	enum profile_type type = namer->interval->type;
	pair_list *texts = &namer->texts;

	texts->len = namer->labels.len = 0;
	if (owner && !owner->kernel_thread)
		pairs_set(texts, PROFILE_LABEL_PROCESS, or_unknown(owner->process));
	if (owner && namer->symbolizer->with_threads)
		pairs_set(texts, PROFILE_LABEL_THREAD, or_unknown(owner->thread));
	pairs_unpack(texts, &namer->interval->label_sets.at[labels]->packed);
	pairs_set(texts, PROFILE_LABEL_ENDPOINT, NULL);
	if (!namer->symbolizer->with_threads)
		pairs_set(texts, PROFILE_LABEL_EXECUTABLE, NULL);
	if (type != TYPE_CPU)
		pairs_set(texts, PROFILE_LABEL_TYPE, profile_types[type].series);
	if (type == TYPE_BLOCK)
		pairs_set(texts, PROFILE_LABEL_CAUSE, cause);
	if (owner && owner->pid && !pairs_get(texts, PROFILE_LABEL_PID))
		vec_push(&namer->labels, { .key = PROFILE_LABEL_PID, .number = owner->pid });
	vec_for_each(text, texts)
		vec_push(&namer->labels, { .key = text->name, .text = text->value });
	return profile_add_labels(namer->profile, namer->labels.at, namer->labels.len);
}

static struct profile_labels labels_of(struct namer *namer, const struct stack *stack)
{
	const struct stack_key *key = &stack->key;
	struct recent *recent = &namer->recent[(key->owner.pid + key->labels * 31) % RECENT_MAX];
	const char *cause =
		namer->interval->type == TYPE_BLOCK ? causes_name(stack, namer->clues) : "";

	if (recent->cause != cause || recent->set != key->labels ||
	    memcmp(&recent->owner, &key->owner, sizeof(key->owner)) != 0)
		*recent = (struct recent){ key->owner, key->labels, cause,
					   add_labels(namer, &key->owner, key->labels, cause) };
	return recent->labels;
}

/* Adds a sample whose stack is @state->stack. */
static void add_sample(struct namer *namer, struct amount amount, bool in_use,
		       struct profile_labels labels)
{
	int64_t values[TYPE_COLUMNS_MAX] = { 0 }, *pair = values + (in_use ? 2 : 0);
	double *carried = &namer->carried[in_use];

	if (profile_types[namer->interval->type].column_count == 1) {
		values[0] = (int64_t)amount.weight;
	} else {
		pair[0] = (int64_t)(amount.count + *carried + 0.5);
		pair[1] = (int64_t)amount.weight;
		*carried += amount.count - (double)pair[0];
	}
	profile_add_sample(namer->profile, namer->stack.at, namer->stack.len, values, labels);
}

static void add_stack(void *context, const struct stack *stack)
{
	struct namer *namer = context;
	const struct stack_key *key = &stack->key;
	const struct owner *owner = &key->owner;

	if (namer->interval->type == TYPE_MUTEX && causes_is_idle(stack, namer->clues))
		return;
	namer->stack.len = 0;
	for (size_t i = namer->clues ? causes_own_frames(stack, namer->clues) : 0; i < key->depth;
	     i++) {
		uint32_t location = stack->locations[i];

		/* Without kernel symbols, the kernel's frames collapse into one. */
		if (!i || i >= key->kernel_depth ||
		    namer->interval->locations.at[location]->mapping->tables)
			vec_push(&namer->stack, namer->location_ids[location]);
		if (i + 1 == key->kernel_depth && key->kernel_cut)
			push_marker(namer, PROFILE_FRAME_TRUNCATED);
	}
	if (key->user_cut && key->depth == key->kernel_depth)
		push_marker(namer, PROFILE_FRAME_UNKNOWN);
	if (key->user_cut)
		push_marker(namer, PROFILE_FRAME_TRUNCATED);
	if (key->hints & HINT_STALLED)
		push_marker(namer, PROFILE_FRAME_STALLED);
	else if (owner->kernel_thread || !namer->stack.len)
		push_marker(namer, or_unknown(owner->thread));
	add_sample(namer, stack->amount, key->in_use, labels_of(namer, stack));
	if (namer->symbolizer->only_for_pprof && ++namer->stack_count % SYMBOLIZE_MANY_STACKS == 0)
		profile_pack_samples(namer->profile);
}

static void add_losses(struct namer *namer)
{
	const struct losses *losses = &namer->interval->stats.losses;

	if (!losses_total(losses))
		return;
	namer->stack.len = 0;
	push_marker(namer, PROFILE_FRAME_LOST);
	add_sample(namer, (struct amount){ (double)losses_total(losses), losses->weight }, false,
		   add_labels(namer, NULL, namer->interval->lost_labels, "other"));
}

struct profile *symbolize_interval(const struct interval *interval,
				   const struct symbolizer *symbolizer)
{
	struct namer namer = {
		.interval = interval,
		.profile = profile_new_of(interval->type, (int64_t)interval->period_ns),
		.symbolizer = symbolizer,
		.recent = xzalloc(RECENT_MAX * sizeof(struct recent)),
		.location_ids = xreallocarray(NULL, interval->locations.len + 1, sizeof(uint64_t)),
	};
	char *stats = stats_describe(&interval->stats);
	char *comment =
		xasprintf("pyroprof %s, %s source: %s", PYROPROF_VERSION, interval->source, stats);

	profile_set_time(namer.profile, (int64_t)interval->start_ns,
			 (int64_t)interval->duration_ns);
	profile_add_comment(namer.profile, comment);
	if (interval->cpus_left_out) {
		free(comment);
		comment = xasprintf("CPUs left out: %s", interval->cpus_left_out);
		profile_add_comment(namer.profile, comment);
	}
	vec_for_each(note, &interval->notes) {
		free(comment);
		comment = xasprintf(PROFILE_NOTE "%s", *note);
		profile_add_comment(namer.profile, comment);
	}
	add_locations(&namer);
	if (interval->type >= TYPE_BLOCK && interval->type <= TYPE_RUNQUEUE)
		namer.clues = causes_find_clues(interval, profile_message(namer.profile),
						namer.location_ids, symbolizer->lock_functions);
	interval_each_stack(interval, add_stack, &namer);
	add_losses(&namer);

	free(comment);
	free(stats);
	free(namer.recent);
	free(namer.location_ids);
	free(namer.clues);
	vec_free(&namer.texts);
	vec_free(&namer.labels);
	vec_free(&namer.lines);
	vec_free(&namer.stack);
	return namer.profile;
}
