// SPDX-License-Identifier: Apache-2.0
#include "top/tally.h"

/* The sums for one group or function. */
struct entry {
	const char *name;
	uint32_t group; /* its row, if it names a group; otherwise 0 */
	int64_t self, total;
	const struct second_stack *counted; /* the last added to @total, so recursion counts once */
	uint32_t chain[CHAIN_MAX], chain_length; /* as in struct function_row */
};

struct group_function {
	uint32_t group, function;
};

struct sums {
	struct tally *tally;
	const struct query *query;
	struct interner names;
	VEC(struct entry) entries; /* by name */
	VEC(uint32_t) path;
	struct interner pairs; /* of struct group_function */
	VEC(int64_t) pair_values;

	const struct second *second;
	uint32_t *known; /* an entry plus one, by the index of the second's name; or 0 */
};

/* @name must outlast the tally. */
static uint32_t entry_named(struct sums *sums, const char *name)
{
	uint32_t index = intern(&sums->names, name, strlen(name));

	if (index == sums->entries.len)
		vec_push(&sums->entries, { .name = name });
	return index;
}

static uint32_t entry_of(struct sums *sums, uint32_t name)
{
	if (!sums->known[name])
		sums->known[name] = entry_named(sums, second_name(sums->second, name)) + 1;
	return sums->known[name] - 1;
}

static uint32_t call_at(struct sums *sums, const struct second_stack *stack, size_t index)
{
	return entry_of(sums, sums->second->calls.at[stack->first + index]);
}

static uint32_t group_of(struct sums *sums, uint32_t index)
{
	struct entry *entry = &sums->entries.at[index];

	if (!entry->group) {
		entry->group = sums->tally->groups.len;
		vec_push(&sums->tally->groups, { .name = entry->name });
	}
	return entry->group;
}

static void add_to_group(struct sums *sums, struct group_function pair, int64_t value)
{
	struct group_row *row = &sums->tally->groups.at[pair.group];
	uint32_t index = intern_fixed(&sums->pairs, &pair, sizeof(pair));

	if (index == sums->pair_values.len)
		vec_push(&sums->pair_values, 0);
	sums->pair_values.at[index] += value;
	row->value += value;
	if (sums->pair_values.at[index] > row->hottest_value) {
		row->hottest_value = sums->pair_values.at[index];
		row->hottest = sums->entries.at[pair.function].name;
	}
}

static void add_to_functions(struct sums *sums, const struct second_stack *stack, size_t named)
{
	int64_t value = stack->values[sums->query->column];

	for (size_t i = 0; i <= named; i++) {
		uint32_t index = call_at(sums, stack, i);
		struct entry *entry = &sums->entries.at[index];

		entry->total += entry->counted == stack ? 0 : value;
		entry->self += i == named ? value : 0;
		entry->counted = stack;
	}
	sums->tally->whole += value;
}

/* Counts from the root for callees, and from the leaf for callers. */
static uint32_t call_along(struct sums *sums, const struct second_stack *stack, size_t step)
{
	return call_at(sums, stack, sums->query->callees ? step : stack->depth - 1 - step);
}

/* Cuts the chain of @index to what @stack has too, from @step on. The first stack gives it. */
static void share_chain(struct sums *sums, uint32_t index, const struct second_stack *stack,
			size_t step)
{
	bool is_first = !sums->entries.at[index].total;
	uint32_t most = is_first ? CHAIN_MAX : sums->entries.at[index].chain_length, length = 0;

	for (; length < most && step + length < stack->depth; length++) {
		uint32_t call = call_along(sums, stack, step + length);

		if (!is_first && sums->entries.at[index].chain[length] != call)
			break;
		sums->entries.at[index].chain[length] = call;
	}
	sums->entries.at[index].chain_length = length;
}

/* A stack counts once, where the path first occurs in it. */
static void add_to_path(struct sums *sums, const struct second_stack *stack)
{
	int64_t value = stack->values[sums->query->column];

	for (size_t start = 0; start + sums->path.len <= stack->depth; start++) {
		size_t end = start;
		uint32_t next;

		while (end - start < sums->path.len &&
		       call_along(sums, stack, end) == sums->path.at[end - start])
			end++;
		if (end - start < sums->path.len)
			continue;
		next = end < stack->depth ? call_along(sums, stack, end)
					  : entry_named(sums, sums->query->callees ? FUNCTION_SELF
										   : FUNCTION_ROOT);
		share_chain(sums, next, stack, end + 1);
		sums->entries.at[next].self += value;
		sums->entries.at[next].total += value;
		sums->tally->whole += value;
		return;
	}
}

static void add_stack(struct sums *sums, const struct second_stack *stack, uint32_t group)
{
	const struct query *query = sums->query;
	size_t named = query->leaf ? stack->depth - 1 : stack->named;
	uint32_t function = call_at(sums, stack, named);

	add_to_group(sums, (struct group_function){ 0, function }, stack->values[query->column]);
	add_to_group(sums, (struct group_function){ group, function },
		     stack->values[query->column]);
	if (query->group && group != sums->tally->chosen)
		return;
	if (query->path.len)
		add_to_path(sums, stack);
	else
		add_to_functions(sums, stack, named);
}

