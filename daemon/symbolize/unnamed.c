// SPDX-License-Identifier: Apache-2.0
#include "symbolize/unnamed.h"

#include "symbolize/address_lines.h"

#define WORTH_TELLING_PERCENT 10
#define STARTUP_FRAMES 3 /* from _start to main(), which every stack has */

struct census {
	const struct interval *interval;
	bool *unnamed; /* by location */
	double *weights; /* by mapping */
	double total;
};

bool location_is_unnamed(const struct interval_location *location)
{
	const struct file_tables *tables = location->mapping->tables;
	const struct segment *segment = tables_segment(tables, location->frame.offset);
	const struct address_lines *known;
	uint64_t address, start;

	if (location->mapping->kind != BINARY_FILE || !segment)
		return false;
	address = segment_address(segment, location->frame.offset);
	known = address_lines_of(tables, address);
	return !*(symbol_of(tables, address, &start) ?: "") &&
	       !(known && *known->lines[known->count - 1].name);
}

/* Blames the file of the user leaf if that is unnamed, or else the unnamed file that called in. */
static void count_stack(void *context, const struct stack *stack)
{
	struct census *census = context;
	struct interval_location *const *locations = census->interval->locations.at;
	size_t leaf = stack->key.kernel_depth, depth = stack->key.depth, at = leaf;

	census->total += (double)stack->amount.weight;
	if (leaf >= depth)
		return;
	if (!census->unnamed[stack->locations[leaf]]) {
		while (at < depth && locations[stack->locations[at]]->mapping ==
					     locations[stack->locations[leaf]]->mapping)
			at++;
		if (at + STARTUP_FRAMES >= depth || !census->unnamed[stack->locations[at]])
			return;
	}
	census->weights[locations[stack->locations[at]]->mapping->index] +=
		(double)stack->amount.weight;
}

static void tell(const struct interval_mapping *mapping, double percent, bool servers_were_asked)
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

void unnamed_tell(const struct interval *interval, bool servers_were_asked)
{
	struct census census = {
		.interval = interval,
		.unnamed = xzalloc(interval->locations.len + 1),
		.weights = xzalloc((interval->mappings.len + 1) * sizeof(double)),
	};

	vec_for_each(location, &interval->locations)
		census.unnamed[(*location)->index] = location_is_unnamed(*location);
	interval_each_stack(interval, count_stack, &census);
	vec_for_each(mapping, &interval->mappings) {
		double percent = 100 * census.weights[(*mapping)->index] / MAX(census.total, 1);

		if (percent >= WORTH_TELLING_PERCENT)
			tell(*mapping, percent, servers_were_asked);
		tables_page_out((*mapping)->tables);
	}
	free(census.unnamed);
	free(census.weights);
}
