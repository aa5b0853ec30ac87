// SPDX-License-Identifier: Apache-2.0
/*
 * Go's frames are native, so unwind/go_*.c unwinds them and binary/pclntab.c names them. Go's
 * walker gives only pprof labels and the stack that a thread has switched away from. Its dump gives
 * the profiles of runtime/pprof.
 */
#include "lang/go/go.h"

#include <fnmatch.h>

#define PLACES_MAX 65536

/* The runtime's goroutines that run a program's code. Go's own profile leaves out the others. */
#define USER_GOROUTINES "runtime.@(main|corostart|handleAsyncEvent)"

static struct go_place describe(const struct pclntab *table, uint64_t address)
{
	struct go_line lines[16];
	struct go_function function;
	const char *name;

	if (!pclntab_find(table, address, &function))
		return (struct go_place){ .frame_size = -1 };
	name = pclntab_lines(table, address, lines, ARRAY_SIZE(lines)) ? lines->name
								       : function.name;
	return (struct go_place){
		.call_site = pclntab_call_site(table, address),
		.frame_size = pclntab_frame_size(table, &function, address),
		.is_entry = address == function.start,
		.is_wrapper = pclntab_is_wrapper(table, &function, address),
		.is_top = function.is_top,
		.is_injected = !strcmp(function.name, "runtime.asyncPreempt") ||
			       !strcmp(function.name, "runtime.sigpanic"),
		.in_runtime =
			starts_with(name, "runtime.") || starts_with(name, "internal/runtime/"),
		.starts_system_goroutine = starts_with(function.name, "runtime.") &&
					   fnmatch(USER_GOROUTINES, function.name, FNM_EXTMATCH),
	};
}

struct go_place go_place_at(struct go_state *go, uint64_t address)
{
	uint32_t index;

	if (go->places.len == PLACES_MAX) {
		interner_free(&go->addresses);
		go->places.len = 0;
	}
	index = intern_fixed(&go->addresses, &address, sizeof(address));
	if (index == go->places.len)
		vec_push(&go->places, describe(go->table, address - go->base));
	return go->places.at[index];
}

static struct go_state *state_new(const struct dump_file *file)
{
	struct go_state *go = xzalloc(sizeof(*go));

	memcpy(&go->file, file->tables->dump.at, MIN(file->tables->dump.left, sizeof(go->file)));
	go->table = &file->tables->go;
	go->base = file->base;
	go->seed = now_ns();
	return go;
}

static void state_free(void *state)
{
	struct go_state *go = state;

	interner_free(&go->addresses);
	interner_free(&go->buckets);
	vec_free(&go->places);
	vec_free(&go->totals);
	free(go);
}

/* The goroutines come last, since a sample of them serves if the time runs out. */
static void read_profiles(struct dump *dump)
{
	static const enum profile_type order[] = { TYPE_HEAP, TYPE_BLOCK, TYPE_MUTEX, TYPE_WALL,
						   TYPE_GOROUTINE };

	dump->state = dump->state ?: state_new(dump->files);
	for (const enum profile_type *type = order; type < order + ARRAY_SIZE(order); type++) {
		if (dump->wanted & TYPE_BIT(*type))
			(*type < TYPE_GOROUTINE ? go_read_buckets : go_read_goroutines)(dump,
											*type);
	}
	if (dump->wanted != TYPE_BIT(TYPE_WALL))
		tables_page_out(dump->files->tables);
}

const struct runtime go_runtime = {
	.name = "Go",
	.heap = "go",
	.heap_advice = "scrape its /debug/pprof, or build it with Go 1.21 or later",
	.dump = &(const struct dump_ops){ TYPES_DUMPED, 1, read_profiles, state_free },
};
