// SPDX-License-Identifier: Apache-2.0
/* Finds a process's runtime and its JIT code among its mappings. Drain thread. */
#include <fnmatch.h>

#include "lang/jit/jit.h"

struct binary *code_map_awaited(const struct space *space, uint32_t task)
{
	vec_for_each(mapping, &space->mappings) {
		if (runtime_is_hinted(mapping->binary->path) && binaries_pending(mapping, task))
			return mapping->binary;
	}
	return NULL;
}

static void take_runtime(struct code_map *code_map, const struct mapping *mapping,
			 const struct file_tables *tables)
{
	const struct runtime *runtime = runtime_of(tables->info.runtime.language);
	const struct segment *code = tables->info.segments;

	/* V8 maps its builtins a second time, away from the rest of their file. */
	if (!runtime || !runtime->jit || mapping->offset > code->offset)
		return;
	code_map->runtime = runtime;
	code_map->base = mapping->start - mapping->offset + code->offset - code->address;
	vec_append(&code_map->offsets, tables->offsets.at, tables->offsets.left);
}

static void take_code(struct code_map *code_map, struct address_range code)
{
	struct address_range *above =
		code_map->code.len ? &code_map->code.at[code_map->code.len - 1] : NULL;

	if (above && above->start == code.end)
		above->start = code.start;
	else
		vec_push(&code_map->code, code);
}

static void take_builtins(struct code_map *code_map, const struct mapping *mapping,
			  const struct extent *builtins)
{
	uint64_t start = mapping->start - mapping->offset + builtins->offset;
	struct address_range range = { MAX(start, mapping->start),
				       MIN(start + builtins->size, mapping->end) };

	if (range.start >= range.end)
		return;
	take_code(code_map, range);
	vec_push(&code_map->builtins, range);
}

struct code_map code_map_of(const struct space *space)
{
	struct code_map code_map = { 0 };

	vec_for_each(mapping, &space->mappings) {
		const struct file_version *version = binaries_version(mapping);
		const char *path = mapping->binary->path;

		if (version->tables && !code_map.runtime)
			take_runtime(&code_map, mapping, version->tables);
		if (version->tables)
			take_builtins(&code_map, mapping, &version->tables->info.runtime.builtins);
		else if (file_version_is_jit(version))
			take_code(&code_map,
				  (struct address_range){ mapping->start, mapping->end });
		else if (!code_map.dump && !fnmatch("/*jit-[0-9]*.dump", path, 0))
			code_map.dump = xasprintf("%s", path);
	}
	code_map.runtime = code_map.runtime ?: &perf_map_runtime;
	return code_map;
}

void code_map_free(struct code_map *code_map)
{
	vec_free(&code_map->offsets);
	vec_free(&code_map->code);
	vec_free(&code_map->builtins);
	free(code_map->dump);
	*code_map = (struct code_map){ 0 };
}
