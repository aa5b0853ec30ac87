// SPDX-License-Identifier: Apache-2.0
#include "aggregate/interval.h"

#include <stdarg.h>
#include <stdio.h>
#include <sys/mman.h>
#include <unistd.h>

#define MAX_WARNINGS 10
#define MAX_NOTES 20

static uint32_t intern_labels(struct interval *interval, const packed_pairs *labels)
{
	struct label_set *set = table_get(&interval->label_index, labels->at, labels->len);

	if (!set) {
		set = arena_alloc(&interval->arena, sizeof(*set));
		set->packed.at = arena_copy(&interval->arena, labels->at, labels->len);
		set->packed.len = labels->len;
		set->index = interval->label_sets.len;
		vec_push(&interval->label_sets, set);
		table_put(&interval->label_index, set->packed.at, labels->len, set);
	}
	return set->index;
}

static struct interval_mapping *intern_mapping(struct interval *interval,
					       const struct file_version *version)
{
	struct interval_mapping *mapping =
		table_get(&interval->mapping_index, &version, sizeof(void *));

	if (!mapping) {
		mapping = arena_alloc(&interval->arena, sizeof(*mapping));
		mapping->version = version;
		mapping->index = interval->mappings.len;
		vec_push(&interval->mappings, mapping);
		table_put(&interval->mapping_index, &mapping->version, sizeof(void *), mapping);
	}
	return mapping;
}

static uint32_t intern_location(struct interval *interval, const struct frame *frame)
{
	struct interval_location *location =
		table_get(&interval->location_index, frame, sizeof(*frame));

	if (!location) {
		location = arena_alloc(&interval->arena, sizeof(*location));
		*location = (struct interval_location){ *frame,
							intern_mapping(interval, frame->version),
							interval->locations.len };
		vec_push(&interval->locations, location);
		table_put(&interval->location_index, &location->frame, sizeof(*frame), location);
	}
	return location->index;
}

static size_t stack_size(size_t depth)
{
	return roundup(sizeof(struct stack) + depth * sizeof(uint32_t), sizeof(uint64_t));
}

struct interval *interval_of(struct interval *first, enum profile_type type)
{
	while (first && first->type != type)
		first = first->next;
	return first;
}

struct trace trace_of(const struct owner *owner, const packed_pairs *labels,
		      const struct walk *walk, enum walk_end end)
{
	const struct stack_key key = {
		.owner = *owner,
		.depth = walk->frames->len,
		.kernel_depth = walk->sample->kernel_depth,
		.kernel_cut = walk->sample->kernel_cut,
		.user_cut = end >= END_COPY,
		.hints = walk->sample->hints,
	};

	return (struct trace){ key, labels, walk->frames->at, walk->unnamed };
}

void interval_add(struct interval *interval, const struct trace *trace, struct amount amount)
{
	struct stack_key key = trace->key;
	struct stack *stack;
	size_t size;

	key.labels = intern_labels(interval, trace->labels);
	interval->key.len = 0;
	vec_append(&interval->key, &key, sizeof(key) / sizeof(uint32_t));
	for (size_t i = 0; i < key.depth; i++)
		vec_push(&interval->key, intern_location(interval, &trace->frames[i]));
	size = interval->key.len * sizeof(uint32_t);
	stack = table_get(&interval->stack_index, interval->key.at, size);
	if (!stack) {
		stack = arena_alloc(&interval->stack_arena, stack_size(key.depth));
		table_put(
			&interval->stack_index,
			memcpy((char *)stack + offsetof(struct stack, key), interval->key.at, size),
			size, stack);
		vec_push(&interval->stacks, stack);
	}
	stack->amount.count += amount.count;
	stack->amount.weight += amount.weight;
}

void interval_add_note(struct interval *interval, const char *format, ...)
{
	va_list arguments;
	char text[512];

	if (interval->notes.len == MAX_NOTES) {
		interval->notes_left_out++;
		return;
	}
	va_start(arguments, format);
	vsnprintf(text, sizeof(text), format, arguments);
	va_end(arguments);
	vec_push(&interval->notes, arena_text(&interval->arena, text));
}

