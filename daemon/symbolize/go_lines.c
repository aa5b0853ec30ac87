// SPDX-License-Identifier: Apache-2.0
#include "symbolize/go_lines.h"

#define INLINED_MAX 64

/* Its texts lie in the image. */
static bool describe(struct file_tables *tables, uint64_t address)
{
	struct go_line lines[INLINED_MAX];
	size_t count = pclntab_lines(&tables->go, address, lines, ARRAY_SIZE(lines));
	struct address_lines *description;

	if (!count)
		return false;
	description = arena_alloc(&tables->names,
				  sizeof(*description) + count * sizeof(*description->lines));
	description->address = address;
	description->count = count;
	description->from_dwarf = true;
	for (size_t i = 0; i < count; i++)
		description->lines[i] = (struct profile_line){ .name = lines[i].name,
							       .system_name = lines[i].name,
							       .file = lines[i].file,
							       .line = lines[i].line,
							       .start_line = lines[i].start_line };
	table_put(&tables->named, &description->address, sizeof(address), description);
	return true;
}

void go_lines_find(struct file_tables *tables, address_list *addresses)
{
	size_t kept = 0;

	if (!go_lines_known(tables))
		return;
	vec_for_each(address, addresses) {
		const struct address_lines *known = address_lines_of(tables, *address);

		if (!(known && known->from_dwarf) && !describe(tables, *address))
			addresses->at[kept++] = *address;
	}
	addresses->len = kept;
}
