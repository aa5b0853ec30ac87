// SPDX-License-Identifier: Apache-2.0
#include "lang/dump.h"

#define READ_MAX_NS NS_PER_SEC
#define STACKS_MAX (16 * MIB)

void dump_read(struct dump *dump)
{
	dump_stacks_free(&dump->sums);
	dump_stacks_free(&dump->gauges);
	dump->found = 0;
	for (size_t i = 0; i < ARRAY_SIZE(dump->notes); i++)
		dump->notes[i].text[0] = '\0';
	dump->deadline = now_ns() + READ_MAX_NS;
	dump->ops->read(dump);
	dump->has_ended = !dump_read_fresh(
		dump, &(char){ 0 }, dump->files->base + dump->files->tables->info.segments->address,
		1);
	remote_forget(&dump->remote);
	interner_seal(&dump->sums.keys);
	interner_seal(&dump->gauges.keys);
}

void dump_forget(struct dump *dump)
{
	if (dump->state)
		dump->ops->free(dump->state);
	dump->state = NULL;
	dump->is_from_start = false;
}

void dump_free(struct dump *dump)
{
	dump_forget(dump);
	for (size_t i = 0; i < dump->file_count; i++)
		tables_release(dump->files[i].tables);
	remote_close(&dump->remote);
	vec_free(&dump->frames);
	vec_free(&dump->labels);
	dump_stacks_free(&dump->sums);
	dump_stacks_free(&dump->gauges);
}

void dump_add(struct dump *dump, const struct dump_stack *header, struct dump_value value)
{
	struct dump_stacks *stacks = header->is_gauge ? &dump->gauges : &dump->sums;
	bool is_full = interner_size(&stacks->keys) > STACKS_MAX,
	     is_bare = is_full || header->is_torn;
	size_t depth = is_bare ? 0 : MIN(dump->frames.len, DUMP_DEPTH_MAX);
	size_t labels = is_bare ? 0 : dump->labels.len;
	size_t size =
		sizeof(*header) + depth * sizeof(struct dump_frame) + roundup(labels, WORD_SIZE);
	struct dump_stack *key = xzalloc(size);
	uint32_t index;

	*key = *header;
	key->depth = depth;
	key->is_cut |= depth < dump->frames.len;
	if (depth)
		memcpy(key->frames, dump->frames.at, depth * sizeof(struct dump_frame));
	if (labels)
		memcpy(key->frames + depth, dump->labels.at, labels);
	index = intern(&stacks->keys, key, size);
	free(key);
	if (index == stacks->values.len)
		vec_push(&stacks->values, { 0 });
	stacks->values.at[index].count += value.count;
	stacks->values.at[index].weight += value.weight;
}

static void scale(struct dump_stacks *stacks, enum profile_type type, double factor)
{
	for (size_t i = 0; i < stacks->values.len; i++) {
		if (dump_stack_at(stacks, i, &(struct reader){ 0 })->type != type)
			continue;
		stacks->values.at[i].count *= factor;
		stacks->values.at[i].weight *= factor;
	}
}

void dump_scale(struct dump *dump, enum profile_type type, double factor)
{
	scale(&dump->sums, type, factor);
	scale(&dump->gauges, type, factor);
}

const struct dump_stack *dump_stack_at(const struct dump_stacks *stacks, size_t index,
				       struct reader *labels)
{
	size_t size;
	const struct dump_stack *stack = interned(&stacks->keys, index, &size);

	*labels = reader_from(reader_of(stack, size),
			      sizeof(*stack) + stack->depth * sizeof(struct dump_frame));
	return stack;
}

void dump_stacks_free(struct dump_stacks *stacks)
{
	interner_free(&stacks->keys);
	vec_free(&stacks->values);
}
