// SPDX-License-Identifier: Apache-2.0
#include "symbolize/fetched.h"

#include "symbolize/unnamed.h"

/* A debug file has its program's segments, though not at the same offsets. */
static bool has_same_code(const struct tables_info *one, const struct tables_info *other)
{
	for (size_t i = 0; i < one->segment_count; i++) {
		if (one->segments[i].address != other->segments[i].address)
			return false;
	}
	return one->segment_count == other->segment_count;
}

static void attach(struct debuginfod *client, const struct interval_mapping *mapping,
		   struct pool *pool)
{
	struct file_tables *tables = mapping->tables;
	const char *id = tables->info.debug_id.build_id;
	struct interval_mapping debug = { .path = debuginfod_find(client, id, mapping->path) };

	if (debug.path && !tables->fetched) {
		load_debug_file(pool, &debug);
		if (debug.tables && has_same_code(&tables->info, &debug.tables->info))
			tables->fetched = tables_hold(debug.tables);
		else if (debug.tables)
			log_warning("debuginfod, for %s: %s", mapping->path,
				    "the file has the right build id, but its code lies elsewhere");
		if (!tables->fetched)
			debuginfod_refuse(client, id);
		tables_release(debug.tables);
	}
	/* A debug file's symbols outlast its eviction from the cache, but its DWARF does not. */
	if (tables->fetched)
		tables->info.has_dwarf = debug.path && tables->fetched->info.has_dwarf;
}

void fetched_attach(struct debuginfod *client, const struct interval *interval,
		    const struct symbolizer *symbolizer)
{
	bool *lacks_names = xzalloc(interval->mappings.len + 1);

	debuginfod_poll(client);
	vec_for_each(location, &interval->locations)
		lacks_names[(*location)->mapping->index] |= location_is_unnamed(*location);
	/* Files that lack names are requested before those that lack only lines. Go has its own. */
	for (int for_lines = 0; for_lines <= (symbolizer->lines != LINES_NONE); for_lines++) {
		vec_for_each(at, &interval->mappings) {
			const struct file_tables *tables = (*at)->tables;

			if ((*at)->kind != BINARY_FILE || !tables ||
			    (tables->info.has_dwarf && !tables->fetched))
				continue;
			if (lacks_names[(*at)->index]
				    ? !for_lines
				    : for_lines && (tables->fetched || !tables->go.version))
				attach(client, *at, symbolizer->pool);
		}
	}
	free(lacks_names);
}
