// SPDX-License-Identifier: Apache-2.0
/* Finds the version of a libcoreclr, and the variables that it exports for debuggers. */
#include "lang/dotnet/dotnet.h"
#include "sandbox/lang/walker_program.h"

#define VERSION_MARK "@(#)Version "

/* Returns the major version, or 0. No symbol is exported for it, so search for its marker. */
static uint64_t read_version(Elf *elf)
{
	static const char *const sections[] = { ".data", ".rodata" };

	for (size_t i = 0; i < ARRAY_SIZE(sections); i++) {
		uint64_t address;
		struct reader data =
			elf_file_contents(elf_file_section(elf, sections[i]), &address);
		const uint8_t *mark =
			data.left ? memmem(data.at, data.left, VERSION_MARK, strlen(VERSION_MARK))
				  : NULL;
		char text[sizeof(VERSION_MARK) + 4] = "";

		if (!mark)
			continue;
		memcpy(text, mark, MIN(sizeof(text) - 1, data.left - (size_t)(mark - data.at)));
		return strtoul(text + strlen(VERSION_MARK), NULL, 10);
	}
	return 0;
}

void dotnet_inspect(struct walker_program *steps)
{
	struct dotnet_file file;

	if (!builder_function(steps->builder, "coreclr_initialize"))
		return;
	file = (struct dotnet_file){
		elf_file_variable(steps->elf, "DotNetRuntimeContractDescriptor"),
		elf_file_variable(steps->elf, "g_dacTable"), read_version(steps->elf)
	};
	steps_set_offsets(steps, &file, sizeof(file));
}
