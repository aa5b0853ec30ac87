// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/readers.h"

#include <ctype.h>
#include <stdio.h>

/*
 * kallsyms gives no sizes, so a symbol ends at the next one. These limits bound the last symbol of
 * a module, which would otherwise name whatever is loaded after it.
 */
#define LONGEST_FUNCTION (64 * KIB)
#define LONGEST_LAST_FUNCTION (4 * KIB)

struct kernel_module {
	char name[128];
	size_t last; /* the index of its highest symbol, plus one */
};

static void close_module(struct tables_builder *builder, const struct kernel_module *module)
{
	if (module->last && module->name[0])
		builder->symbols.at[module->last - 1].symbol.size -=
			LONGEST_FUNCTION - LONGEST_LAST_FUNCTION;
}

/* A module's symbols are listed together, unsorted. Each BPF program counts as its own module. */
static void track_module(struct tables_builder *builder, struct kernel_module *module,
			 const char *name)
{
	const struct builder_symbol *symbols = builder->symbols.at;
	size_t added = builder->symbols.len;

	if (strcmp(module->name, name) != 0 || starts_with(name, "[bpf]")) {
		close_module(builder, module);
		snprintf(module->name, sizeof(module->name), "%s", name);
		module->last = added;
	} else if (!module->last ||
		   symbols[added - 1].symbol.start > symbols[module->last - 1].symbol.start) {
		module->last = added;
	}
}

static void read_line(char *line, struct tables_builder *builder, struct kernel_module *module)
{
	struct segment *text = &builder->info.segments[0];
	char *rest, *name;
	uint64_t address = strtoull(line, &rest, 16);
	int type = *rest ? (unsigned char)rest[1] : 0;

	if (!address || !type || !rest[2])
		return;
	rest += 3;
	name = strsep(&rest, "\t\n");
	if (!strcmp(name, "_stext"))
		text->address = address;
	else if (!strcmp(name, "_etext"))
		text->size = address;
	/* On arm64, _etext itself counts as data. */
	if (tolower(type) != 't' && tolower(type) != 'w')
		return;
	/* __pfx_ symbols, for padding, would double the table. On arm64, "$x" only marks code. */
	if (starts_with(name, "__pfx_") || *name == '$' || !strcmp(name, "_stext") ||
	    !strcmp(name, "_text"))
		return;
	builder_add_symbol(builder, address, 0, address + LONGEST_FUNCTION, name,
			   isupper(type) ? RANK_GLOBAL : RANK_LOCAL);
	track_module(builder, module, rest ?: "");
}

int kallsyms_read(int fd, struct tables_builder *builder, struct error *error)
{
	struct segment *text = &builder->info.segments[0];
	FILE *file = fdopen(fd, "r");
	struct kernel_module module = { 0 };
	char line[1024];

	while (file && fgets(line, sizeof(line), file))
		read_line(line, builder, &module);
	close_module(builder, &module);
	if (file)
		fclose(file);
	if (!text->address || text->size <= text->address)
		return fail(
			error, KALLSYMS_PATH
			" hides its addresses (set the sysctl kernel.kptr_restrict to 1 or 0, and run as root or with CAP_SYSLOG)");
	text->size -= text->address;
	builder->info.segment_count = 1;
	return 0;
}