static void warn_of_problem(const struct file_version *version, unsigned int *warnings)
{
	struct binary *binary = version->binary;
	const char *problem = binary->problem;

	if (!problem && !version->tables && binary->kind == BINARY_FILE)
		problem = binary->busy || binary->newest == version
				  ? "it is still being read (check its file system)"
				  : "it was rewritten, or read too late for some samples";
	if (!problem || binary->problem_warned || binary->is_assembly)
		return;
	binary->problem_warned = true;
	if (++*warnings <= MAX_WARNINGS)
		log_warning("cannot name frames in %s: %s",
			    binary->kind == BINARY_KERNEL ? "the kernel" : binary->path, problem);
}

static void free_indexes(struct interval *interval)
{
	table_free(&interval->label_index);
	table_free(&interval->mapping_index);
	table_free(&interval->location_index);
	table_free(&interval->stack_index);
	vec_free(&interval->key);
}

void interval_seal(struct interval *interval, const packed_pairs *lost_labels)
{
	unsigned int warnings = 0;

	vec_for_each(at, &interval->mappings) {
		struct interval_mapping *mapping = *at;
		const struct file_version *version = file_version_settled(mapping->version);
		const struct binary *binary = version->binary;

		warn_of_problem(version, &warnings);
		mapping->kind = binary->kind;
		mapping->path = arena_text(&interval->arena, binary->path);
		mapping->tables = tables_hold(version->tables);
		mapping->locator = binary->locator;
		mapping->signature = version->signature;
		if (version->script)
			mapping->script = (struct script){
				arena_text(&interval->arena, version->script->name),
				arena_text(&interval->arena, version->script->file),
				version->script->first_line,
			};
		mapping->version = NULL;
	}
	if (interval->notes_left_out) {
		char *text = xasprintf("the same holds for %zu more processes",
				       interval->notes_left_out);

		vec_push(&interval->notes, arena_adopt(&interval->arena, text));
	}
	if (warnings > MAX_WARNINGS)
		log_warning("cannot name frames in %u more files", warnings - MAX_WARNINGS);
	interval->lost_labels = intern_labels(interval, lost_labels);
	free_indexes(interval);
}

void interval_set_aside(struct interval *interval)
{
	struct error ignored;
	int fd = scratch_open(&ignored);
	FILE *out = fd < 0 ? NULL : fdopen(fd, "w+");

	if (!out) {
		close_fd(&fd);
		return;
	}
	vec_for_each(stack, &interval->stacks)
		fwrite(*stack, stack_size((*stack)->key.depth), 1, out);
	if (!fflush(out) && !ferror(out))
		interval->aside = map_file(fd, &interval->aside_size);
	fclose(out);
	if (interval->aside) {
		vec_free(&interval->stacks);
		arena_free(&interval->stack_arena);
	}
}

void interval_each_stack(const struct interval *interval,
			 void (*visit)(void *context, const struct stack *stack), void *context)
{
	for (size_t at = 0, dropped = 0; interval->aside && at < interval->aside_size;) {
		const struct stack *stack = (const void *)((char *)interval->aside + at);

		visit(context, stack);
		at += stack_size(stack->key.depth);
		if (at - dropped > MIB)
			madvise(interval->aside, dropped += MIB, MADV_DONTNEED);
	}
	vec_for_each(stack, &interval->stacks)
		visit(context, *stack);
}

void interval_free(struct interval *interval)
{
	for (struct interval *next; interval; interval = next) {
		next = interval->next;
		vec_free(&interval->scrapes);
		vec_free(&interval->notes);
		vec_for_each(mapping, &interval->mappings)
			tables_release((*mapping)->tables);
		free_indexes(interval);
		vec_free(&interval->label_sets);
		vec_free(&interval->mappings);
		vec_free(&interval->locations);
		vec_free(&interval->stacks);
		arena_free(&interval->arena);
		arena_free(&interval->stack_arena);
		if (interval->aside)
			munmap(interval->aside, interval->aside_size);
		free(interval);
	}
}
