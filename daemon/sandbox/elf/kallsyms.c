// SPDX-License-Identifier: Apache-2.0
#include "sandbox/elf/readers.h"

#include <stdio.h>
#include <unistd.h>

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
		builder->symbols.at[module->last - 1].size -=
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
	} else if (!module->last || symbols[added - 1].start > symbols[module->last - 1].start) {
		module->last = added;
	}
}

/* strtoull() would take longer than all the rest of a line does. */
static uint64_t read_address(char **at)
{
	uint64_t address = 0;

	for (; **at > ' '; ++*at)
		address = address << 4 | ((**at & 0xf) + 9 * (**at >> 6));
	return address;
}

/* Whether a text symbol is no function. __pfx_ symbols, for padding, would double the table. */
static bool is_marker(const char *name)
{
	/* On arm64, "$x" only marks code. */
	return *name == '$' ||
	       (*name == '_' &&
		(starts_with(name, "__pfx_") || !strcmp(name, "_stext") || !strcmp(name, "_text")));
}

/* A line is the address, a space, the type, a space, the name, and perhaps a tab and a module. */
static void read_line(char *line, struct tables_builder *builder, struct kernel_module *module)
{
	struct segment *text = &builder->info.segments[0];
	uint64_t address = read_address(&line);
	int type = *line ? (unsigned char)line[1] : 0;
	char *name, *tab;

	if (!address || !type || !line[2])
		return;
	name = line + 3;
	tab = strchr(name, '\t');
	if (tab)
		*tab = '\0';
	/* On arm64, _etext itself counts as data. */
	if (*name == '_' && !strcmp(name, "_stext"))
		text->address = address;
	else if (*name == '_' && !strcmp(name, "_etext"))
		text->size = address;
	if ((type != 't' && type != 'T' && type != 'w' && type != 'W') || is_marker(name))
		return;
	builder_add_symbol(builder, address, 0, address + LONGEST_FUNCTION,
			   arena_text(&builder->names, name),
			   type == 'T' || type == 'W' ? RANK_GLOBAL : RANK_LOCAL);
	if (tab || module->name[0])
		track_module(builder, module, tab ? tab + 1 : "");
}

static void read_lines(int fd, struct tables_builder *builder)
{
	struct kernel_module module = { 0 };
	char buffer[16 * KIB];
	size_t held = 0;

	for (ssize_t got; (got = read(fd, buffer + held, sizeof(buffer) - held)) > 0;) {
		char *line = buffer, *end = buffer + held + got;

		for (char *newline; (newline = memchr(line, '\n', end - line));
		     line = newline + 1) {
			*newline = '\0';
			read_line(line, builder, &module);
		}
		held = end - line;
		memmove(buffer, line, held);
	}
	close_module(builder, &module);
}

int kallsyms_read(int fd, struct tables_builder *builder, struct error *error)
{
	struct segment *text = &builder->info.segments[0];

	read_lines(fd, builder);
	if (!text->address || text->size <= text->address)
		return fail(
			error, KALLSYMS_PATH
			" hides its addresses (set the sysctl kernel.kptr_restrict to 1 or 0, and run as root or with CAP_SYSLOG)");
	text->size -= text->address;
	builder->info.segment_count = 1;
	return 0;
}
