// SPDX-License-Identifier: Apache-2.0
#include "symbolize/stripped.h"

#define LOG_FROM_PERCENT 10
#define STARTUP_FRAMES 3 /* from _start to main(), which every stack has */

struct unnamed_totals {
	const struct interval *interval;
	bool *unnamed; /* by location */
	double *weights; /* by mapping */
	double total;
};

/* Whether @location is in a file that was read, and has no name from a symbol or from DWARF. */
static bool location_is_unnamed(const struct interval_location *location)
{
	const struct file_tables *tables = location->mapping->tables;
	const struct segment *segment = tables_segment(tables, location->frame.offset);
	const struct address_lines *known;
	uint64_t address, start;

	if (location->mapping->kind != BINARY_FILE || !segment)
		return false;
	address = segment_address(segment, location->frame.offset);
	if (*(symbol_of(tables, address, &start) ?: ""))
		return false;
	known = address_lines_of(tables, address);
	return !known || !*known->lines[known->count - 1].name;
}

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

void stripped_fetch(struct debuginfod *client, const struct interval *interval,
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

/* Blames the file of the user leaf if that is unnamed, or else the unnamed file that called in. */
static void count_stack(struct unnamed_totals *totals, const struct stack *stack, uint64_t weight)
{
	struct interval_location *const *locations = totals->interval->locations.at;
	size_t leaf = stack->key.kernel_depth, depth = stack->key.depth, at = leaf;

	totals->total += (double)weight;
	if (leaf >= depth)
		return;
	if (!totals->unnamed[stack->locations[leaf]]) {
		while (at < depth && locations[stack->locations[at]]->mapping ==
					     locations[stack->locations[leaf]]->mapping)
			at++;
		if (at + STARTUP_FRAMES >= depth || !totals->unnamed[stack->locations[at]])
			return;
	}
	totals->weights[locations[stack->locations[at]]->mapping->index] += (double)weight;
}

static void log_file(const struct interval_mapping *mapping, double percent,
		     bool servers_were_asked)
{
	const char *id = mapping->tables->info.debug_id.build_id;

	if (!*id)
		log_info(
			"%.0f%% of the profile has no names in %s, which is stripped and has no build id (%s)",
			percent, mapping->path, "run an unstripped build");
	else
		log_info(
			"%.0f%% of the profile has no names in %s, which is stripped; its build id is %s (%s%s)",
			percent, mapping->path, id,
			servers_were_asked ? "no server in DEBUGINFOD_URLS gave its debug file, so "
					   : "set DEBUGINFOD_URLS to a debuginfod server, ",
			"install its debug package, or use --debug-dir");
}

void stripped_log(const struct interval *interval, bool servers_were_asked, struct table *logged)
{
	struct unnamed_totals totals = {
		.interval = interval,
		.unnamed = xzalloc(interval->locations.len + 1),
		.weights = xzalloc((interval->mappings.len + 1) * sizeof(double)),
	};

	vec_for_each(location, &interval->locations)
		totals.unnamed[(*location)->index] = location_is_unnamed(*location);
	for (uint32_t i = 0; i < interval->samples.count; i++)
		count_stack(&totals, interval_stack(interval, interval_sample(interval, i)->stack),
			    interval->amounts.at[i].weight);
	vec_for_each(mapping, &interval->mappings) {
		double percent = 100 * totals.weights[(*mapping)->index] / MAX(totals.total, 1);
		const char *path = (*mapping)->path;

		if (percent >= LOG_FROM_PERCENT && !table_get(logged, path, strlen(path))) {
			table_put(logged, path, strlen(path), *mapping);
			log_file(*mapping, percent, servers_were_asked);
		}
		tables_page_out((*mapping)->tables);
	}
	free(totals.unnamed);
	free(totals.weights);
}
