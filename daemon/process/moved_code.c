// SPDX-License-Identifier: Apache-2.0
#include "process/moved_code.h"

static uint64_t load_bias(const struct map_entry *mapped)
{
	return mapped->start - mapped->offset;
}

/* The neighbour whose load bias the gap has, or NULL. Some linkers vary the bias by segment. */
static const struct map_entry *find_model(const struct moved_code *filter,
					  const struct map_entry *next, bool executable)
{
	if (memcmp(&next->id, &filter->file.id, sizeof(next->id)) != 0)
		return NULL;
	if (load_bias(next) == load_bias(&filter->file))
		return next;
	if (filter->gap.start != filter->file.end || filter->gap.end != next->start)
		return NULL;
	return filter->file_is_executable ? &filter->file : executable ? next : NULL;
}

void moved_code_filter(struct moved_code *filter, const struct map_entry *line, bool executable,
		       procfs_visitor *visit, void *context)
{
	struct map_entry *gap = &filter->gap;
	bool anonymous = map_entry_is_anonymous(line);

	if (executable && anonymous && line->path[0] != '[' && filter->file.end &&
	    (!gap->end || line->start == gap->end)) {
		*gap = (struct map_entry){ gap->start ?: line->start, line->end, .path = "" };
		return;
	}
	if (gap->end) {
		const struct map_entry *model = find_model(filter, line, executable);

		if (model)
			*gap = (struct map_entry){ gap->start, gap->end,
						   gap->start - load_bias(model), line->id,
						   line->path };
		visit(context, gap, true);
	}
	*filter = (struct moved_code){ .file_is_executable = executable };
	if (!anonymous)
		filter->file = *line;
	if (executable)
		visit(context, line, true);
}