/* @last is the number of the newest second that is shown. */
static void add_second(struct sums *sums, const struct second *second, uint64_t last, bool counts)
{
	const struct query *query = sums->query;
	struct tally *tally = sums->tally;
	uint64_t newest = last - nearest_second(second->end_ns);
	uint64_t end = MAX(last - nearest_second(second->start_ns), newest + 1);
	double seconds = (double)MAX(second->end_ns - second->start_ns, 1) / NS_PER_SEC;

	sums->second = second;
	sums->known = xzalloc(second->names.count * sizeof(*sums->known));
	vec_for_each(stack, &second->stacks) {
		double level =
			(double)stack->values[query->column] / (query->is_gauge ? 1 : seconds);
		uint32_t group;

		tally->has_idle |= stack->is_idle;
		if (!stack->values[query->column] || (stack->is_idle && !query->with_idle))
			continue;
		group = group_of(sums, entry_of(sums, stack->groups[query->grouping]));
		for (uint64_t age = newest; age < MIN(end, RECENT_SECONDS); age++) {
			tally->groups.at[0].levels[age] += level;
			tally->groups.at[group].levels[age] += level;
		}
		if (counts)
			add_stack(sums, stack, group);
	}
	free(sums->known);
	for (uint64_t age = newest; age < MIN(end, RECENT_SECONDS); age++)
		tally->is_known[age] = true;
	tally->span = MAX(tally->span, MIN(end, RECENT_SECONDS));
	tally->has_causes |= second->has_causes;
	if (!counts)
		return;
	if (!tally->covered_ns) {
		tally->start_ns = second->start_ns;
		tally->oldest = end - 1;
	}
	tally->end_ns = second->end_ns;
	tally->newest = newest;
	tally->covered_ns += MAX(second->end_ns - second->start_ns, 1);
	tally->samples += second->samples;
	tally->lost += second->lost;
	tally->note = second->note;
}

static int compare_groups(const void *first, const void *second)
{
	const struct group_row *a = first, *b = second;

	if (!a->name || !b->name)
		return !b->name - !a->name;
	if (a->value != b->value)
		return compare_u64(b->value, a->value);
	return compare_u64((uint64_t)b->peak, (uint64_t)a->peak) ?: strcmp(a->name, b->name);
}

static void rank_groups(struct tally *tally)
{
	const char *chosen = tally->groups.at[tally->chosen].name;

	vec_for_each(row, &tally->groups) {
		for (size_t age = 0; age < RECENT_SECONDS; age++)
			row->peak = MAX(row->peak, row->levels[age]);
	}
	vec_sort(&tally->groups, compare_groups);
	for (tally->chosen = 0; tally->groups.at[tally->chosen].name != chosen;)
		tally->chosen++;
}

static int compare_selves(const void *first, const void *second)
{
	const struct function_row *a = first, *b = second;

	if (a->self != b->self)
		return compare_u64(b->self, a->self);
	return compare_u64(b->total, a->total) ?: strcmp(a->function, b->function);
}

static int compare_totals(const void *first, const void *second)
{
	const struct function_row *a = first, *b = second;

	return compare_u64(b->total, a->total) ?: compare_selves(a, b);
}

/* A function that every stack merely passes through says nothing, unless it is searched for. */
static void rank_functions(struct sums *sums)
{
	const struct query *query = sums->query;
	struct tally *tally = sums->tally;

	vec_for_each(entry, &sums->entries) {
		struct function_row row = { entry->name, entry->self, .total = entry->total };
		bool is_listed = entry->self || entry->total < tally->whole;

		if (*query->search && entry->total)
			is_listed = strcasestr(entry->name, query->search);
		if (!entry->total || !is_listed)
			continue;
		for (; row.chain_length < entry->chain_length; row.chain_length++)
			row.chain[row.chain_length] =
				sums->entries.at[entry->chain[row.chain_length]].name;
		vec_push(&tally->functions, row);
	}
	vec_sort(&tally->functions, query->by_total ? compare_totals : compare_selves);
}

void tally_make(struct tally *tally, const struct recent *recent, const struct query *query)
{
	struct sums sums = { .tally = tally, .query = query };
	size_t chosen = recent->shown - 1 - query->back;
	uint64_t last, end;

	*tally = (struct tally){ 0 };
	if (query->back >= recent->shown)
		return;
	last = nearest_second(recent->seconds.at[recent->shown - 1].end_ns);
	end = nearest_second(recent->seconds.at[chosen].end_ns);
	vec_push(&tally->groups, { .name = NULL });
	vec_reserve(&sums.entries, recent->seconds.at[chosen].names.count + 1);
	vec_reserve(&sums.pair_values, sums.entries.cap);
	if (query->group)
		tally->chosen = group_of(&sums, entry_named(&sums, query->group));
	vec_for_each(function, &query->path)
		vec_push(&sums.path, entry_named(&sums, *function));
	for (size_t i = 0; i < recent->shown; i++) {
		const struct second *second = &recent->seconds.at[i];
		bool is_within = nearest_second(second->end_ns) + query->window > end;

		add_second(&sums, second, last,
			   i == chosen || (i < chosen && is_within && !query->is_gauge));
	}
	rank_groups(tally);
	rank_functions(&sums);
	vec_free(&sums.entries);
	vec_free(&sums.path);
	vec_free(&sums.pair_values);
	interner_free(&sums.pairs);
	interner_free(&sums.names);
}

void tally_free(struct tally *tally)
{
	vec_free(&tally->groups);
	vec_free(&tally->functions);
}
