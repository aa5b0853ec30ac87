// SPDX-License-Identifier: Apache-2.0
/* Finds the version of a libcoreclr, and the variables that it exports for debuggers. */
#include "lang/dotnet/dotnet.h"
#include "sandbox/elf/linkage.h"
#include "sandbox/lang/runtimes.h"

#define VERSION_MARK "@(#)Version "

/* Its variable is not exported, so it is sought as `what` does. Returns the major number, or 0. */
static uint64_t read_version(Elf *elf)
{
	static const char *const sections[] = { ".data", ".rodata" };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		GElf_Shdr header;
		const Elf_Data *data = linkage_table(elf, sections[i], &header);
		const char *start = data ? data->d_buf : NULL;
		const char *mark =
			start ? memmem(start, data->d_size, VERSION_MARK, strlen(VERSION_MARK))
			      : NULL;
		char text[sizeof(VERSION_MARK) + 4] = "";

		if (!mark)
			continue;
		memcpy(text, mark, MIN(sizeof(text) - 1, data->d_size - (size_t)(mark - start)));
		return strtoul(text + strlen(VERSION_MARK), NULL, 10);
	}
	return 0;
}

void dotnet_describe(struct walker_program *steps)
{
	struct dotnet_file file;

	if (!linkage_function(steps->builder, "coreclr_initialize"))
		return;
	file = (struct dotnet_file){
		linkage_variable(steps->elf, "DotNetRuntimeContractDescriptor"),
		linkage_variable(steps->elf, "g_dacTable"), read_version(steps->elf)
	};
	steps_set_offsets(steps, &file, sizeof(file));
}
