// SPDX-License-Identifier: Apache-2.0
/* The checks that let other code index a pprof message from any source without checking it. */
#include "base/arena.h"
#include "base/table.h"
#include "base/vec.h"
#include "pprof/pprof.h"
#include "base/interner.h"

#define TYPES_MAX 64

/* References multiply: a small file can use one long string or location millions of times. */
#define EXPANDED_MAX (4096 * MIB)
#define FRAME_COST 32

/* The mapping, function or location that an id refers to. */
struct referent {
	uint64_t id; /* after renumbering */
	uint64_t cost; /* the bytes that each reference to it expands to */
};

/* Most files number their entries from 1, which needs no hash table. */
struct ids {
	VEC(struct referent) counted;
	struct table others; /* by the file's id */
};

struct validator {
	Pprof__Profile *message;
	struct arena arena;
	size_t *string_sizes;
	struct ids mappings, functions, locations;
	struct interner stacks; /* by address, since samples that share one must renumber it once */
	VEC(uint64_t) stack_costs;
	uint64_t expanded;
	const char *fault; /* the first found; later checks are safe all the same */
};

static void require(struct validator *check, bool holds, const char *fault)
{
	if (!holds && !check->fault)
		check->fault = fault;
}

static size_t check_string(struct validator *check, int64_t index)
{
	bool known = index >= 0 && (uint64_t)index < check->message->n_string_table;
	size_t size = known ? check->string_sizes[index] : 0;

	require(check, known, "a string index is out of range");
	check->expanded += size;
	return size;
}

static const struct referent *find(const struct ids *ids, uint64_t id)
{
	return id - 1 < ids->counted.len ? &ids->counted.at[id - 1]
					 : table_get(&ids->others, &id, sizeof(id));
}

static void define(struct validator *check, struct ids *ids, uint64_t *id, struct referent referent)
{
	require(check, *id, "an id is 0");
	require(check, !find(ids, *id), "an id is used twice");
	if (*id == ids->counted.len + 1)
		vec_push(&ids->counted, referent);
	else
		table_put(&ids->others, arena_copy(&check->arena, id, sizeof(*id)), sizeof(*id),
			  arena_copy(&check->arena, &referent, sizeof(referent)));
	*id = referent.id;
}

/* Renumbers *@id, to 0 if it is unknown. */
static bool follow(struct validator *check, const struct ids *ids, uint64_t *id)
{
	const struct referent *referent = find(ids, *id);

	*id = referent ? referent->id : 0;
	check->expanded += referent ? referent->cost : 0;
	return referent;
}

static void ids_free(struct ids *ids)
{
	vec_free(&ids->counted);
	table_free(&ids->others);
}

static void check_type(struct validator *check, const Pprof__ValueType *type)
{
	check_string(check, type->type);
	check_string(check, type->unit);
}

static void check_header(struct validator *check)
{
	const Pprof__Profile *message = check->message;

	require(check, message->n_string_table && !*message->string_table[0],
		"the string table does not start with an empty string");
	require(check, message->n_sample_type <= TYPES_MAX, "it has over 64 sample types");
	require(check, message->period >= 0 && message->duration_nanos >= 0,
		"the period or the duration is negative");
	for (size_t i = 0; i < message->n_sample_type; i++)
		check_type(check, message->sample_type[i]);
	if (message->period_type)
		check_type(check, message->period_type);
	for (size_t i = 0; i < message->n_comment; i++)
		check_string(check, message->comment[i]);
	check_string(check, message->default_sample_type);
}

static void check_mapping(struct validator *check, Pprof__Mapping *mapping, uint64_t id)
{
	size_t cost = check_string(check, mapping->filename);

	check_string(check, mapping->build_id);
	define(check, &check->mappings, &mapping->id, (struct referent){ id, cost });
}

static void check_function(struct validator *check, Pprof__Function *function, uint64_t id)
{
	size_t cost = check_string(check, function->name);

	cost += check_string(check, function->system_name);
	cost += check_string(check, function->filename);
	define(check, &check->functions, &function->id, (struct referent){ id, cost });
}

static void check_location(struct validator *check, Pprof__Location *location, uint64_t id)
{
	/* Like pprof itself, read an unknown mapping as none. */
	follow(check, &check->mappings, &location->mapping_id);
	for (size_t i = 0; i < location->n_line; i++)
		require(check, follow(check, &check->functions, &location->line[i]->function_id),
			"a location refers to a missing function");
	define(check, &check->locations, &location->id,
	       (struct referent){ id, MAX(location->n_line, 1) * FRAME_COST });
}

static void check_stack(struct validator *check, Pprof__Sample *sample)
{
	uint32_t index = intern_fixed(&check->stacks, &sample->location_id, sizeof(void *));
	uint64_t before = check->expanded;

	if (index < check->stack_costs.len) {
		check->expanded += check->stack_costs.at[index];
		return;
	}
	for (size_t i = 0; i < sample->n_location_id; i++)
		require(check, follow(check, &check->locations, &sample->location_id[i]),
			"a sample refers to a missing location");
	vec_push(&check->stack_costs, check->expanded - before);
}

static void check_sample(struct validator *check, Pprof__Sample *sample)
{
	require(check, sample->n_value == check->message->n_sample_type,
		"a sample does not have one value for each type");
	check_stack(check, sample);
	for (size_t i = 0; i < sample->n_label; i++) {
		check_string(check, sample->label[i]->key);
		check_string(check, sample->label[i]->str);
		check_string(check, sample->label[i]->num_unit);
	}
}

int pprof_validate(Pprof__Profile *message, struct error *error)
{
	struct validator check = { .message = message };

	check.string_sizes = arena_alloc(&check.arena, message->n_string_table * sizeof(size_t));
	for (size_t i = 0; i < message->n_string_table; i++)
		check.string_sizes[i] = strlen(message->string_table[i]);
	check_header(&check);
	for (size_t i = 0; i < message->n_mapping && !check.fault; i++)
		check_mapping(&check, message->mapping[i], i + 1);
	for (size_t i = 0; i < message->n_function && !check.fault; i++)
		check_function(&check, message->function[i], i + 1);
	for (size_t i = 0; i < message->n_location && !check.fault; i++)
		check_location(&check, message->location[i], i + 1);
	for (size_t i = 0; i < message->n_sample && !check.fault; i++)
		check_sample(&check, message->sample[i]);
	ids_free(&check.mappings);
	ids_free(&check.functions);
	ids_free(&check.locations);
	interner_free(&check.stacks);
	vec_free(&check.stack_costs);
	arena_free(&check.arena);
	if (check.fault)
		return fail(error, "it is not a valid pprof profile: %s (copy or record it again)",
			    check.fault);
	if (check.expanded > EXPANDED_MAX)
		return fail(error, "its stacks and names expand past the limit of %zu MiB (%s)",
			    EXPANDED_MAX / MIB, "record shorter profiles");
	return 0;
}
