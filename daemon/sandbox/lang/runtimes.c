// SPDX-License-Identifier: Apache-2.0
/* Asks each language whether a file holds its runtime. See lang/runtime.h. */
#include <stdio.h>

#include "sandbox/lang/walker_program.h"

#define ROW(name) name##_inspect,
static void (*const inspectors[])(struct walker_program *steps) = { NULL, RUNTIMES(ROW) };

static void find_library(Elf *elf, struct runtime_info *info)
{
	GElf_Shdr header;
	Elf_Data *data = elf_file_table(elf, ".dynamic", &header);
	GElf_Dyn entry;

	for (int i = 0; gelf_getdyn(data, i, &entry); i++) {
		const char *name = elf_strptr(elf, header.sh_link, entry.d_un.d_val);

		if (entry.d_tag == DT_NEEDED && name && runtime_is_hinted(name))
			snprintf(info->library, sizeof(info->library), "%s", basename(name));
	}
}

static void add_prelude(struct walker_program *steps)
{
	step_set(steps, SLOT_BASE, at(0, 0));
	step_note(steps, TAG_TABLES, at(0, 0));
}

/* Moves the steps from @first on to a walker of their own, if they overflow the one before. */
static void split_if_full(struct walker_program *steps, size_t first)
{
	size_t count = steps->all.len - first;
	struct pyroprof_step *moved;

	if (!count || (first - 1) % PYROPROF_MAX_STEPS + count < PYROPROF_MAX_STEPS)
		return;
	moved = xduplicate(&steps->all.at[first], count * sizeof(*moved));
	for (steps->all.len = first; steps->all.len % PYROPROF_MAX_STEPS;)
		step_add(steps, PYROPROF_STEP_GROUP, 0, at(0, 0), 0, 0);
	add_prelude(steps);
	vec_append(&steps->all, moved, count);
	free(moved);
}

/* A file may have the request labels of any number of runtimes, but the frames of only one. */
void runtimes_inspect(Elf *elf, struct tables_builder *builder)
{
	struct runtime_info *info = &builder->info.runtime;
	struct walker_program steps = { .elf = elf, .builder = builder };

	find_library(elf, info);
	add_prelude(&steps);
	for (uint32_t i = 1; i < ARRAY_SIZE(inspectors); i++) {
		size_t before = steps.all.len;

		if (runtime_of(i) && info->language)
			continue;
		in_group(&steps)
			inspectors[i](&steps);
		split_if_full(&steps, before);
		elf_file_page_out();
		if (runtime_of(i) && (steps.all.len > before || builder->parts[PART_OFFSETS].size))
			info->language = i;
		if (!info->dump_language && builder->parts[PART_DUMP].size)
			info->dump_language = i;
	}
	if (steps.all.len > WALKER_PRELUDE || (info->language && runtime_of(info->language)->parks))
		builder->parts[PART_WALKER] =
			(struct builder_part){ steps.all.at, steps.all.len * sizeof(*steps.all.at),
					       0 };
}
