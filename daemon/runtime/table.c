// SPDX-License-Identifier: Apache-2.0
#include "runtime/runtime.h"

static const struct runtime *const runtimes[] = {
	NULL,	     &python_runtime,	     &ruby_runtime,
	&go_runtime, &thread_labels_runtime, &hotspot_runtime,
	&v8_runtime, &dotnet_runtime,
};

const struct runtime *runtime_of(uint32_t language)
{
	const struct runtime *runtime = language < ARRAY_SIZE(runtimes) ? runtimes[language] : NULL;

	return runtime && runtime->file ? runtime : NULL;
}

bool runtime_is_hinted(const char *path)
{
	const char *name = basename(path);

	name += starts_with(name, "lib") ? strlen("lib") : 0;
	for (size_t i = 1; i < ARRAY_SIZE(runtimes); i++) {
		for (const char *const *hint = runtimes[i]->hints; hint && *hint; hint++) {
			if (starts_with(name, *hint))
				return true;
		}
	}
	return false;
}

/* A file may have any number of runtimes' labels, and one's frames. */
void runtimes_describe(Elf *elf, struct draft *draft)
{
	struct runtime_info *info = &draft->info.runtime;
	struct steps steps = { .elf = elf, .draft = draft };

	step_set(&steps, SLOT_BASE, at(0, 0));
	step_note(&steps, TAG_IMAGE, at(0, 0));
	for (size_t i = 1; i < ARRAY_SIZE(runtimes); i++) {
		size_t before = steps.all.len;

		if (runtimes[i]->file && info->language)
			continue;
		in_group(&steps)
			runtimes[i]->describe(&steps);
		if (runtimes[i]->file && (steps.all.len > before || draft->parts[PART_LAYOUT].size))
			info->language = i;
	}
	if (steps.all.len > WALKER_PRELUDE || (info->language && runtimes[info->language]->parks))
		draft->parts[PART_WALKER] =
			(struct draft_part){ steps.all.at, steps.all.len * sizeof(*steps.all.at),
					     0 };
}
